//! The block of memory under every kind of buffer, and the rules for releasing it.

use std::alloc::Layout;
use std::any::Any;
use std::mem::{self, ManuallyDrop};
use std::sync::Arc;

use super::HostFence;
use crate::error::quietly;
use crate::resource::{self, MIN_ALIGNMENT, require_device_access};
use crate::stream::as_resource_call;
use crate::{DevicePtr, Error, MemoryResource, Result, Stream, UseTracker};

/// Held by one buffer (or the clones of a shared one), and by each graph that captured it.
pub(crate) struct Allocation {
    ptr: DevicePtr,
    stream: Stream,
    source: Source,
    sharing: Sharing,
}

enum Source {
    /// An empty layout was never passed to the resource.
    Resource(Arc<dyn MemoryResource>, Layout),
    /// Leaked unless the uses are known to have finished.
    Foreign(ManuallyDrop<Box<dyn Any + Send + Sync>>),
    Released,
}

/// Who can use the memory besides the allocation's own stream.
pub(crate) enum Sharing {
    Exclusive,
    /// Nothing writes it any more, and these other streams read it.
    Frozen(UseTracker),
    Host(HostFence),
}

impl Allocation {
    /// Room for `len` elements that kernels can use.
    #[inline]
    pub(crate) fn on_device<T>(
        stream: &Stream,
        len: usize,
        resource: Arc<dyn MemoryResource>,
    ) -> Result<Self> {
        require_device_access(&*resource)?;
        Self::new::<T>(stream, len, resource)
    }

    #[inline]
    pub(super) fn new<T>(
        stream: &Stream,
        len: usize,
        resource: Arc<dyn MemoryResource>,
    ) -> Result<Self> {
        let layout = layout_of::<T>(len)?;
        let ptr = match layout.size() {
            0 => DevicePtr::non_null(layout.align()),
            _ => as_resource_call(|| resource.allocate(layout, stream))?,
        };
        let source = Source::Resource(resource, layout);
        Ok(Self { ptr, stream: stream.clone(), source, sharing: Sharing::Exclusive })
    }

    pub(super) fn foreign(
        stream: &Stream,
        ptr: DevicePtr,
        owner: Box<dyn Any + Send + Sync>,
    ) -> Self {
        let source = Source::Foreign(ManuallyDrop::new(owner));
        Self { ptr, stream: stream.clone(), source, sharing: Sharing::Exclusive }
    }

    #[inline]
    pub(crate) fn ptr(&self) -> DevicePtr {
        self.ptr
    }

    #[inline]
    pub(crate) fn stream(&self) -> &Stream {
        &self.stream
    }

    #[inline]
    pub(crate) fn sharing(&self) -> &Sharing {
        &self.sharing
    }

    pub(super) fn share(&mut self, sharing: Sharing) {
        self.sharing = sharing;
    }

    /// `None` for foreign memory.
    pub(super) fn resource(&self) -> Option<&Arc<dyn MemoryResource>> {
        match &self.source {
            Source::Resource(resource, _) => Some(resource),
            Source::Foreign(_) | Source::Released => None,
        }
    }

    /// Where a copy or a resized version gets its memory.
    pub(super) fn resource_or_current(&self) -> Result<Arc<dyn MemoryResource>> {
        self.resource().cloned().map_or_else(|| resource::current(self.stream.device()), Ok)
    }

    /// Whether no memory lies behind the pointer, so that there is nothing to order.
    pub(super) fn is_empty(&self) -> bool {
        matches!(&self.source, Source::Resource(_, layout) if layout.size() == 0)
    }

    pub(super) fn move_to(&mut self, stream: &Stream) -> Result<()> {
        self.stream.device().check_stream(stream)?;
        if !self.is_empty() {
            stream.wait_for(&self.stream)?;
        }
        self.stream = stream.clone();
        Ok(())
    }

    /// Frees the memory after all its uses, or leaks it if that cannot be arranged.
    #[inline]
    pub(super) fn release(&mut self) -> Result<()> {
        match mem::replace(&mut self.source, Source::Released) {
            Source::Resource(resource, layout) if layout.size() > 0 => {
                // After an error or a panic, dropping the last handle to a pool would release the
                // block after all, without waiting for a stream that the pool never saw.
                let resource = ManuallyDrop::new(resource);
                self.join_users()?;
                as_resource_call(move || {
                    // SAFETY: the block came from this resource with this layout, `source` no longer
                    // names it, and `join_users` ordered the stream after every use.
                    unsafe { resource.deallocate(self.ptr, layout, &self.stream) }?;
                    drop(ManuallyDrop::into_inner(resource));
                    Ok(())
                })
            }
            Source::Foreign(owner) => {
                // The owner knows nothing of our streams, and may free at once.
                self.join_users()?;
                self.stream.drain()?;
                drop(ManuallyDrop::into_inner(owner));
                Ok(())
            }
            Source::Resource(..) | Source::Released => Ok(()),
        }
    }

    #[inline]
    fn join_users(&self) -> Result<()> {
        match &self.sharing {
            Sharing::Exclusive => Ok(()),
            Sharing::Frozen(readers) => readers.order_before(&self.stream),
            Sharing::Host(fence) => fence.wait(&self.stream),
        }
    }
}

impl Drop for Allocation {
    #[inline]
    fn drop(&mut self) {
        quietly(|| self.release());
    }
}

#[inline]
pub(super) fn layout_of<T>(len: usize) -> Result<Layout> {
    Layout::array::<T>(len)
        .and_then(|layout| layout.align_to(MIN_ALIGNMENT))
        .map_err(|_| Error::SizeOverflow { len, element_size: size_of::<T>() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_the_address_space_of_floats_overflows() {
        let error = layout_of::<f32>(usize::MAX / 2).unwrap_err();
        assert!(matches!(error, Error::SizeOverflow { element_size: 4, .. }));
    }

    #[test]
    fn layout_keeps_the_exact_size_and_raises_the_alignment() {
        let layout = layout_of::<u16>(3).unwrap();
        assert_eq!((layout.size(), layout.align()), (6, 256));
    }
}
