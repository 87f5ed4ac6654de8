//! nvJitLink's C API, made safe.

use std::ffi::{CString, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::PathBuf;
use std::ptr;
use std::sync::mpsc::{SendError, Sender, channel};
use std::sync::{LazyLock, Mutex, MutexGuard};

use nvjitlink_sys::{self as sys, nvJitLinkHandle as Handle, nvJitLinkResult as Code};

use super::input::Input;
use crate::compile::{large_thread, toolkit};
use crate::lock;

/// On failure, nvJitLink's result code. The log has the details.
type Outcome = Result<(), Code>;

fn check(code: Code) -> Outcome {
    if code == Code::NVJITLINK_SUCCESS { Ok(()) } else { Err(code) }
}

/// The file that nvJitLink was loaded from.
pub(super) fn library() -> Option<PathBuf> {
    toolkit::file_of(c"nvJitLinkVersion", sys::nvJitLinkVersion as _)
}

/// The major and minor version.
pub(super) fn version() -> (u32, u32) {
    let (mut major, mut minor) = (0, 0);
    // SAFETY: both outlive the call.
    unsafe { sys::nvJitLinkVersion(&mut major, &mut minor) };
    (major, minor)
}

/// Runs `work` on the one thread that makes every link.
///
/// When nvJitLink refuses a cubin it never releases a recursive lock, so a link on any other thread
/// would hang.
pub(super) fn on_linker_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    type Work = Box<dyn FnOnce() + Send>;
    static QUEUE: LazyLock<Sender<Work>> = LazyLock::new(|| {
        let (queue, waiting) = channel::<Work>();
        drop(large_thread("ignis-linker").spawn(|| waiting.into_iter().for_each(|work| work())));
        queue
    });
    let (reply, outcome) = channel();
    let work: Work = Box::new(move || drop(reply.send(catch_unwind(AssertUnwindSafe(work)))));
    // The send fails if the thread could not be spawned. Run the work here then.
    if let Err(SendError(work)) = QUEUE.send(work) {
        work();
    }
    outcome.recv().expect("the work replies").unwrap_or_else(|panic| resume_unwind(panic))
}

/// One link. After a step has failed only its results may be read: a further step can crash the library.
pub(super) struct Session {
    /// Null if it could not be created.
    handle: Handle,
    /// Before 12.8, destroying a handle crashes if it refused an option after `-lto`.
    may_destroy: bool,
    /// The inputs' names, which the library reads again for its later messages.
    names: Vec<CString>,
    /// Serialises links: nvJitLink's documentation does not say that they may run concurrently.
    _turn: MutexGuard<'static, ()>,
}

impl Session {
    /// Returns the session even on failure, so that its log can be read.
    pub(super) fn new(options: &[CString]) -> (Self, Outcome) {
        static TURN: Mutex<()> = Mutex::new(());
        let mut session = Self {
            handle: ptr::null_mut(),
            may_destroy: true,
            names: Vec::new(),
            _turn: lock(&TURN),
        };
        let mut pointers: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let count = u32::try_from(pointers.len()).unwrap_or(u32::MAX);
        // SAFETY: there are `count` C strings, which outlive the call.
        let code =
            unsafe { sys::nvJitLinkCreate(&mut session.handle, count, pointers.as_mut_ptr()) };
        session.may_destroy = check(code).is_ok() || version() >= (12, 8);
        (session, check(code))
    }

    /// # Safety
    /// No step has failed, and the input comes from a compiler and outlives the session.
    pub(super) unsafe fn add(&mut self, input: &Input<'_>) -> Outcome {
        self.names.push(CString::new(input.name.replace('\0', "")).unwrap_or_default());
        let name = &self.names[self.names.len() - 1];
        let (bytes, len) = (input.bytes.as_ptr().cast::<c_void>(), input.bytes.len());
        // SAFETY: the caller's promise, and the name's bytes stay in place until the handle is destroyed.
        check(unsafe { sys::nvJitLinkAddData(self.handle, input.kind, bytes, len, name.as_ptr()) })
    }

    /// # Safety
    /// No step has failed.
    pub(super) unsafe fn complete(&mut self) -> Outcome {
        // SAFETY: the caller's promise.
        check(unsafe { sys::nvJitLinkComplete(self.handle) })
    }

    /// The linked cubin. A link that failed for an unresolved symbol has one too.
    pub(super) fn cubin(&self) -> Vec<u8> {
        self.output(sys::nvJitLinkGetLinkedCubinSize, sys::nvJitLinkGetLinkedCubin)
    }

    /// The error log, followed by the info log.
    pub(super) fn log(&self) -> String {
        let errors = self.output(sys::nvJitLinkGetErrorLogSize, sys::nvJitLinkGetErrorLog);
        let rest = self.output(sys::nvJitLinkGetInfoLogSize, sys::nvJitLinkGetInfoLog);
        let log = String::from_utf8_lossy(&[errors, rest].concat()).replace('\0', "");
        // CUDA 13.5 logs this line for every link with LTO.
        let lines = log.lines().filter(|line| !line.contains("LTOIR Container created"));
        lines.collect::<Vec<_>>().join("\n").trim().to_owned()
    }

    /// Reads one of the session's outputs, which is empty if there is none.
    fn output<T>(
        &self,
        measure: unsafe extern "C" fn(Handle, *mut usize) -> Code,
        copy: unsafe extern "C" fn(Handle, *mut T) -> Code,
    ) -> Vec<u8> {
        if self.handle.is_null() {
            return Vec::new();
        }
        let mut size = 0;
        // SAFETY: the handle is alive, and `size` outlives the call.
        if check(unsafe { measure(self.handle, &mut size) }).is_err() || size == 0 {
            return Vec::new();
        }
        // Not every version counts the NUL in a log's size.
        let mut bytes = vec![0u8; size + 1];
        // SAFETY: there is room for what was measured.
        let copied = check(unsafe { copy(self.handle, bytes.as_mut_ptr().cast()) });
        bytes.truncate(if copied.is_ok() { size } else { 0 });
        bytes
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.handle.is_null() || !self.may_destroy {
            return;
        }
        // SAFETY: this is the handle's last use.
        if check(unsafe { sys::nvJitLinkDestroy(&mut self.handle) }).is_err() {
            ignis_mem::count_drop_failure();
        }
    }
}
