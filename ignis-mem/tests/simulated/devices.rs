//! Two devices. The simulation reports any call that is made with the wrong one current.

use std::panic::{AssertUnwindSafe, catch_unwind};

use ignis_mem::resource::{self, PoolResource};
use ignis_mem::{Device, DeviceBuffer, Error, HostBuffer, Stream};
use ignis_testkit::{Simulation, Stall, check_resource};

use crate::cases::{Outcome, device_resources, plain};

#[test]
fn work_on_another_device_leaves_the_callers_current() -> Outcome {
    let _checked = Simulation::start();
    let (mine, device) = (Device::current()?, Device::new(1)?);
    let stream = Stream::new(device)?;
    for resource in device_resources(device)? {
        let buffer = DeviceBuffer::from_host_in(&stream, &[1, 2], resource.clone())?;
        let (copy, graph) = stream.capture(|| buffer.try_clone())?;
        graph.launch()?;
        assert_eq!(copy.to_vec()?, [1, 2]);
        assert!(DeviceBuffer::<u8>::zeroed_in(&stream, 1 << 50, resource.clone()).is_err());
        drop((buffer, copy, graph));
        check_resource(device, resource)?;
        assert_eq!(Device::current()?, mine);
    }
    assert_eq!(stream.enqueue(|_| Device::current())?, device);
    let fail = || stream.enqueue::<()>(|_| panic!("on purpose"));
    assert!(catch_unwind(AssertUnwindSafe(fail)).is_err());
    assert_eq!(Device::current()?, mine);
    Ok(())
}

#[test]
fn what_belongs_to_one_device_is_refused_on_the_other() -> Outcome {
    let _checked = Simulation::start();
    let (home, away) = (Stream::new(Device::new(0)?)?, Stream::new(Device::new(1)?)?);
    let make = || DeviceBuffer::from_host(&home, &[1]);
    let attempts = [
        DeviceBuffer::zeroed(&away, 1)?.copy_from(&make()?),
        DeviceBuffer::zeroed(&away, 1)?.copy_from(&make()?.freeze()?),
        make()?.move_to(&away).map(drop).map_err(Error::from),
        home.record()?.record(&away),
        resource::set_current(away.device(), plain(home.device())).map(drop),
        PoolResource::new(away.device(), plain(home.device())).map(drop),
    ];
    for (place, attempt) in attempts.iter().enumerate() {
        let refused = matches!(attempt, Err(Error::DeviceMismatch { owner: 0, used_on: 1 }));
        assert!(refused, "{place}: {attempt:?}");
    }
    Ok(())
}

#[test]
fn copies_between_devices_keep_both_streams_order() -> Outcome {
    let _checked = Simulation::start();
    let (home, away) = (Stream::new(Device::new(0)?)?, Stream::new(Device::new(1)?)?);
    let mut source = DeviceBuffer::<u8>::zeroed(&home, 1000)?;
    let stall = Stall::new(&home)?;
    source.fill(1)?;
    let copy = source.clone_to(&away)?;
    source.fill(2)?;
    stall.release_after(&[&away])?;
    assert_eq!((copy.device(), copy.to_vec()?), (away.device(), vec![1; 1000]));
    assert_eq!(source.freeze()?.clone_to(&away)?.to_vec()?, [2; 1000]);
    Ok(())
}

#[test]
fn host_buffer_receives_from_another_device() -> Outcome {
    let _checked = Simulation::start();
    let (home, away) = (Stream::new(Device::new(0)?)?, Stream::new(Device::new(1)?)?);
    let mut host = HostBuffer::zeroed(&home, 2)?;
    host.copy_across_from(&DeviceBuffer::from_host(&away, &[3, 4])?)?;
    assert_eq!(host.as_slice()?, [3, 4]);
    assert_eq!(host.clone_to(&away)?.to_vec()?, [3, 4]);
    Ok(())
}
