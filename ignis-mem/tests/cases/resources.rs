use std::sync::Arc;

use ignis_mem::resource::{
    self, Advice, AsyncResource, Location, ManagedResource, PinnedResource, PoolResource,
    SystemResource,
};
use ignis_mem::{DeviceBuffer, Error, HostBuffer, MemoryResource, Stream, check, sys};
use ignis_testkit::check_resource;

use super::{MIB, Resource, plain, pools};

cases!(
    fn cuda_resource_conforms(stream: Stream) {
        check_resource(stream.device(), plain(stream.device()))?;
    }

    fn async_resource_conforms(stream: Stream) {
        check_resource(stream.device(), Arc::new(AsyncResource::new(stream.device())?))?;
    }

    fn view_of_the_default_pool_conforms(stream: Stream) {
        check_resource(stream.device(), Arc::new(AsyncResource::default_pool(stream.device())?))?;
    }

    fn async_resource_outlasts_its_pending_frees(stream: Stream) {
        let pool = Arc::new(AsyncResource::new(stream.device())?);
        let buffer = DeviceBuffer::<u8>::zeroed_in(&stream, MIB, pool)?;
        let stall = super::brief_stall(&stream)?;
        drop(buffer);
        assert!(!stall.is_holding() && stream.is_idle()?);
    }

    fn pinned_resource_conforms(stream: Stream) {
        check_resource(stream.device(), Arc::new(PinnedResource::new()))?;
    }

    fn managed_resource_conforms(stream: Stream) {
        check_resource(stream.device(), Arc::new(ManagedResource::new(stream.device())?))?;
    }

    fn registered_system_resource_conforms(stream: Stream) {
        check_resource(stream.device(), Arc::new(SystemResource::registered(stream.device())?))?;
    }

    fn pools_conform_with_room_and_under_pressure(stream: Stream) {
        let device = stream.device();
        for pool in [pools(device, usize::MAX)?, pools(device, 8 * MIB)?].into_iter().flatten() {
            check_resource(device, pool)?;
        }
        let pinned = PoolResource::new(device, Arc::new(PinnedResource::new()))?;
        check_resource(device, Arc::new(PoolResource::new(device, Arc::new(pinned))?))?;
    }

    fn system_resource_works_or_names_what_is_missing(stream: Stream) {
        let device = stream.device();
        let registered = SystemResource::registered(device)?;
        assert_eq!(SystemResource::is_supported(device), SystemResource::new(device).is_ok());
        match SystemResource::new(device) {
            Ok(system) => check_resource(device, Arc::new(system))?,
            Err(error) => assert!(error.to_string().contains("pageable memory access"), "{error}"),
        }
        assert!(registered.is_equal(&SystemResource::registered(device)?));
        assert!(!registered.is_equal(&PinnedResource::new()));
    }

    fn managed_memory_takes_prefetches_and_advice(stream: Stream) {
        let there = Location::Device(stream.device());
        let managed = Arc::new(ManagedResource::new(stream.device())?);
        let buffer = HostBuffer::from_host_in(&stream, &[3u8; 8192], managed)?;
        for place in [there, Location::Host] {
            for advice in
                [Advice::ReadMostly, Advice::PreferredLocation(place), Advice::AccessedBy(place)]
            {
                ManagedResource::advise(&buffer, advice)?;
                ManagedResource::unadvise(&buffer, advice)?;
            }
            ManagedResource::prefetch(&buffer, place)?;
            assert_eq!(buffer.as_slice()?, [3; 8192]);
        }
        let unmanaged = DeviceBuffer::<u8>::zeroed_in(&stream, 64, plain(stream.device()))?;
        assert!(ManagedResource::prefetch(&unmanaged, there).is_err());
    }

    fn async_resource_reserves_keeps_and_trims(stream: Stream) {
        let pool =
            Arc::new(AsyncResource::builder(stream.device()).initial_size(64 * MIB).build()?);
        assert!(pool.reserved()? >= 64 * MIB && pool.used()? == 0, "{}", pool.reserved()?);
        let buffer = DeviceBuffer::<u8>::zeroed_in(&stream, MIB, pool.clone())?;
        assert_eq!(pool.used()?, MIB);
        drop(buffer);
        stream.synchronize()?;
        assert!(pool.reserved()? >= 64 * MIB, "{}", pool.reserved()?);
        pool.trim(0)?;
        assert_eq!(pool.reserved()?, 0);
    }

    fn async_resource_applies_its_settings(stream: Stream) {
        use sys::cudaMemPoolAttr as Policy;
        let builder = AsyncResource::builder(stream.device()).release_threshold(32 * MIB);
        assert!(builder.clone().initial_size(64 * MIB).build().is_err());
        let builder = builder.reuse_following_events(true).reuse_opportunistically(false);
        let pool = builder.reuse_with_inserted_waits(false).build()?;
        assert_eq!(pool.release_threshold()?, 32 * MIB);
        for (policy, expected) in [
            (Policy::cudaMemPoolReuseFollowEventDependencies, 1),
            (Policy::cudaMemPoolReuseAllowOpportunistic, 0),
            (Policy::cudaMemPoolReuseAllowInternalDependencies, 0),
        ] {
            let mut value = -1i32;
            // SAFETY: the pool is alive, and the policies are `int`s.
            let code = unsafe {
                sys::cudaMemPoolGetAttribute(pool.as_raw(), policy, (&raw mut value).cast())
            };
            check("cudaMemPoolGetAttribute", code)?;
            assert_eq!(value, expected, "{policy:?}");
        }
    }

    fn dropping_async_resources_leaves_the_default_pool_alone(stream: Stream) {
        let device = stream.device();
        let threshold = AsyncResource::default_pool(device)?.release_threshold()?;
        drop(AsyncResource::builder(device).initial_size(MIB).build()?);
        let default = Arc::new(AsyncResource::default_pool(device)?);
        assert_eq!(default.release_threshold()?, threshold);
        assert_eq!(DeviceBuffer::from_host_in(&stream, &[1], default)?.to_vec()?, [1]);
    }

    fn current_resource_is_set_and_reset(stream: Stream) {
        let device = stream.device();
        let (first, mine): (_, Resource) = (resource::current(device)?, plain(device));
        assert!(first.downcast_ref::<AsyncResource>().is_some());
        assert!(resource::set_current(device, mine.clone())?.unwrap().is_equal(&*first));
        let buffer = DeviceBuffer::from_host(&stream, &[1]);
        assert!(resource::reset_current(device).unwrap().is_equal(&*mine));
        assert!(buffer?.resource().unwrap().is_equal(&*mine));
        assert!(resource::current(device)?.downcast_ref::<AsyncResource>().is_some());
    }

    fn direct_request_for_nothing_is_an_error(stream: Stream) {
        let refused = plain(stream.device()).allocate(std::alloc::Layout::new::<()>(), &stream);
        assert!(matches!(refused, Err(Error::ZeroSize)));
    }

    fn view_of_a_driver_pool_outlasts_its_pending_frees(stream: Stream) {
        let view = Arc::new(AsyncResource::default_pool(stream.device())?);
        let buffer = DeviceBuffer::<u8>::zeroed_in(&stream, 4, view)?;
        let stall = super::brief_stall(&stream)?;
        drop(buffer);
        assert!(!stall.is_holding() && stream.is_idle()?);
    }
);
