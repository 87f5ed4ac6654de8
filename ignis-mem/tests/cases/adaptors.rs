use std::io;
use std::sync::{Arc, Mutex};

use ignis_mem::resource::{
    LimitAdaptor, LoggingAdaptor, PoolResource, RetryAdaptor, StatisticsAdaptor, TrackingAdaptor,
};
use ignis_mem::{DeviceBuffer, Error, Stream};
use ignis_testkit::check_resource;

use super::{MIB, Resource, plain};

cases!(
    fn stack_of_every_adaptor_conforms(stream: Stream) {
        let device = stream.device();
        let mut stack: Resource = Arc::new(PoolResource::new(device, plain(device))?);
        stack = Arc::new(LimitAdaptor::new(stack, 16 * MIB));
        stack = Arc::new(RetryAdaptor::new(stack, |_, failures| failures < 2));
        stack = Arc::new(LoggingAdaptor::new(stack, io::sink()));
        stack = Arc::new(StatisticsAdaptor::new(Arc::new(TrackingAdaptor::new(stack))));
        assert_eq!(stack.device(), Some(device));
        check_resource(device, stack)?;
    }

    fn statistics_count_overall_and_in_scopes(stream: Stream) {
        let counted = Arc::new(StatisticsAdaptor::new(plain(stream.device())));
        let make = |len| DeviceBuffer::<u8>::zeroed_in(&stream, len, counted.clone());
        drop(make(1000)?);
        let before = make(100)?;
        let ((_kept, inner), outer) = counted.scoped(|| {
            drop(make(30));
            counted.scoped(|| make(7))
        });
        assert_eq!((inner.bytes.current, inner.bytes.peak, inner.blocks.total), (7, 7, 1));
        assert_eq!((outer.bytes.current, outer.bytes.peak, outer.bytes.total), (7, 30, 37));
        assert_eq!(counted.scoped(|| drop(before)).1, Default::default());
        let all = counted.statistics();
        assert_eq!((all.bytes.current, all.bytes.peak, all.bytes.total), (7, 1000, 1137));
        assert_eq!((all.blocks.current, all.blocks.peak, all.blocks.total), (1, 2, 4));
    }

    fn limit_refuses_with_its_figures_and_forgets_failures(stream: Stream) {
        let inner = Arc::new(LimitAdaptor::new(plain(stream.device()), 1024));
        let outer = Arc::new(LimitAdaptor::new(inner, 4096));
        let kept = DeviceBuffer::<u8>::zeroed_in(&stream, 700, outer.clone())?;
        let error = DeviceBuffer::<u8>::zeroed_in(&stream, 257, outer.clone()).unwrap_err();
        let Error::OutOfMemory(report) = error else { panic!("{error}") };
        assert_eq!((report.requested, report.live, report.limit), (257, Some(768), Some(1024)));
        drop(kept);
        assert_eq!((outer.live(), outer.limit()), (0, 4096));
    }

    fn retry_callback_can_free_buffers_of_the_same_pool(stream: Stream) {
        let device = stream.device();
        let pool: Resource =
            Arc::new(PoolResource::builder(device).max_size(2 * MIB).build(plain(device))?);
        let cached = || DeviceBuffer::<u8>::zeroed_in(&stream, MIB, pool.clone());
        let (cache, seen) = (Mutex::new(vec![cached()?, cached()?]), Arc::new(Mutex::new(vec![])));
        let log = seen.clone();
        let retrying = Arc::new(RetryAdaptor::new(pool, move |report, failures| {
            log.lock().unwrap().push((report.requested / MIB, failures));
            cache.lock().unwrap().pop().is_some()
        }));
        let _all = DeviceBuffer::<u8>::zeroed_in(&stream, 2 * MIB, retrying.clone())?;
        assert!(
            DeviceBuffer::<u8>::zeroed_in(&stream, MIB, retrying).unwrap_err().is_out_of_memory()
        );
        assert_eq!(*seen.lock().unwrap(), [(2, 1), (2, 2), (1, 1)]);
    }

    fn leak_report_lists_what_is_live(stream: Stream) {
        let tracked = Arc::new(TrackingAdaptor::with_backtraces(plain(stream.device())));
        drop(DeviceBuffer::<u8>::zeroed_in(&stream, 1, tracked.clone())?);
        let leak = DeviceBuffer::<u8>::zeroed_in(&stream, 1536, tracked.clone())?;
        let report = tracked.report();
        let expected = format!(
            "1.50 KiB live in 1 block\n1.50 KiB at {:p}, on {}\n",
            leak.as_raw(),
            stream.id()
        );
        assert!(report.to_string().starts_with(&expected), "{report}");
        assert!(report.blocks[0].backtrace.is_some());
        drop(leak);
        assert!(tracked.report().blocks.is_empty());
    }

    fn log_is_in_rmms_format(stream: Stream) {
        let file = tempfile::NamedTempFile::new()?;
        let logged = Arc::new(LoggingAdaptor::to_file(plain(stream.device()), file.path())?);
        let address = DeviceBuffer::<u8>::zeroed_in(&stream, 1000, logged.clone())?.as_raw();
        assert!(DeviceBuffer::<u8>::zeroed_in(&stream, 1 << 50, logged.clone()).is_err());
        logged.flush()?;
        let (text, id) = (std::fs::read_to_string(file.path())?, stream.id().get());
        let rows: Vec<Vec<_>> = text.lines().map(|line| line.splitn(3, ',').collect()).collect();
        assert_eq!(rows[0], ["Thread", "Time", "Action,Pointer,Size,Stream"]);
        assert_eq!(rows[1][1].replace(char::is_numeric, "0"), "00:00:00.000000");
        let expected = [
            format!("allocate,{address:p},1000,{id:#x}"),
            format!("free,{address:p},1000,{id:#x}"),
            format!("allocate failure,(nil),1125899906842624,{id:#x}"),
        ];
        assert_eq!(rows[1..].iter().map(|row| row[2]).collect::<Vec<_>>(), expected);
    }

    fn log_that_cannot_be_written_fails_no_request(stream: Stream) {
        let logged =
            Arc::new(LoggingAdaptor::new(plain(stream.device()), io::Cursor::new([0; 50])));
        assert_eq!(DeviceBuffer::from_host_in(&stream, &[1], logged.clone())?.to_vec()?, [1]);
        assert!(logged.flush().unwrap_err().to_string().contains("allocation log"));
    }
);
