//! Locking, polling, and running several ranks' blocking steps at once.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use ignis_mem::Device;

use crate::error::Result;

/// No lock here guards anything that a panic could leave half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Asks `poll` until it gives a value or `timeout` has passed. A short wait spins, since a launch ends in
/// microseconds and a sleep would last longer.
pub(crate) fn poll_for<T>(timeout: Duration, poll: impl FnMut() -> Option<T>) -> Option<T> {
    poll_within(|| timeout, poll)
}

/// The same, with a timeout that may change meanwhile.
pub(crate) fn poll_within<T>(
    timeout: impl Fn() -> Duration,
    mut poll: impl FnMut() -> Option<T>,
) -> Option<T> {
    const SPIN: Duration = Duration::from_micros(200);
    const YIELD: Duration = Duration::from_millis(1);
    const LONGEST_SLEEP: Duration = Duration::from_millis(10);
    let began = Instant::now();
    loop {
        let waited = began.elapsed();
        match poll() {
            None if waited >= timeout() => return None,
            None if waited < SPIN => std::hint::spin_loop(),
            None if waited < YIELD => thread::yield_now(),
            None => thread::sleep(LONGEST_SLEEP.min(waited / 8)),
            value => return value,
        }
    }
}

/// Runs `work` on all the items at once, the first on this thread, and gives the results or the first error.
/// Each new thread starts on its item's device, so that it makes no context on another.
pub(crate) fn in_parallel<T: Sync, R: Send>(
    items: &[T],
    device: impl Fn(&T) -> Device + Sync,
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let (first, rest) = match items {
        [] => return Ok(Vec::new()),
        [only] => return Ok(vec![work(only)?]),
        [first, rest @ ..] => (first, rest),
    };
    let on_its_device = |item| {
        device(item).make_current()?;
        work(item)
    };
    thread::scope(|scope| {
        let start = |item| thread::Builder::new().spawn_scoped(scope, move || on_its_device(item));
        let threads: Vec<_> = rest.iter().map(start).collect();
        let results: Vec<_> = std::iter::once(work(first))
            .chain(threads.into_iter().map(|thread| {
                let joined = thread.map_err(ignis_mem::Error::Thread)?.join();
                joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            }))
            .collect();
        results.into_iter().collect()
    })
}
