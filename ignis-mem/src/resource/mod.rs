//! Where memory comes from.
//!
//! Buffers take their memory from the device's [current] resource, or from the one passed to an
//! `_in` constructor. Implement [`MemoryResource`] to supply your own.

mod adaptor;
mod contract;
mod cuda;
mod current;
mod driver_pool;
mod managed;
mod pending_frees;
mod pinned;
pub(crate) mod pool;
mod ptr;
mod request;
mod system;

pub use adaptor::{
    Counter, LeakReport, LimitAdaptor, LiveBlock, LoggingAdaptor, RetryAdaptor, Statistics,
    StatisticsAdaptor, TrackingAdaptor,
};
pub use contract::{Access, MIN_ALIGNMENT, MemoryResource};
pub use cuda::CudaResource;
pub(crate) use current::require_device_access;
pub use current::{current, reset_current, set_current};
pub use driver_pool::{AsyncResource, AsyncResourceBuilder};
pub use managed::{Advice, Location, ManagedResource};
pub use pinned::PinnedResource;
pub use pool::{PoolBuilder, PoolResource, PoolUsage};
pub use ptr::DevicePtr;
pub use request::check_layout;
pub use system::SystemResource;
