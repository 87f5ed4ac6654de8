use std::pin::pin;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use ignis_mem::{Device, DeviceBuffer, Error, Event, Priority, Stream, sys};
use ignis_testkit::Stall;

/// Calls CUDA, which CUDA's callback thread may not, and reports the thread that it ran on.
struct Reporter(Stream, Mutex<Sender<(Option<String>, bool)>>);

impl Wake for Reporter {
    fn wake(self: Arc<Self>) {
        let report = (std::thread::current().name().map(String::from), self.0.is_idle().is_ok());
        self.1.lock().expect("no panic").send(report).expect("the test is waiting");
    }
}

cases!(
    fn device_reports_what_it_is(stream: Stream) {
        let device = stream.device();
        let (properties, memory) = (device.properties()?, device.memory()?);
        assert!(!device.name()?.is_empty() && device.arch()?.major() >= 5, "{properties:?}");
        assert!(properties.sm_count > 0 && properties.memory_bandwidth > 0.0, "{properties:?}");
        assert_eq!((properties.warp_size, properties.max_threads_per_block), (32, 1024));
        assert!(0 < memory.free && memory.free <= memory.total, "{memory:?}");
        assert_eq!(Device::current()?, device);
        assert!(matches!(Device::new(99), Err(Error::InvalidDevice { ordinal: 99, .. })));
    }

    fn priorities_are_kept_and_checked(stream: Stream) {
        let device = stream.device();
        let urgent = Stream::with_priority(device, Priority::Highest)?;
        assert_eq!(urgent.priority()?, *device.stream_priorities()?.start());
        assert!(urgent.priority()? < stream.priority()?);
        assert!(Stream::with_priority(device, Priority::Level(99)).is_err());
    }

    fn default_stream_is_one_stream_and_works(stream: Stream) {
        let default = Stream::default_for(stream.device());
        assert_eq!(default, Stream::default_for(stream.device()));
        assert_eq!(DeviceBuffer::from_host(&default, &[1])?.move_to(&stream)?.to_vec()?, [1]);
        stream.device().synchronize()?;
    }

    fn foreign_stream_keeps_its_owner_and_the_per_thread_one_is_refused(stream: Stream) {
        let (device, owner) = (stream.device(), Arc::new(stream));
        // SAFETY: the owner keeps the handle alive.
        let foreign = unsafe { Stream::from_raw(device, owner.as_raw(), owner.clone()) }?;
        let buffer = DeviceBuffer::from_host(&foreign, &[2])?;
        drop(foreign);
        assert_eq!((buffer.to_vec()?, Arc::strong_count(&owner)), (vec![2], 2));
        drop(buffer);
        assert_eq!(Arc::strong_count(&owner), 1);
        // SAFETY: the handle is always valid.
        assert!(unsafe { Stream::from_raw(device, sys::cudaStreamPerThread, ()) }.is_err());
    }

    fn streams_and_events_can_be_polled_and_waited_for(stream: Stream) {
        let follower = Stream::new(stream.device())?;
        let stall = Stall::new(&stream)?;
        let event = stream.record()?;
        follower.wait(&event)?;
        let after = follower.record()?;
        assert!(!stream.is_idle()? && !event.is_complete()? && !after.is_complete()?);
        stall.release();
        after.synchronize()?;
        assert!(event.is_complete()?);
        event.close()?;
    }

    fn time_covers_the_work(stream: Stream) {
        let elapsed = stream.time(|| {
            let _stall = Stall::new(&stream)?;
            std::thread::sleep(Duration::from_millis(50));
            Ok::<_, Error>(())
        })?;
        assert!(elapsed >= Duration::from_millis(5), "{elapsed:?}");
        let untimed = Event::new(stream.device())?;
        assert!(matches!(untimed.elapsed_since(&untimed), Err(Error::InvalidArgument(_))));
    }

    fn completion_wakes_its_task_off_the_callback_thread(stream: Stream) {
        let (sender, woken) = channel();
        let waker = Waker::from(Arc::new(Reporter(Stream::new(stream.device())?, sender.into())));
        let mut context = Context::from_waker(&waker);
        let stall = Stall::new(&stream)?;
        let mut completion = pin!(stream.completion()?);
        assert!(completion.as_mut().poll(&mut context).is_pending());
        drop(stream.completion()?);
        stall.release();
        assert_eq!(
            woken.recv_timeout(Duration::from_secs(20))?,
            (Some("ignis-waker".into()), true)
        );
        assert!(matches!(completion.poll(&mut context), Poll::Ready(Ok(()))));
        stream.synchronize()?;
    }
);
