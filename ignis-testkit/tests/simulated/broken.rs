//! Resources with one fault each, which the conformance suite must find.

use std::alloc::Layout;
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

use ignis_mem::resource::{CudaResource, check_layout};
use ignis_mem::{Device, DevicePtr, MemoryResource, OutOfMemory, Result, Stream, sys};
use ignis_testkit::{Simulation, check_resource};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    None,
    GivesTooLittle,
    Misaligns,
    IgnoresAlignment,
    GivesALiveBlock,
    ReusesOnAnyStream,
    FailsOnOtherThreads,
    TakesTheGate,
    IgnoresTheDevice,
    LeavesTheLastError,
    ReleasesEarlyOnDrop,
}

/// Caches freed blocks, and reuses one for a request of the same size.
struct Cache {
    fault: Fault,
    upstream: CudaResource,
    home: (Stream, ThreadId),
    free: Mutex<Vec<(DevicePtr, Layout, Stream)>>,
    latest: Mutex<Option<DevicePtr>>,
}

// SAFETY: with `Fault::None` it keeps the contract. The others run only on simulated memory, whose
// uses are checked.
unsafe impl MemoryResource for Cache {
    fn allocate(&self, layout: Layout, stream: &Stream) -> Result<DevicePtr> {
        check_layout(layout, if self.fault == Fault::IgnoresAlignment { usize::MAX } else { 256 })?;
        let (mut size, mut stream) = (layout.size(), stream);
        let mut latest = self.latest.lock().expect("no panic");
        match (self.fault, *latest) {
            (Fault::GivesTooLittle, _) => size = size.div_ceil(2),
            (Fault::GivesALiveBlock, Some(block)) if (8..16).contains(&size) => return Ok(block),
            (Fault::FailsOnOtherThreads, _) => assert_eq!(thread::current().id(), self.home.1),
            (Fault::TakesTheGate, _) => stream.enqueue(|_| Ok(()))?,
            (Fault::IgnoresTheDevice, _) => stream = &self.home.0,
            (Fault::LeavesTheLastError, _) if size > 1 << 40 => {
                // SAFETY: the output outlives the call.
                unsafe { sys::cudaMalloc(&mut std::ptr::null_mut(), size) };
                return Err(OutOfMemory::new(size).into());
            }
            _ => {}
        }
        let mut free = self.free.lock().expect("no panic");
        let usable = |freer: &Stream| freer == stream || self.fault == Fault::ReusesOnAnyStream;
        if let Some(place) = free.iter().rposition(|block| block.1 == layout && usable(&block.2)) {
            return Ok(free.remove(place).0);
        }
        let block = self.upstream.allocate(Layout::array::<u8>(size).expect("it fits"), stream)?;
        Ok(latest.insert(block).offset(if self.fault == Fault::Misaligns { 128 } else { 0 }))
    }

    unsafe fn deallocate(&self, ptr: DevicePtr, layout: Layout, stream: &Stream) -> Result<()> {
        self.free.lock().expect("no panic").push((ptr, layout, stream.clone()));
        Ok(())
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        for (ptr, layout, freer) in self.free.get_mut().expect("no panic").drain(..) {
            let stream =
                if self.fault == Fault::ReleasesEarlyOnDrop { &self.home.0 } else { &freer };
            // SAFETY: the block is the upstream's, and `freer` follows its uses.
            unsafe { self.upstream.deallocate(ptr, layout, stream) }
                .expect("a simulated free works");
        }
    }
}

#[test]
fn each_fault_fails_its_check_and_none_passes() -> crate::Outcome {
    for (fault, check) in [
        (Fault::None, None),
        (Fault::GivesTooLittle, Some("sizes")),
        (Fault::Misaligns, Some("sizes")),
        (Fault::IgnoresAlignment, Some("alignment")),
        (Fault::GivesALiveBlock, Some("overlap")),
        (Fault::ReusesOnAnyStream, Some("stream order")),
        (Fault::FailsOnOtherThreads, Some("threads")),
        (Fault::TakesTheGate, Some("gate")),
        (Fault::IgnoresTheDevice, Some("devices")),
        (Fault::LeavesTheLastError, Some("failure")),
        (Fault::ReleasesEarlyOnDrop, Some("drop")),
    ] {
        let _checked = Simulation::start();
        let device = Device::new(0)?;
        let cache = Cache {
            fault,
            upstream: CudaResource::new(device),
            home: (Stream::new(device)?, thread::current().id()),
            free: Mutex::default(),
            latest: Mutex::default(),
        };
        let breach = check_resource(device, Arc::new(cache)).err();
        assert_eq!(breach.as_ref().map(|breach| breach.check()), check, "{fault:?}: {breach:?}");
    }
    Ok(())
}
