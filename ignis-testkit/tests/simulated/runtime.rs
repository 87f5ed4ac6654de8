//! What the simulated runtime reports, and how late it runs work.

use std::sync::Arc;
use std::time::Duration;

use ignis_mem::resource::CudaResource;
use ignis_mem::{Device, DeviceBuffer, ErrorCode, HostBuffer, Result, Stream, check, sys};
use ignis_testkit::{GpuLock, Simulation, Stall};

use crate::Outcome;

/// Sets `len` bytes, with none of the gate's checks.
fn set(start: *const u8, len: usize, stream: &Stream) -> Result<()> {
    // SAFETY: the memory is the simulation's, which checks each use of it.
    check("set", unsafe { sys::cudaMemsetAsync(start.cast_mut().cast(), 1, len, stream.as_raw()) })
}

fn assert_reported(simulation: &Simulation, what: &str) {
    let violations = simulation.take_violations();
    assert!(violations.first().is_some_and(|first| first.contains(what)), "{violations:?}");
}

#[test]
fn work_runs_only_when_the_host_waits_or_polls() -> Outcome {
    let _checked = Simulation::start();
    let stream = Stream::new(Device::new(0)?)?;
    let mut host = HostBuffer::<u8>::zeroed(&stream, 1)?;
    host.fill(1)?;
    // SAFETY: simulated work runs on this thread, so nothing writes during the read.
    let peek = || unsafe { host.as_raw().read_volatile() };
    assert_eq!((peek(), stream.is_idle()?, stream.is_idle()?, peek()), (0, false, true, 1));
    Ok(())
}

#[test]
fn misuse_of_memory_and_devices_is_reported() -> Outcome {
    let simulation = Simulation::start();
    let device = Device::new(0)?;
    let (stream, other) = (Stream::new(device)?, Stream::new(device)?);
    let buffer = DeviceBuffer::<u8>::zeroed_in(&stream, 64, Arc::new(CudaResource::new(device)))?;
    let start = buffer.as_raw();

    set(start, 64, &other)?;
    assert_reported(&simulation, "unordered reuse");
    assert!(set(start, 65, &stream).is_err());
    assert_reported(&simulation, "past the end");
    assert!(set(start, 64, &Stream::new(Device::new(1)?)?).is_err());
    assert_reported(&simulation, "wrong device");
    drop(buffer);
    assert_reported(&simulation, "unordered release");
    assert!(set(start, 64, &stream).is_err());
    assert_reported(&simulation, "after it was freed");
    Ok(())
}

#[test]
#[should_panic(expected = "the stream does not exist")]
fn violation_that_nobody_takes_fails_the_test() {
    let _checked = Simulation::start();
    let destroyed = Stream::new(Device::new(0).unwrap()).unwrap().as_raw();
    // SAFETY: the simulation looks a handle up before it uses it.
    unsafe { sys::cudaStreamQuery(destroyed) };
}

#[test]
fn handles_are_counted_and_failures_come_on_demand() -> Outcome {
    let simulation = Simulation::start();
    let (device, before) = (Device::new(0)?, simulation.handles());
    simulation.fail_next("cudaStreamCreateWithPriority", ErrorCode::cudaErrorUnknown);
    assert!(Stream::new(device).is_err());
    let stream = Stream::new(device)?;
    let _event = stream.record()?;
    let after = simulation.handles();
    assert_eq!((after.streams - before.streams, after.events - before.events), (1, 1));
    assert!(!simulation.cancel_failures());
    Ok(())
}

#[test]
fn stall_ends_by_itself_and_locks_nest() -> Outcome {
    let _locks = (Simulation::start(), GpuLock::shared(), GpuLock::exclusive());
    let stream = Stream::new(Device::new(0)?)?;
    let stall = Stall::with_timeout(&stream, Duration::from_millis(30))?;
    stream.synchronize()?;
    assert!(!stall.is_holding());
    Ok(())
}
