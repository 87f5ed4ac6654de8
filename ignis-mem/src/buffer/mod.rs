//! Typed memory that belongs to a stream, and views of it.

mod allocation;
mod copy;
mod device;
mod fence;
mod fill;
mod host;
mod pitched;
mod shared;
mod slice;
mod views;

pub(crate) use allocation::{Allocation, Sharing};
pub use device::DeviceBuffer;
pub(crate) use fence::HostFence;
pub use host::HostBuffer;
pub use pitched::Pitched;
pub use shared::SharedBuffer;
pub use slice::{DeviceSlice, DeviceSliceMut};
pub use views::{AsDeviceSlice, AsDeviceSliceMut};
