//! One tenant's share of a resource, with an error type of its own.

use std::alloc::Layout;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ignis_mem::{Access, Device, DevicePtr, Error, MemoryResource, Result, Stream};

#[derive(Debug, thiserror::Error)]
#[error("{tenant} asked for {requested} bytes, but has {left} left")]
pub struct OverQuota {
    pub tenant: &'static str,
    pub requested: usize,
    pub left: usize,
}

pub struct Tenant {
    name: &'static str,
    upstream: Arc<dyn MemoryResource>,
    left: AtomicUsize,
}

impl Tenant {
    pub fn new(name: &'static str, upstream: Arc<dyn MemoryResource>, quota: usize) -> Self {
        Self { name, upstream, left: quota.into() }
    }
}

// SAFETY: every block is the upstream's, and goes back to it unchanged.
unsafe impl MemoryResource for Tenant {
    fn allocate(&self, layout: Layout, stream: &Stream) -> Result<DevicePtr> {
        let (tenant, requested) = (self.name, layout.size());
        self.left
            .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(requested))
            .map_err(|left| Error::resource(OverQuota { tenant, requested, left }))?;
        self.upstream.allocate(layout, stream).inspect_err(|_| {
            self.left.fetch_add(requested, Relaxed);
        })
    }

    unsafe fn deallocate(&self, ptr: DevicePtr, layout: Layout, stream: &Stream) -> Result<()> {
        self.left.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { self.upstream.deallocate(ptr, layout, stream) }
    }

    fn access(&self) -> Access {
        self.upstream.access()
    }

    fn device(&self) -> Option<Device> {
        self.upstream.device()
    }
}
