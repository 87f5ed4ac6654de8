use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Barrier};
use std::thread;

use ignis_mem::resource::StatisticsAdaptor;
use ignis_mem::{DeviceBuffer, Error, HostBuffer, Result, Stream};

use super::{MIB, device_resources, plain, pools};

cases!(
    fn graph_runs_only_when_launched_and_sees_new_inputs(stream: Stream) {
        let mut input = DeviceBuffer::from_host(&stream, &[1, 2])?;
        let mut output = DeviceBuffer::<i32>::zeroed(&stream, 5000)?;
        let (value, graph) = stream.capture(|| {
            output.fill(0x0102_0304)?;
            output.slice_mut(..2)?.copy_from(&input).map(|()| "value")
        })?;
        assert_eq!((value, output.to_vec()?), ("value", vec![0; 5000]));
        for values in [[3, 4], [5, 6]] {
            input.copy_from_host(&values)?;
            graph.launch()?;
            assert_eq!(output.to_vec()?, [&values[..], &[0x0102_0304; 4998]].concat());
        }
    }

    fn empty_graph_launches(stream: Stream) {
        let ((), graph) = stream.capture(|| Ok::<_, Error>(()))?;
        graph.launch()?;
        assert_eq!(graph.stream(), &stream);
        stream.synchronize()?;
    }

    fn graph_keeps_buffers_dropped_before_or_inside_the_capture(stream: Stream) {
        for resource in device_resources(stream.device())? {
            let counted = Arc::new(StatisticsAdaptor::new(resource));
            let input = DeviceBuffer::from_host_in(&stream, &[7u8; 4096], counted.clone())?;
            let unused = input.try_clone()?;
            let (output, graph) = stream.capture(|| {
                drop(unused);
                input.try_clone()?.try_clone()
            })?;
            drop(input);
            let bystander = DeviceBuffer::from_host_in(&stream, &[1u8; 4096], counted.clone())?;
            graph.launch()?;
            assert_eq!((output.to_vec()?, bystander.to_vec()?), (vec![7; 4096], vec![1; 4096]));
            graph.launch()?;
            drop((graph, output, bystander));
            assert_eq!(counted.statistics().blocks.current, 0);
        }
    }

    fn graph_keeps_a_shared_buffer_of_another_stream(stream: Stream) {
        let home = Stream::new(stream.device())?;
        let weights = DeviceBuffer::from_host(&home, &[7u8; 4096])?.freeze()?;
        let (output, graph) = stream.capture(|| weights.clone_to(&stream))?;
        drop(weights);
        let stall = super::brief_stall(&stream)?;
        graph.launch()?;
        drop(graph);
        let _overwrites = DeviceBuffer::<u8>::zeroed(&home, 4096)?;
        stall.release_after(&[&home])?;
        assert_eq!(output.to_vec()?, [7; 4096]);
    }

    fn replay_by_another_thread_never_races_a_copy_across_streams(stream: Stream) {
        let mut source = DeviceBuffer::<u8>::zeroed(&stream, 4096)?;
        let mut copy = DeviceBuffer::<u8>::zeroed(&Stream::new(stream.device())?, 4096)?;
        let ((), graph) = stream.capture(|| source.fill(1).and_then(|()| source.fill(0)))?;
        let start = &Barrier::new(2);
        thread::scope(|scope| {
            let replays = scope.spawn(move || {
                start.wait();
                (0..2000).try_for_each(|_| graph.launch())
            });
            start.wait();
            while !replays.is_finished() {
                copy.copy_across_from(&source)?;
                assert!(copy.to_vec()? == [0; 4096], "the copy saw the middle of a replay");
            }
            replays.join().unwrap()
        })?;
    }

    fn buffer_that_a_graph_holds_is_handed_back(stream: Stream) {
        let other = Stream::new(stream.device())?;
        let mut buffer = DeviceBuffer::from_host(&stream, &[1, 2])?;
        let ((), graph) = stream.capture(|| buffer.fill(0))?;
        assert!(matches!(buffer.resize(3), Err(Error::HeldByGraph)));
        let refused = buffer.freeze().unwrap_err();
        assert!(matches!(refused.error(), Error::HeldByGraph));
        let refused = refused.into_inner().move_to(&other).unwrap_err();
        assert!(matches!(refused.error(), Error::HeldByGraph));
        let buffer = refused.into_inner().close().unwrap_err().into_inner();
        drop(graph);
        assert_eq!(buffer.freeze()?.to_vec()?, [1, 2]);
    }

    fn what_cannot_be_captured_is_refused_and_the_capture_goes_on(stream: Stream) {
        let other = Stream::new(stream.device())?;
        let mut buffer = DeviceBuffer::from_host(&stream, &[1u8, 2])?;
        let (host, foreign) = (HostBuffer::zeroed(&stream, 2)?, DeviceBuffer::zeroed(&other, 2)?);
        let ((), earlier) = stream.capture(|| buffer.fill(3))?;
        let ((), graph) = stream.capture(|| {
            let attempts = [
                stream.synchronize(),
                stream.device().synchronize(),
                stream.completion().map(drop),
                buffer.to_vec().map(drop),
                buffer.copy_from_host(&[0, 0]),
                buffer.copy_from(&host),
                buffer.copy_across_from(&foreign),
                other.capture(|| Ok(())).map(drop),
                earlier.launch(),
            ];
            for (place, attempt) in attempts.iter().enumerate() {
                assert!(
                    matches!(attempt, Err(Error::NotCapturable { .. })),
                    "{place}: {attempt:?}"
                );
            }
            let intruder = || stream.enqueue(|_| Ok(()));
            let refused = thread::scope(|scope| scope.spawn(intruder).join().unwrap());
            assert!(matches!(refused, Err(Error::CaptureInProgress { .. })), "{refused:?}");
            buffer.fill(9)
        })?;
        graph.launch()?;
        assert_eq!(buffer.to_vec()?, [9, 9]);
    }

    fn error_or_panic_in_a_capture_leaks_nothing(stream: Stream) {
        let counted = Arc::new(StatisticsAdaptor::new(plain(stream.device())));
        let make = || DeviceBuffer::<u8>::zeroed_in(&stream, 64, counted.clone());
        let failed = stream.capture(|| make().and(Err::<(), _>(Error::resource("on purpose"))));
        assert_eq!(failed.unwrap_err().to_string(), "on purpose");
        let panics = || stream.capture(|| make().map(|_| panic!("on purpose"))).is_ok();
        assert!(catch_unwind(AssertUnwindSafe(panics)).is_err());
        assert_eq!(counted.statistics().blocks.current, 0);
        assert_eq!(make()?.to_vec()?, [0; 64]);
        stream.device().synchronize()?;
    }

    fn buffer_from_a_capture_that_never_replays_shows_nothing_of_its_last_owner(stream: Stream) {
        for pool in pools(stream.device(), 8 * MIB)? {
            let source = DeviceBuffer::from_host_in(&stream, &[1u8; 256], pool.clone())?;
            drop(DeviceBuffer::from_host_in(&stream, &[7u8; 512], pool.clone())?);
            let mut made = Vec::new();
            let failed = stream.capture(|| {
                made.push(DeviceBuffer::zeroed_in(&stream, 256, pool.clone())?);
                made.push(source.try_clone()?);
                stream.synchronize()
            });
            assert!(matches!(failed, Err(Error::NotCapturable { .. })));
            assert_eq!([made[0].to_vec()?, made[1].to_vec()?], [[0; 256]; 2]);
        }
    }

    fn other_threads_and_a_shared_pool_carry_on_during_a_capture(stream: Stream) {
        for pool in pools(stream.device(), 8 * MIB)? {
            let (other, ones) = (Stream::new(stream.device())?, vec![1u8; 5 * MIB]);
            drop(DeviceBuffer::<u8>::zeroed_in(&stream, 6 * MIB, pool.clone())?);
            let (zeros, graph) = stream.capture(|| -> Result<_> {
                let zeros = DeviceBuffer::<u8>::zeroed_in(&stream, 256, pool.clone())?;
                let work = || DeviceBuffer::from_host_in(&other, &ones, pool.clone())?.to_vec();
                assert!(thread::scope(|scope| scope.spawn(work).join().unwrap())? == ones);
                Ok(zeros)
            })?;
            graph.launch()?;
            assert_eq!(zeros.to_vec()?, [0; 256]);
        }
    }
);
