//! The libraries' handles. None is ever destroyed: that waits for the whole device, which would be a
//! hidden wait in a destructor, and would ruin any other thread's capture.

use std::cell::Cell;
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use cublas_sys::{cublasCreate_v2, cublasHandle_t, cublasSetStream_v2, cublasSetWorkspace_v2};
use cublaslt_sys::{cublasLtCreate, cublasLtHandle_t};
use ignis_mem::{Device, Op};

use super::errata::Errata;
use crate::base::error::{Error, Result, cublas};
use crate::base::lock::lock;

/// cuBLASLt on one device: the handle that all threads share, and the faults that apply there.
#[derive(Clone, Copy)]
pub(crate) struct Library {
    pub(super) raw: cublasLtHandle_t,
    pub(super) device: Device,
    pub(crate) errata: Errata,
}

// SAFETY: a cuBLASLt handle holds no state of a call, and is documented as safe to share.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

impl Library {
    pub(crate) fn of(device: Device) -> Result<Self> {
        static ALL: Mutex<Vec<Library>> = Mutex::new(Vec::new());
        let mut all = lock(&ALL);
        if let Some(&library) = all.iter().find(|library| library.device == device) {
            return Ok(library);
        }
        let (mut raw, errata) = (ptr::null_mut(), Errata::new(cublas_version(), device.arch()?));
        // SAFETY: `raw` outlives the call.
        device.with_current(|| Ok(unsafe { cublas!(cublasLtCreate(&mut raw)) }))??;
        all.push(Self { raw, device, errata });
        Ok(Self { raw, device, errata })
    }
}

/// A cuBLAS handle that one [`Blas`](crate::Blas) uses exclusively. It keeps the settings of its
/// previous use, so each use must set its own. Dropping it returns it to a pool.
pub(crate) struct RoutineHandle(Cell<Pooled>);

#[derive(Clone, Copy)]
struct Pooled {
    raw: cublasHandle_t,
    device: Device,
}

// SAFETY: a handle is tied to a device, not to a thread, and has one user at a time.
unsafe impl Send for Pooled {}

static FREE: Mutex<Vec<Pooled>> = Mutex::new(Vec::new());

/// An abandoned handle keeps its device memory, so after a few the error is reported instead.
fn may_abandon() -> bool {
    static LEFT: AtomicU32 = AtomicU32::new(16);
    LEFT.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok()
}

impl Pooled {
    fn new(device: Device) -> Result<Self> {
        let mut raw = ptr::null_mut();
        // SAFETY: `raw` outlives the call.
        device.with_current(|| Ok(unsafe { cublas!(cublasCreate_v2(&mut raw)) }))??;
        Ok(Self { raw, device })
    }
}

impl RoutineHandle {
    pub(crate) fn take(device: Device) -> Result<Self> {
        let mut free = lock(&FREE);
        let found = free.iter().position(|entry| entry.device == device);
        let found = found.map(|index| free.swap_remove(index));
        drop(free);
        Ok(Self(Cell::new(found.map_or_else(|| Pooled::new(device), Ok)?)))
    }

    /// Gives the handle, set to the stream of `op` and to this workspace. One that an earlier call has spoilt
    /// is abandoned for a new one.
    ///
    /// # Safety
    /// The stream is on the handle's device. `op` has admitted the workspace, which has that size and no other
    /// user meanwhile.
    pub(crate) unsafe fn bind(
        &self,
        op: &Op<'_>,
        workspace: *mut u8,
        size: usize,
    ) -> Result<cublasHandle_t> {
        let bind = || {
            let raw = self.0.get().raw;
            // SAFETY: the caller's promise, and the handle has no other user.
            unsafe { cublas!(cublasSetStream_v2(raw, op.raw_stream())) }?;
            // SAFETY: as above.
            unsafe { cublas!(cublasSetWorkspace_v2(raw, workspace.cast(), size)) }.map(|()| raw)
        };
        match bind() {
            Err(Error::Cublas { status: Errata::SPOILT_HANDLE, .. }) if may_abandon() => {
                self.0.set(Pooled::new(self.0.get().device)?);
                bind()
            }
            bound => bound,
        }
    }
}

impl Drop for RoutineHandle {
    fn drop(&mut self) {
        lock(&FREE).push(self.0.get());
    }
}

/// The version of cuBLAS in this process, as `major·10000 + minor·100 + patch`.
#[doc(alias = "cublasLtGetVersion")]
pub fn cublas_version() -> usize {
    // SAFETY: it has no preconditions.
    unsafe { cublaslt_sys::cublasLtGetVersion() }
}
