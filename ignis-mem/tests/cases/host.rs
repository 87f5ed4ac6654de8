use std::alloc::Layout;
use std::sync::Arc;

use ignis_mem::resource::{ManagedResource, PinnedResource, PoolResource, SystemResource};
use ignis_mem::{
    Access, DeviceBuffer, DevicePtr, Error, HostBuffer, MemoryResource, Result, Stream,
};
use ignis_testkit::Stall;

use super::{MIB, Resource, brief_stall, plain};

struct HostOnly(PinnedResource);

// SAFETY: every block is the upstream's, and less is promised of it.
unsafe impl MemoryResource for HostOnly {
    fn allocate(&self, layout: Layout, stream: &Stream) -> Result<DevicePtr> {
        self.0.allocate(layout, stream)
    }

    unsafe fn deallocate(&self, ptr: DevicePtr, layout: Layout, stream: &Stream) -> Result<()> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.0.deallocate(ptr, layout, stream) }
    }

    fn access(&self) -> Access {
        Access::Host
    }
}

cases!(
    fn host_buffer_of_each_kind_copies_any_sub_range(stream: Stream) {
        let device = stream.device();
        let kinds: [Resource; 3] = [
            Arc::new(PinnedResource::new()),
            Arc::new(ManagedResource::new(device)?),
            Arc::new(SystemResource::registered(device)?),
        ];
        for kind in kinds {
            let mut host = HostBuffer::from_host_in(&stream, &[1, 2, 3, 4], kind)?;
            let mut buffer = DeviceBuffer::zeroed(&stream, 2)?;
            buffer.copy_from(host.slice(2..)?)?;
            host.slice_mut(..2)?.copy_from(&buffer)?;
            assert_eq!(host.as_slice()?, [3, 4, 3, 4]);
            host.close()?;
        }
    }

    fn memory_that_only_the_host_can_access_is_copied_but_never_given_to_a_kernel(stream: Stream) {
        let resource = Arc::new(HostOnly(PinnedResource::new()));
        assert!(DeviceBuffer::<u8>::zeroed_in(&stream, 2, resource.clone()).is_err());
        let host = HostBuffer::from_host_in(&stream, &[1, 2], resource)?;
        let refusal = stream.enqueue(|op| op.read(&host).map(drop)).unwrap_err().to_string();
        assert!(refusal.contains("only the host can access"), "{refusal}");
        assert_eq!(host.clone_to(&stream)?.to_vec()?, [1, 2]);
    }

    fn host_buffer_is_filled_on_its_stream(stream: Stream) {
        let mut host = HostBuffer::<u32>::zeroed(&stream, 5000)?;
        host.fill(0x0102_0304)?;
        assert_eq!(host.as_slice()?, [0x0102_0304; 5000]);
    }

    fn device_memory_is_refused_for_a_host_buffer(stream: Stream) {
        let refused = HostBuffer::<u8>::zeroed_in(&stream, 4, plain(stream.device()));
        assert!(matches!(refused, Err(Error::InvalidArgument(_))), "{refused:?}");
    }

    fn host_access_can_be_polled_without_blocking(stream: Stream) {
        let buffer = DeviceBuffer::from_host(&stream, &[5, 6])?;
        let mut host = HostBuffer::zeroed(&stream, 2)?;
        let stall = Stall::new(&stream)?;
        host.copy_from(&buffer)?;
        assert!(!host.is_ready()? && host.try_as_slice()?.is_none());
        assert!(host.try_as_mut_slice()?.is_none() && stall.is_holding());
        stall.release();
        stream.synchronize()?;
        assert_eq!(host.try_as_slice()?, Some(&[5, 6][..]));
    }

    fn upload_has_the_old_bytes_whatever_happens_to_its_source(stream: Stream) {
        let mut buffer = DeviceBuffer::<u8>::zeroed(&stream, 64 * MIB)?;
        let fates: [fn(HostBuffer<u8>); 3] =
            [|mut source| source.as_mut_slice().unwrap().fill(0), drop, std::mem::forget];
        for (byte, fate) in (1..).zip(fates) {
            let bytes = vec![byte; 64 * MIB];
            let source = HostBuffer::from_host(&stream, &bytes)?;
            let stall = brief_stall(&stream)?;
            buffer.copy_from(&source)?;
            fate(source);
            stall.release();
            assert!(buffer.to_vec()? == bytes, "upload {byte} changed");
        }
    }

    fn first_host_access_waits_for_a_pooled_blocks_last_owner(stream: Stream) {
        let pool = Arc::new(PoolResource::new(stream.device(), Arc::new(PinnedResource::new()))?);
        let nines = DeviceBuffer::from_host(&stream, &[9u8; 4096])?;
        let mut last_owner = DeviceBuffer::from_host_in(&stream, &[0u8; 4096], pool.clone())?;
        let (address, stall) = (last_owner.as_raw(), brief_stall(&stream)?);
        last_owner.copy_from(&nines)?;
        drop(last_owner);
        let host = HostBuffer::from_host_in(&stream, &[1u8; 4096], pool)?;
        stall.release();
        stream.synchronize()?;
        assert_eq!((host.as_raw(), host.as_slice()?), (address, &[1; 4096][..]));
    }

    fn host_buffer_read_by_another_stream_waits_for_that_copy(stream: Stream) {
        let other = Stream::new(stream.device())?;
        let mut host = HostBuffer::from_host(&stream, &[1u8; 1000])?;
        let mut buffer = DeviceBuffer::zeroed(&other, 1000)?;
        let _stall = brief_stall(&other)?;
        buffer.copy_across_from(&host)?;
        host.as_mut_slice()?.fill(2);
        assert_eq!(buffer.to_vec()?, [1; 1000]);
    }
);
