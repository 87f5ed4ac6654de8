use ignis_mem::{DeviceBuffer, Error, Pitched, Stream};
use ignis_testkit::Stall;

cases!(
    fn unequal_lengths_are_an_error_with_both(stream: Stream) {
        let mut buffer = DeviceBuffer::<u8>::zeroed(&stream, 3)?;
        assert!(matches!(
            buffer.copy_from_host(&[1]),
            Err(Error::LengthMismatch { from: 1, to: 3, .. })
        ));
        let back = buffer.copy_to_host(&mut [0; 4]);
        assert!(matches!(back, Err(Error::LengthMismatch { from: 3, to: 4, .. })));
    }

    fn pitched_copies_move_a_rectangle_in_every_direction(stream: Stream) {
        let mut wide = DeviceBuffer::<i32>::zeroed(&stream, 8)?;
        let shape = Pitched::new(2, 2).source_stride(3).destination_stride(4);
        wide.slice_mut(1..)?.copy_pitched_from_host(&[1, 2, 9, 3, 4], shape)?;
        assert_eq!(wide.to_vec()?, [0, 1, 2, 0, 0, 3, 4, 0]);

        let mut tight = DeviceBuffer::<i32>::zeroed(&stream, 4)?;
        tight.copy_pitched_from(wide.slice(1..)?, Pitched::new(2, 2).source_stride(4))?;
        let mut host = [7; 5];
        tight.copy_pitched_to_host(&mut host, Pitched::new(2, 2).destination_stride(3))?;
        assert_eq!(host, [1, 2, 7, 3, 4]);
    }

    fn copy_from_borrowed_memory_has_finished_when_it_returns(stream: Stream) {
        let mut host = vec![1u8; 4 << 20];
        let buffer = DeviceBuffer::from_host(&stream, &host)?;
        assert!(stream.is_idle()?);
        host.fill(2);
        assert!(buffer.to_vec()?.iter().all(|&byte| byte == 1));
    }

    fn copy_across_streams_follows_earlier_writes_and_precedes_later_ones(stream: Stream) {
        let other = Stream::new(stream.device())?;
        let mut source = DeviceBuffer::<u8>::zeroed(&stream, 1000)?;
        let mut copy = DeviceBuffer::<u8>::zeroed(&other, 1000)?;
        for (stalled, running) in [(&stream, &other), (&other, &stream)] {
            let stall = Stall::new(stalled)?;
            source.fill(1)?;
            copy.copy_across_from(&source)?;
            source.fill(2)?;
            stall.release_after(&[running])?;
            assert_eq!(copy.to_vec()?, [1; 1000]);
        }
        assert_eq!(source.clone_to(&other)?.to_vec()?, [2; 1000]);
    }
);
