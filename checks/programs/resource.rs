use std::alloc::Layout;
use std::sync::Arc;

use ignis_mem::resource::{CudaResource, MIN_ALIGNMENT, check_layout};
use ignis_mem::{Device, DevicePtr, MemoryResource, OutOfMemory, Result, Stream};

ignis_testkit::simulate_cuda!();

/// Leaves a gap before each block.
struct Spaced(CudaResource);

fn with_gap(layout: Layout) -> Result<Layout> {
    check_layout(layout, MIN_ALIGNMENT)?;
    Layout::from_size_align(layout.size() + MIN_ALIGNMENT, layout.align())
        .map_err(|_| OutOfMemory::new(layout.size()).into())
}

// SAFETY: each block is the end of one of the upstream's, at a multiple of its alignment.
unsafe impl MemoryResource for Spaced {
    fn allocate(&self, layout: Layout, stream: &Stream) -> Result<DevicePtr> {
        Ok(self.0.allocate(with_gap(layout)?, stream)?.offset(MIN_ALIGNMENT))
    }

    unsafe fn deallocate(&self, ptr: DevicePtr, layout: Layout, stream: &Stream) -> Result<()> {
        let start =
            DevicePtr::from_addr(ptr.addr() - MIN_ALIGNMENT).expect("it was allocated there");
        // SAFETY: the caller's promise, for the block that `allocate` took.
        unsafe { self.0.deallocate(start, with_gap(layout)?, stream) }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let device = Device::new(0)?;
    ignis_testkit::check_resource(device, Arc::new(Spaced(CudaResource::new(device))))?;
    println!("ok: it conforms");
    Ok(())
}
