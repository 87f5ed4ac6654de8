//! A lock for critical sections of some tens of nanoseconds.
//!
//! A mutex that parks costs a system call at each contended unlock, and a fair one drags the pool's
//! records from core to core at each turn. Here unlocking is one store, and a thread that finds
//! another in a burst of calls stays out of its way for a while.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use std::{hint, thread};

/// The length of one look at the lock, about a microsecond.
const SPINS: u32 = 32;
/// This many turns taken during one look are a burst.
const BURST: u64 = 4;
const NAP: Duration = Duration::from_micros(100);
/// After this many naps a thread takes the first chance that it gets, so none starves.
const POLITE_NAPS: u32 = 4;
/// A lock that stays held for this many looks has a holder that is descheduled, or on a slow path.
const LOOKS_A_NAP: u32 = 32;

pub(super) struct SpinLock<T> {
    /// Twice the number of turns so far, plus one while the lock is held.
    turns: AtomicU64,
    value: UnsafeCell<T>,
}

// SAFETY: only the one thread that made `turns` odd can reach the value.
unsafe impl<T: Send> Sync for SpinLock<T> {}

pub(super) struct Guard<'a, T> {
    turns: &'a AtomicU64,
    unlocked: u64,
    value: &'a UnsafeCell<T>,
}

impl<T> SpinLock<T> {
    pub(super) fn new(value: T) -> Self {
        Self { turns: AtomicU64::new(0), value: UnsafeCell::new(value) }
    }

    #[inline]
    pub(super) fn lock(&self) -> Guard<'_, T> {
        let turns = self.try_lock().unwrap_or_else(|| self.wait());
        Guard { turns: &self.turns, unlocked: turns.wrapping_add(2), value: &self.value }
    }

    #[inline]
    fn try_lock(&self) -> Option<u64> {
        let free = self.turns.load(Ordering::Relaxed) & !1;
        self.turns.compare_exchange(free, free + 1, Ordering::Acquire, Ordering::Relaxed).ok()
    }

    #[cold]
    fn wait(&self) -> u64 {
        let (mut naps, mut looks) = (0, 0);
        loop {
            let before = self.turns.load(Ordering::Relaxed);
            (0..SPINS).for_each(|_| hint::spin_loop());
            let taken = self.turns.load(Ordering::Relaxed).wrapping_sub(before) / 2;
            let give_way = taken >= BURST && naps < POLITE_NAPS;
            if !give_way && let Some(turns) = self.try_lock() {
                return turns;
            }
            looks += 1;
            if give_way || looks == LOOKS_A_NAP {
                thread::sleep(NAP);
                (naps, looks) = (naps.saturating_add(1), 0);
            }
        }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: a guard exists only while its thread holds the lock.
        unsafe { &*self.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as in `deref`, and the guard is borrowed exclusively.
        unsafe { &mut *self.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.turns.store(self.unlocked, Ordering::Release);
    }
}

#[cfg(test)]
mod tests {
    use super::SpinLock;

    #[test]
    fn no_increment_is_lost_between_eight_threads() {
        let count = SpinLock::new(0);
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| (0..50_000).for_each(|_| *count.lock() += 1));
            }
        });
        assert_eq!(*count.lock(), 400_000);
    }
}
