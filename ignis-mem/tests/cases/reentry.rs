//! User code that ignis calls (callbacks, writers, destructors) and that calls back or panics.

use std::io::{self, Write};
use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use ignis_mem::resource::{AsyncResource, LimitAdaptor, LoggingAdaptor, RetryAdaptor};
use ignis_mem::{DeviceBuffer, Error, Stream, drop_failures};

use super::plain;

/// A log writer that hands each line to a closure.
struct Lines<F>(F);

impl<F: FnMut(&str)> Write for Lines<F> {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        (self.0)(&String::from_utf8_lossy(line));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct PanicsInDrop;

impl Drop for PanicsInDrop {
    fn drop(&mut self) {
        panic!("on purpose");
    }
}

cases!(
    fn log_writer_can_drop_a_buffer_of_its_own_resource(stream: Stream) {
        let (spare, (sender, lines)) = (Arc::new(Mutex::new(None)), channel());
        let in_writer = spare.clone();
        let writer = Lines(move |line: &str| {
            drop(in_writer.lock().unwrap().take());
            sender.send(line.splitn(3, ',').nth(2).unwrap()[..4].to_owned()).unwrap();
        });
        let logged = Arc::new(LoggingAdaptor::new(plain(stream.device()), writer));
        let first = DeviceBuffer::<u8>::zeroed_in(&stream, 1, logged.clone())?;
        *spare.lock().unwrap() = Some(first);
        let (done, finished) = channel();
        let (stream, resource) = (stream.clone(), logged.clone());
        thread::spawn(move || done.send(DeviceBuffer::<u8>::zeroed_in(&stream, 2, resource)));
        let second = finished.recv_timeout(Duration::from_secs(20))??;
        logged.flush()?;
        assert_eq!(lines.try_iter().collect::<Vec<_>>(), ["Acti", "allo", "allo", "free"]);
        drop(second);
    }

    fn log_writer_that_panics_fails_no_request_and_loses_no_block(stream: Stream) {
        for action in ["allocate", "free"] {
            let limited = Arc::new(LimitAdaptor::new(plain(stream.device()), 256));
            let writer = Lines(move |line: &str| assert!(!line.contains(action), "on purpose"));
            let logged = Arc::new(LoggingAdaptor::new(limited.clone(), writer));
            DeviceBuffer::<u8>::zeroed_in(&stream, 1, logged.clone())?.close()?;
            assert_eq!(limited.live(), 0);
            assert!(logged.flush().unwrap_err().to_string().contains("the writer panicked"));
        }
    }

    fn retry_callback_cannot_add_to_a_capture(stream: Stream) {
        let mut buffer = DeviceBuffer::from_host(&stream, &[1u8])?;
        let ((), earlier) = stream.capture(|| buffer.fill(2))?;
        let (held, (sender, attempts)) = (Mutex::new((buffer, earlier)), channel());
        let full = Arc::new(LimitAdaptor::new(plain(stream.device()), 0));
        let retry = Arc::new(RetryAdaptor::new(full, move |_, _| {
            let (buffer, earlier) = &mut *held.lock().unwrap();
            let stream = earlier.stream();
            let nested = stream.capture(|| buffer.fill(3)).map(drop);
            sender.send((nested, earlier.launch(), buffer.to_vec())).unwrap();
            false
        }));
        let refused = |result| matches!(result, Err(Error::NotCapturable { .. }));
        let ask = || Ok::<_, Error>(DeviceBuffer::<u8>::zeroed_in(&stream, 1, retry.clone()));

        assert!(stream.capture(ask)?.0.unwrap_err().is_out_of_memory());
        let (nested, launched, read) = attempts.try_recv()?;
        assert!(refused(nested) && refused(launched) && refused(read.map(drop)));

        assert!(ask()?.unwrap_err().is_out_of_memory());
        let (nested, launched, read) = attempts.try_recv()?;
        assert!(refused(nested));
        assert_eq!((launched?, read?), ((), vec![2]));
    }

    fn owner_that_panics_in_its_destructor_is_counted(stream: Stream) {
        let (device, failures) = (stream.device(), drop_failures());
        // SAFETY: `stream` outlives the wrapper.
        drop(unsafe { Stream::from_raw(device, stream.as_raw(), PanicsInDrop) }?);
        let pool = AsyncResource::new(device)?;
        // SAFETY: `pool` outlives the view.
        drop(unsafe { AsyncResource::from_raw(device, pool.as_raw(), PanicsInDrop) });
        // SAFETY: the buffer is empty.
        drop(unsafe {
            DeviceBuffer::<u8>::from_raw(&stream, std::ptr::null_mut(), 0, PanicsInDrop)
        }?);
        assert_eq!(drop_failures(), failures + 3);
    }
);
