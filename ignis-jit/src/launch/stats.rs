//! What a kernel's launches have cost.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// A kernel's launches so far. A launch recorded into a graph counts once, and replays do not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LaunchStats {
    /// How many launches were queued.
    pub launches: u64,
    /// The time that the CPU spent queueing them, which says nothing of how long they ran.
    pub total_host_time: Duration,
    /// How many of them were made by [`Kernel::launch_timed`](crate::Kernel::launch_timed).
    pub gpu_timed_launches: u64,
    /// The time that those ran on the GPU.
    pub total_gpu_time: Duration,
}

impl LaunchStats {
    /// The time that the CPU spent queueing a launch, if there was one.
    pub fn mean_host_time(&self) -> Option<Duration> {
        mean(self.total_host_time, self.launches)
    }

    /// The time that a timed launch ran on the GPU, if there was one.
    pub fn mean_gpu_time(&self) -> Option<Duration> {
        mean(self.total_gpu_time, self.gpu_timed_launches)
    }
}

fn mean(total: Duration, count: u64) -> Option<Duration> {
    nanoseconds(total).checked_div(count).map(Duration::from_nanos)
}

#[inline]
fn nanoseconds(time: Duration) -> u64 {
    u64::try_from(time.as_nanos()).unwrap_or(u64::MAX)
}

/// A count and a sum of times.
#[derive(Default)]
pub(crate) struct Tally {
    count: AtomicU64,
    nanoseconds: AtomicU64,
}

impl Tally {
    #[inline]
    pub(super) fn add(&self, time: Duration) {
        self.count.fetch_add(1, Relaxed);
        self.nanoseconds.fetch_add(nanoseconds(time), Relaxed);
    }

    pub(super) fn read(&self) -> (u64, Duration) {
        (self.count.load(Relaxed), Duration::from_nanos(self.nanoseconds.load(Relaxed)))
    }
}
