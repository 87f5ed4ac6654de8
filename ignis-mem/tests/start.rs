//! Machines on which CUDA cannot start. It has a process of its own, since success is remembered.

use ignis_mem::{Device, Error, ErrorCode, Version, is_available};
use ignis_testkit::Simulation;

ignis_testkit::simulate_cuda!();

#[test]
fn each_reason_not_to_start_has_its_own_error() {
    let simulation = Simulation::start();
    let failing = |code| simulation.fail_next("cudaGetDeviceCount", code);
    let start_with = |code| {
        failing(code);
        assert!(!is_available());
        failing(code);
        Device::new(0).unwrap_err()
    };

    simulation.set_driver_version(None);
    assert!(matches!(start_with(ErrorCode::cudaErrorInsufficientDriver), Error::NoDriver));
    assert!(matches!(start_with(ErrorCode::cudaErrorStubLibrary), Error::StubDriver));

    simulation.set_driver_version(Some(Version::new(11, 8)));
    let too_old = start_with(ErrorCode::cudaErrorInsufficientDriver);
    assert!(matches!(too_old, Error::DriverTooOld { .. }));
    assert!(too_old.to_string().contains("supports CUDA 11.8"), "{too_old}");

    assert!(matches!(start_with(ErrorCode::cudaErrorNoDevice), Error::NoDevice));
    failing(ErrorCode::cudaErrorNoDevice);
    assert_eq!(Device::count().unwrap(), 0);

    assert!(matches!(Device::new(99), Err(Error::InvalidDevice { ordinal: 99, count: 2, .. })));
    assert!(is_available());
}
