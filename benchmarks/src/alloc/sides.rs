//! The allocators that run in this process.

use std::alloc::Layout;
use std::sync::Arc;

use anyhow::Result;
use cudarc::driver::{CudaContext, CudaSlice, CudaStream};
use ignis_mem::resource::AsyncResource;
use ignis_mem::{Device, DeviceBuffer, DevicePtr, MemoryResource, Stream, check, sys};

use super::play::Allocator;

/// A resource, called through `dyn`.
pub struct Resource(pub Device, pub Arc<dyn MemoryResource>);

impl Allocator for Resource {
    type Stream = Stream;
    type Block = DevicePtr;

    fn stream(&self) -> Result<Stream> {
        Ok(Stream::new(self.0)?)
    }

    fn allocate(&self, size: usize, stream: &Stream) -> Result<DevicePtr> {
        Ok(self.1.allocate(Layout::from_size_align(size, 256)?, stream)?)
    }

    fn free(&self, block: DevicePtr, size: usize, stream: &Stream) -> Result<()> {
        // SAFETY: a script frees each block once, with its size, and nothing uses the memory.
        Ok(unsafe { self.1.deallocate(block, Layout::from_size_align(size, 256)?, stream) }?)
    }
}

/// Buffers from the device's current resource.
pub struct Buffers(pub Device);

impl Allocator for Buffers {
    type Stream = Stream;
    type Block = DeviceBuffer<u8>;

    fn stream(&self) -> Result<Stream> {
        Ok(Stream::new(self.0)?)
    }

    fn allocate(&self, size: usize, stream: &Stream) -> Result<DeviceBuffer<u8>> {
        // SAFETY: nothing reads the buffer.
        Ok(unsafe { DeviceBuffer::uninit(stream, size) }?)
    }

    fn free(&self, _dropped: DeviceBuffer<u8>, _: usize, _: &Stream) -> Result<()> {
        Ok(())
    }
}

/// The bare runtime calls.
pub struct MallocAsync(pub Device);

impl Allocator for MallocAsync {
    type Stream = Stream;
    type Block = *mut std::ffi::c_void;

    fn stream(&self) -> Result<Stream> {
        Ok(Stream::new(self.0)?)
    }

    fn allocate(&self, size: usize, stream: &Stream) -> Result<Self::Block> {
        let mut block = std::ptr::null_mut();
        // SAFETY: the stream is alive, and `block` outlives the call.
        check("cudaMallocAsync", unsafe {
            sys::cudaMallocAsync(&mut block, size, stream.as_raw())
        })?;
        Ok(block)
    }

    fn free(&self, block: Self::Block, _: usize, stream: &Stream) -> Result<()> {
        // SAFETY: a script frees each block once, on the stream that allocated it.
        Ok(check("cudaFreeAsync", unsafe { sys::cudaFreeAsync(block, stream.as_raw()) })?)
    }
}

pub struct Cudarc(pub Arc<CudaContext>);

impl Allocator for Cudarc {
    type Stream = Arc<CudaStream>;
    type Block = CudaSlice<u8>;

    fn stream(&self) -> Result<Arc<CudaStream>> {
        Ok(self.0.new_stream()?)
    }

    fn allocate(&self, size: usize, stream: &Arc<CudaStream>) -> Result<CudaSlice<u8>> {
        // SAFETY: nothing reads the slice.
        Ok(unsafe { stream.alloc(size) }?)
    }

    fn free(&self, _dropped: CudaSlice<u8>, _: usize, _: &Arc<CudaStream>) -> Result<()> {
        Ok(())
    }
}

/// Runs `work` while the default pool, which both peers here use, keeps its memory between batches.
pub fn with_default_pool_grown<R>(device: Device, work: impl FnOnce() -> R) -> Result<R> {
    let pool = AsyncResource::default_pool(device)?;
    let set_threshold = |mut bytes: u64| {
        let name = sys::cudaMemPoolAttr::cudaMemPoolAttrReleaseThreshold;
        // SAFETY: the pool is alive, and the threshold is a `cuuint64_t`.
        let code =
            unsafe { sys::cudaMemPoolSetAttribute(pool.as_raw(), name, (&raw mut bytes).cast()) };
        check("cudaMemPoolSetAttribute", code)
    };
    let before = pool.release_threshold()?;
    set_threshold(u64::MAX)?;
    let value = work();
    set_threshold(before as u64)?;
    device.synchronize()?;
    pool.trim(0)?;
    Ok(value)
}
