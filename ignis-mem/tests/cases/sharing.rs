use ignis_mem::{DeviceBuffer, Result, Stream};
use ignis_testkit::Stall;

use super::{brief_stall, device_resources};

cases!(
    fn moved_buffer_sees_the_writes_of_its_old_stream(stream: Stream) {
        let other = Stream::new(stream.device())?;
        let mut buffer = DeviceBuffer::<u8>::zeroed(&stream, 1000)?;
        let mut copy = DeviceBuffer::<u8>::zeroed(&other, 1000)?;
        let stall = Stall::new(&stream)?;
        buffer.fill(1)?;
        copy.copy_from(&buffer.move_to(&other)?)?;
        assert!(stall.is_holding(), "move_to must not block the host");
        stall.release_after(&[&other])?;
        assert_eq!(copy.to_vec()?, [1; 1000]);
    }

    fn freeze_waits_for_the_writes(stream: Stream) {
        let mut buffer = DeviceBuffer::<u8>::zeroed(&stream, 1000)?;
        let _stall = brief_stall(&stream)?;
        buffer.fill(1)?;
        let shared = buffer.freeze()?;
        assert!(stream.is_idle()?);
        assert_eq!(shared.clone_to(&Stream::new(stream.device())?)?.to_vec()?, [1; 1000]);
    }

    fn shared_buffer_dropped_under_two_stalled_readers_is_read_intact(stream: Stream) {
        for resource in device_resources(stream.device())? {
            let shared =
                DeviceBuffer::from_host_in(&stream, &[7u8; 4096], resource.clone())?.freeze()?;
            let reader = || DeviceBuffer::<u8>::zeroed(&Stream::new(stream.device())?, 4096);
            let mut copies = [reader()?, reader()?];
            let stalls: Result<Vec<_>> =
                copies.iter().map(|copy| brief_stall(copy.stream())).collect();
            copies.iter_mut().try_for_each(|copy| copy.copy_from(&shared))?;
            drop(shared);
            let _overwrites = DeviceBuffer::<u8>::zeroed_in(&stream, 4096, resource)?;
            stalls?.into_iter().try_for_each(|stall| stall.release_after(&[&stream]))?;
            for copy in copies {
                assert_eq!(copy.to_vec()?, [7; 4096]);
            }
        }
    }
);
