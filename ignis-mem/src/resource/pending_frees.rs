//! Keeps a driver pool, and the streams that freed into it, until those frees have happened.
//!
//! CUDA documents that either may be destroyed sooner. That leaves the driver to tear them down
//! later, from inside unrelated calls, and nothing here relies on it.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Device, Result, Stream, UseTracker};

#[derive(Default)]
pub(super) struct PendingFrees {
    streams: UseTracker,
    /// A foreign stream is not held, since its owner expects it back when its buffers are gone.
    on_foreign_stream: AtomicBool,
}

impl PendingFrees {
    pub(super) fn note(&self, stream: &Stream) {
        if stream.is_foreign() {
            self.on_foreign_stream.store(true, Ordering::Relaxed);
        } else {
            self.streams.note(stream);
        }
    }

    /// Blocks until every noted free has happened.
    pub(super) fn wait(&mut self, device: Device) -> Result<()> {
        self.streams.synchronize()?;
        if *self.on_foreign_stream.get_mut() { device.synchronize() } else { Ok(()) }
    }
}
