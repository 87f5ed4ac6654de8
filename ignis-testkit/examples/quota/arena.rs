//! A bump arena: one block from upstream, handed out front to back and never reused.

use std::alloc::Layout;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ignis_mem::resource::{MIN_ALIGNMENT, check_layout};
use ignis_mem::{
    Device, DevicePtr, Error, MemoryResource, OutOfMemory, Result, Stream, UseTracker,
    count_drop_failure,
};

pub struct Arena {
    upstream: Arc<dyn MemoryResource>,
    stream: Stream,
    start: DevicePtr,
    whole: Layout,
    used: AtomicUsize,
    /// The streams whose work must finish before the block goes back.
    users: UseTracker,
}

impl Arena {
    pub fn new(device: Device, upstream: Arc<dyn MemoryResource>, size: usize) -> Result<Self> {
        let stream = Stream::new(device)?;
        let whole = Layout::from_size_align(size, MIN_ALIGNMENT).map_err(Error::resource)?;
        let start = upstream.allocate(whole, &stream)?;
        let arena =
            Self { upstream, stream, start, whole, used: 0.into(), users: UseTracker::new() };
        // The upstream may have made the block valid only in this stream's order.
        arena.stream.synchronize()?;
        Ok(arena)
    }
}

// SAFETY: blocks are disjoint, aligned parts of one block on the arena's device. None is reused, and
// the whole goes back only after the work of every stream that freed a part.
unsafe impl MemoryResource for Arena {
    fn allocate(&self, layout: Layout, stream: &Stream) -> Result<DevicePtr> {
        check_layout(layout, MIN_ALIGNMENT)?;
        self.stream.device().check_stream(stream)?;
        let (size, limit) = (layout.size().next_multiple_of(MIN_ALIGNMENT), self.whole.size());
        let bump = |used: usize| used.checked_add(size).filter(|&end| end <= limit);
        let offset = self.used.fetch_update(Relaxed, Relaxed, bump).map_err(|used| {
            let mut report = OutOfMemory::new(layout.size());
            (report.reserved, report.largest_free) = (Some(limit), Some(limit - used));
            report
        })?;
        Ok(self.start.offset(offset))
    }

    unsafe fn deallocate(&self, _: DevicePtr, _: Layout, stream: &Stream) -> Result<()> {
        self.users.note(stream);
        Ok(())
    }

    fn device(&self) -> Option<Device> {
        Some(self.stream.device())
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        let freed = self.users.order_before(&self.stream).and_then(|()| {
            // SAFETY: this is the block from `new`, and the stream now follows all its uses.
            unsafe { self.upstream.deallocate(self.start, self.whole, &self.stream) }
        });
        if freed.is_err() {
            // Dropping the last handle to a pool would release the block after all.
            std::mem::forget(self.upstream.clone());
            count_drop_failure();
        }
    }
}
