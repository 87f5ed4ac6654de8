//! The one way that work reaches a stream.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, MutexGuard};

use super::thread::{CAPTURING, IN_GATE, in_resource_call, refuse_inside_gate, scoped};
use super::{Op, Stream};
use crate::error::drop_quietly;
use crate::lock::lock;
use crate::{Error, Result};

/// Something that a graph keeps alive.
pub(crate) struct Kept(pub(super) Option<Arc<dyn Any + Send + Sync>>);

impl Drop for Kept {
    fn drop(&mut self) {
        drop_quietly(self.0.take());
    }
}

/// A capture in progress.
pub(crate) struct Recording {
    /// The stream that really captures.
    pub(crate) private: Stream,
    /// What the recorded work uses, by address, so that each is held once.
    pub(crate) kept: HashMap<usize, Kept>,
}

impl Stream {
    /// Queues work on the stream. Every copy, launch and library call goes through here, and it is
    /// how to call a CUDA library that ignis does not wrap.
    ///
    /// While `work` runs, the stream's device is current and other threads are kept off the stream.
    /// [`Op::read`] and [`Op::write`] check each operand and give its pointer; pass those and
    /// [`Op::raw_stream`] to CUDA. An operation of several launches is one `enqueue`.
    ///
    /// ```no_run
    /// # use ignis_mem::*;
    /// # let stream = Stream::new(Device::new(0)?)?;
    /// let mut bytes = DeviceBuffer::<u8>::zeroed(&stream, 64)?;
    /// stream.enqueue(|op| {
    ///     let pointer = op.write(&mut bytes)?;
    ///     // SAFETY: the buffer holds 64 bytes.
    ///     let code = unsafe { sys::cudaMemsetAsync(pointer.cast(), 7, 64, op.raw_stream()) };
    ///     check("cudaMemsetAsync", code)
    /// })?;
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// Operands stay borrowed until the call returns, so none can be freed before its use is queued:
    ///
    /// ```compile_fail,E0505
    /// # use ignis_mem::*;
    /// # let stream = Stream::new(Device::new(0)?)?;
    /// let bytes = DeviceBuffer::<u8>::zeroed(&stream, 64)?;
    /// stream.enqueue(|op| {
    ///     let pointer = op.read(&bytes)?;
    ///     drop(bytes);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Whatever `work` returns; [`Error::NestedEnqueue`] inside another `enqueue`;
    /// [`Error::CaptureInProgress`] while another thread captures this stream.
    #[inline]
    pub fn enqueue<'env, R>(
        &'env self,
        work: impl FnOnce(&mut Op<'env>) -> Result<R>,
    ) -> Result<R> {
        self.try_enqueue(work)
    }

    /// [`Stream::enqueue`] for work with an error type of its own.
    ///
    /// # Errors
    /// As [`Stream::enqueue`].
    #[inline]
    pub fn try_enqueue<'env, R, E: From<Error>>(
        &'env self,
        work: impl FnOnce(&mut Op<'env>) -> Result<R, E>,
    ) -> Result<R, E> {
        let gate = self.lock_gate()?;
        if gate.is_some() {
            if CAPTURING.get() != Some(self.id()) {
                return Err(Error::CaptureInProgress { stream: self.id() }.into());
            }
            // It would run at every replay, on memory that the graph does not hold.
            if in_resource_call() {
                return Err(Error::NotCapturable { what: "an enqueue by a memory resource" }.into());
            }
        }
        let _inside = scoped(&IN_GATE, true);
        let _device = self.device().enter()?;
        work(&mut Op::new(self, gate))
    }

    /// [`Stream::enqueue`], with other threads kept off `other`, a different stream, as well.
    /// Nothing else holds two gates, and this takes them in the order of their identities.
    pub(crate) fn enqueue_holding<'env, R>(
        &'env self,
        other: Option<&Stream>,
        work: impl FnOnce(&mut Op<'env>) -> Result<R>,
    ) -> Result<R> {
        let _lower =
            other.filter(|other| other.id() < self.id()).map(Self::lock_gate).transpose()?;
        self.enqueue(|op| {
            let _higher = other.filter(|other| other.id() > self.id()).map(|s| lock(&s.0.gate));
            work(op)
        })
    }

    #[inline]
    pub(crate) fn lock_gate(&self) -> Result<MutexGuard<'_, Option<Recording>>> {
        refuse_inside_gate()?;
        Ok(lock(&self.0.gate))
    }

    /// Ends the recording that this thread began. Any `enqueue` inside it has returned by then.
    pub(crate) fn take_recording(&self) -> Option<Recording> {
        lock(&self.0.gate).take()
    }
}
