use std::cell::RefCell;
use std::sync::{Arc, OnceLock};
use std::thread;

use ignis_mem::{DeviceBuffer, Error, ErrorCode, HostBuffer, Stream, drop_failures, sys};

use super::{device_resources, in_child_process, pools};

cases!(
    fn zeroed_buffer_is_zero_where_other_data_was(stream: Stream) {
        for resource in device_resources(stream.device())? {
            drop(DeviceBuffer::from_host_in(&stream, &[9u32; 1000], resource.clone())?);
            assert_eq!(
                DeviceBuffer::<u32>::zeroed_in(&stream, 1000, resource)?.to_vec()?,
                [0; 1000]
            );
        }
    }

    fn fill_sets_any_value_at_any_length_and_nothing_else(stream: Stream) {
        for len in [1, 2, 4095, 4096, 4097, 100_003] {
            let mut buffer = DeviceBuffer::<[u16; 3]>::zeroed(&stream, len + 2)?;
            buffer.slice_mut(1..=len)?.fill([0x0102, 0x0303, 0xfffe])?;
            let values = buffer.to_vec()?;
            assert_eq!((values[0], values[len + 1]), ([0; 3], [0; 3]), "length {len}");
            assert!(values[1..=len].iter().all(|v| *v == [0x0102, 0x0303, 0xfffe]), "length {len}");
        }
    }

    fn clone_is_independent_and_resize_keeps_what_fits(stream: Stream) {
        let mut buffer = DeviceBuffer::from_host(&stream, &[1, 2, 3])?;
        let copy = buffer.try_clone()?;
        buffer.resize(5)?;
        assert_eq!(buffer.to_vec()?, [1, 2, 3, 0, 0]);
        buffer.resize(2)?;
        assert!(buffer.resize(1 << 48).unwrap_err().is_out_of_memory());
        buffer.slice_mut(1..)?.fill(8)?;
        assert_eq!((buffer.to_vec()?, copy.to_vec()?), (vec![1, 8], vec![1, 2, 3]));
    }

    fn views_split_and_cast(stream: Stream) {
        let mut buffer = DeviceBuffer::from_host(&stream, &[1u16, 2, 3, 4])?;
        let (mut head, tail) = buffer.split_at_mut(2)?;
        head.copy_from(&tail)?;
        assert_eq!(buffer.slice(..)?.cast::<[u16; 2]>()?.to_vec()?, [[3, 4], [3, 4]]);
        assert!(buffer.slice(1..3)?.cast::<u32>().is_err());
        assert!(matches!(buffer.slice(..5), Err(Error::OutOfBounds { end: 5, len: 4, .. })));
    }

    fn length_zero_works_and_a_huge_one_overflows(stream: Stream) {
        let mut empty = DeviceBuffer::<f32>::zeroed(&stream, 0)?;
        empty.fill(1.5)?;
        empty.copy_from(&HostBuffer::zeroed(&stream, 0)?)?;
        assert!(empty.try_clone()?.freeze()?.to_vec()?.is_empty());
        let huge = DeviceBuffer::<f32>::zeroed(&stream, usize::MAX / 2);
        assert!(matches!(huge, Err(Error::SizeOverflow { .. })), "{huge:?}");
    }

    fn buffer_outlives_its_stream_and_its_resource(stream: Stream) {
        let failures = drop_failures();
        for resource in device_resources(stream.device())? {
            let buffer =
                DeviceBuffer::from_host_in(&Stream::new(stream.device())?, &[4], resource)?;
            assert_eq!(buffer.to_vec()?, [4]);
        }
        assert_eq!(drop_failures(), failures);
    }

    fn buffer_is_made_used_and_dropped_on_new_threads(stream: Stream) {
        let failures = drop_failures();
        for resource in device_resources(stream.device())? {
            let stream = stream.clone();
            let make = move || DeviceBuffer::from_host_in(&stream, &[6], resource);
            let buffer = thread::spawn(make).join().unwrap()?;
            let (values, buffer) = thread::spawn(|| (buffer.to_vec(), buffer)).join().unwrap();
            assert_eq!(values?, [6]);
            thread::spawn(|| drop(buffer)).join().unwrap();
        }
        assert_eq!(drop_failures(), failures);
    }

    fn a_pebibyte_fails_cleanly(stream: Stream) {
        for resource in device_resources(stream.device())? {
            let error =
                DeviceBuffer::<u8>::zeroed_in(&stream, 1 << 50, resource.clone()).unwrap_err();
            let Error::OutOfMemory(report) = &error else { panic!("{error}") };
            assert!(
                report.device_free.is_some() && error.to_string().contains("1.00 PiB"),
                "{error}"
            );
            // SAFETY: it has no preconditions.
            assert_eq!(unsafe { sys::cudaGetLastError() }, ErrorCode::cudaSuccess);
            assert_eq!(DeviceBuffer::from_host_in(&stream, &[3], resource)?.to_vec()?, [3]);
        }
    }

    fn foreign_memory_keeps_its_owner_until_the_buffer_drops(stream: Stream) {
        let mut real = DeviceBuffer::from_host(&stream, &[1, 2])?;
        let (pointer, owner) = (real.as_raw_mut(), Arc::new(()));
        // SAFETY: `real` has 2 elements, is on the same stream, and outlives the view.
        let mut foreign = unsafe { DeviceBuffer::from_raw(&stream, pointer, 2, owner.clone()) }?;
        foreign.fill(3)?;
        assert_eq!(Arc::strong_count(&owner), 2);
        foreign.close()?;
        assert_eq!((Arc::strong_count(&owner), real.to_vec()?), (1, vec![3, 3]));
    }

    fn buffers_in_statics_and_thread_locals_let_the_process_exit(stream: Stream) {
        static KEPT: OnceLock<DeviceBuffer<u8>> = OnceLock::new();
        thread_local!(static LOCAL: RefCell<Vec<DeviceBuffer<u8>>> = RefCell::default());
        in_child_process(&[], || {
            KEPT.set(DeviceBuffer::zeroed(&stream, 64)?).unwrap();
            LOCAL.with_borrow_mut(|local| local.push(DeviceBuffer::zeroed(&stream, 64).unwrap()));
            for pool in pools(stream.device(), 1 << 30)? {
                let buffer = DeviceBuffer::zeroed_in(&stream, 64, pool)?;
                LOCAL.with_borrow_mut(|local| local.push(buffer));
            }
            Ok(())
        })?;
    }
);
