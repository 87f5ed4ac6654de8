//! Capturing work once and replaying it cheaply.

use std::collections::HashMap;
use std::{fmt, mem, ptr};

use cudart_sys as sys;

use crate::error::{cuda, quietly};
use crate::stream::{CAPTURING, Kept, Recording, scoped};
use crate::{Device, Error, Priority, Result, Stream};

/// Recorded work that replays with one launch. See [`Stream::capture`].
///
/// It holds every buffer, module and piece of scratch that the work uses, so those can be dropped
/// first. While it holds a `DeviceBuffer`, that cannot be frozen, moved, resized or closed.
pub struct Graph {
    /// Null once destroyed.
    executable: sys::cudaGraphExec_t,
    stream: Stream,
    kept: Vec<Kept>,
}

// SAFETY: an executable graph may be used from any thread, one at a time.
unsafe impl Send for Graph {}

impl Stream {
    /// Records the work that `work` queues on this stream, without running it, and returns the
    /// closure's value and the graph.
    ///
    /// Launches, library calls, fills and device copies are recorded with the arguments that they
    /// have now. Allocating, dropping and compiling happen at once, so a buffer that recorded work
    /// fills holds zeros before the first replay, if it was made here. Waiting for the stream, copies from
    /// or to the host, and other threads' work on this stream are refused. Other streams carry on.
    ///
    /// ```no_run
    /// # use ignis_mem::*;
    /// # let stream = Stream::new(Device::new(0)?)?;
    /// let mut input = DeviceBuffer::from_host(&stream, &[1, 2, 3])?;
    /// let (output, graph) = stream.capture(|| input.try_clone())?;
    /// input.copy_from_host(&[4, 5, 6])?;
    /// graph.launch()?;
    /// assert_eq!(output.to_vec()?, [4, 5, 6]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Whatever `work` returns; [`Error::NotCapturable`] inside another capture;
    /// [`Error::CaptureInProgress`]. After an error or a panic the stream is as it was.
    #[doc(alias = "cudaStreamBeginCapture")]
    pub fn capture<R, E: From<Error>>(
        &self,
        work: impl FnOnce() -> Result<R, E>,
    ) -> Result<(R, Graph), E> {
        if CAPTURING.get().is_some() {
            return Err(Error::NotCapturable { what: "starting another capture" }.into());
        }
        let _counted = self.device().state().captures.begin();
        let capture = Capture::begin(self)?;
        let value = {
            let _capturing = scoped(&CAPTURING, Some(self.id()));
            work()?
        };
        Ok((value, capture.finish()?))
    }
}

/// Ends the capture however the closure exits.
struct Capture<'a> {
    stream: &'a Stream,
    ended: bool,
}

impl<'a> Capture<'a> {
    fn begin(stream: &'a Stream) -> Result<Self> {
        // Kernel nodes take their priority from the stream that captured them.
        let private = Stream::with_priority(stream.device(), Priority::Level(stream.priority()?))?;
        let mut gate = stream.lock_gate()?;
        if gate.is_some() {
            return Err(Error::CaptureInProgress { stream: stream.id() });
        }
        // In relaxed mode, allocation and module loading stay legal on every thread.
        let mode = sys::cudaStreamCaptureMode::cudaStreamCaptureModeRelaxed;
        // SAFETY: the handle is alive, and nobody else has it.
        let begin = || unsafe { cuda!(cudaStreamBeginCapture(private.as_raw(), mode)) };
        stream.device().with_current(begin)?;
        *gate = Some(Recording { private, kept: HashMap::new() });
        Ok(Self { stream, ended: false })
    }

    /// Gives the recorded nodes and what they use.
    fn end(&mut self) -> Result<(Nodes, Vec<Kept>)> {
        self.ended = true;
        let Some(Recording { private, kept }) = self.stream.take_recording() else {
            unreachable!("only the capture that began a recording takes it");
        };
        let end = || {
            let mut raw = ptr::null_mut();
            // SAFETY: the handle is alive, and `raw` outlives the call.
            unsafe { cuda!(cudaStreamEndCapture(private.as_raw(), &mut raw)) }?;
            Ok(Nodes(raw, private.device()))
        };
        let end = || private.device().with_current(end);
        // A stream left capturing would fail every later wait for the device, so try once more.
        Ok((end().inspect_err(|_| drop(end()))?, kept.into_values().collect()))
    }

    fn finish(mut self) -> Result<Graph> {
        let (nodes, kept) = self.end()?;
        let mut executable = ptr::null_mut();
        self.stream.device().with_current(|| {
            // SAFETY: `nodes` is alive, and `executable` outlives the call.
            unsafe { cuda!(cudaGraphInstantiateWithFlags(&mut executable, nodes.0, 0)) }
        })?;
        Ok(Graph { executable, stream: self.stream.clone(), kept })
    }
}

impl Drop for Capture<'_> {
    fn drop(&mut self) {
        if !self.ended {
            quietly(|| self.end().map(drop));
        }
    }
}

/// A graph as captured, before it is made executable.
struct Nodes(sys::cudaGraph_t, Device);

impl Drop for Nodes {
    fn drop(&mut self) {
        // SAFETY: this is the handle's last use; an executable graph does not depend on it.
        quietly(|| self.1.with_current(|| unsafe { cuda!(cudaGraphDestroy(self.0)) }));
    }
}

impl Graph {
    /// Queues one replay on the stream that the graph was captured from.
    ///
    /// # Errors
    /// As [`Stream::enqueue`], and [`Error::NotCapturable`] inside that stream's capture.
    #[doc(alias = "cudaGraphLaunch")]
    pub fn launch(&self) -> Result<()> {
        self.stream.enqueue(|op| {
            op.refuse_capture("launching a graph")?;
            // SAFETY: `kept` holds all that the nodes use, and all of it is still this stream's or frozen.
            unsafe { cuda!(cudaGraphLaunch(self.executable, op.raw_stream())) }
        })
    }

    /// The stream that it replays on.
    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    /// Destroys the graph as `drop` does, but reports a failure of that.
    ///
    /// # Errors
    /// If CUDA cannot destroy it.
    #[doc(alias = "cudaGraphExecDestroy")]
    pub fn close(mut self) -> Result<()> {
        self.destroy()
    }

    fn destroy(&mut self) -> Result<()> {
        let executable = mem::replace(&mut self.executable, ptr::null_mut());
        if executable.is_null() {
            return Ok(());
        }
        // SAFETY: this is the handle's last use; CUDA lets queued replays finish, and what `kept`
        // holds is released in stream order, after them.
        self.stream.device().with_current(|| unsafe { cuda!(cudaGraphExecDestroy(executable)) })
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        quietly(|| self.destroy());
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph")
            .field("stream", &self.stream)
            .field("holds", &self.kept.len())
            .finish()
    }
}
