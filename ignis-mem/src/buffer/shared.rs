use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::Pod;

use super::{Allocation, DeviceSlice};
use crate::Result;

/// Read-only device memory that every stream of its device can read. Weights live here.
///
/// Made by [`DeviceBuffer::freeze`](super::DeviceBuffer::freeze). Clones share the memory. When the
/// last is dropped, the stream that froze it waits (on the device) for all the readers, then frees it.
#[derive(Clone)]
pub struct SharedBuffer<T> {
    allocation: Arc<Allocation>,
    len: usize,
    element: PhantomData<fn() -> T>,
}

impl<T: Pod> SharedBuffer<T> {
    pub(super) fn new(allocation: Arc<Allocation>, len: usize) -> Self {
        Self { allocation, len, element: PhantomData }
    }

    /// Gives up this handle. If it is the last, frees the memory as `drop` does, but reports a failure.
    ///
    /// # Errors
    /// The resource's error, the memory being leaked.
    pub fn close(self) -> Result<()> {
        Arc::into_inner(self.allocation).map_or(Ok(()), |mut allocation| allocation.release())
    }

    #[inline]
    pub(super) fn view(&self) -> DeviceSlice<'_, T> {
        DeviceSlice::whole(&self.allocation, self.len)
    }
}
