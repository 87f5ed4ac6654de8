use std::ptr;
use std::sync::Mutex;

use cublas_sys::{cublasCreate_v2, cublasHandle_t};
use ignis_mem::Device;

use crate::Result;
use crate::context::lock;
use crate::error::cublas;

/// A cuBLAS handle that one [`Blas`](crate::Blas) has to itself. Its settings are those of its last
/// use, so each use makes its own.
///
/// It is handed on, never destroyed: `cublasDestroy` waits for the whole device, which would be a
/// hidden wait in a destructor, and would ruin any other thread's capture.
pub(crate) struct Handle(Entry);

#[derive(Clone, Copy)]
struct Entry {
    raw: cublasHandle_t,
    device: Device,
}

// SAFETY: a handle is tied to a device, not to a thread, and has one user at a time.
unsafe impl Send for Entry {}

static FREE: Mutex<Vec<Entry>> = Mutex::new(Vec::new());

impl Handle {
    pub(super) fn take(device: Device) -> Result<Self> {
        let mut free = lock(&FREE);
        if let Some(index) = free.iter().position(|entry| entry.device == device) {
            return Ok(Self(free.swap_remove(index)));
        }
        drop(free);
        let mut raw = ptr::null_mut();
        // SAFETY: `raw` outlives the call.
        device.with_current(|| Ok(unsafe { cublas!(cublasCreate_v2(&mut raw)) }))??;
        Ok(Self(Entry { raw, device }))
    }

    pub(super) fn raw(&self) -> cublasHandle_t {
        self.0.raw
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        lock(&FREE).push(self.0);
    }
}
