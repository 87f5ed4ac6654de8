//! Failures inside `Drop`, which has nobody to return them to.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};

use super::Result;

static FAILURES: AtomicU64 = AtomicU64::new(0);

/// How many releases have failed inside a `Drop` in this process.
///
/// Dropping never panics and never leaves an error for a later call: what cannot be released safely
/// is leaked, and counted here. Use a type's `close` to see the error itself.
pub fn drop_failures() -> u64 {
    FAILURES.load(Ordering::Relaxed)
}

/// Adds one to [`drop_failures`], for the destructors of crates that build on this one.
pub fn count_drop_failure() {
    FAILURES.fetch_add(1, Ordering::Relaxed);
}

/// Drops a user's value inside a destructor, and counts a panic.
pub(crate) fn drop_quietly<T>(value: T) {
    quietly(|| {
        drop(value);
        Ok(())
    });
}

/// Runs a destructor's work, which may call a user's resource, and counts an error or a panic.
#[inline]
pub(crate) fn quietly(release: impl FnOnce() -> Result<()>) {
    if !matches!(catch_unwind(AssertUnwindSafe(|| release().is_ok())), Ok(true)) {
        count_drop_failure();
    }
}
