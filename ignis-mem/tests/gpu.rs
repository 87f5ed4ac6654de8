//! The shared cases on a real device, one at a time, since many of them stall a stream.

macro_rules! cases {
    ($(fn $name:ident($stream:ident: $type:ty) $body:block)*) => {$(
        #[test]
        #[ignore = "needs a CUDA device"]
        fn $name() -> crate::cases::Outcome {
            let _alone = ignis_testkit::GpuLock::exclusive();
            let $stream: $type = ignis_mem::Stream::new(ignis_mem::Device::new(0)?)?;
            $body
            Ok(())
        }
    )*};
}

mod cases;

use ignis_mem::{Device, Error};

#[test]
fn hidden_devices_or_a_missing_driver_are_a_typed_error() -> cases::Outcome {
    cases::in_child_process(&[("CUDA_VISIBLE_DEVICES", "")], || {
        let error = Device::new(0).unwrap_err();
        assert!(matches!(error, Error::NoDevice | Error::NoDriver | Error::StubDriver), "{error}");
        assert!(!ignis_mem::is_available());
        Ok(())
    })
}
