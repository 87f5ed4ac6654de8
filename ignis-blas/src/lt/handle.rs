use std::ptr;
use std::sync::Mutex;

use cublaslt_sys::{cublasLtCreate, cublasLtHandle_t};
use ignis_mem::Device;

use crate::Result;
use crate::context::lock;
use crate::error::cublas;

/// A device's cuBLASLt handle, which all threads share.
///
/// It is never destroyed: `cublasLtDestroy` waits for the whole device, which would be a hidden wait
/// in a destructor, and would ruin any other thread's capture.
#[derive(Clone, Copy)]
pub(crate) struct Handle {
    pub(super) raw: cublasLtHandle_t,
    pub(super) device: Device,
}

// SAFETY: a cuBLASLt handle holds no state of a call, and is documented as safe to share.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

impl Handle {
    pub(crate) fn of(device: Device) -> Result<Self> {
        static HANDLES: Mutex<Vec<Handle>> = Mutex::new(Vec::new());
        let mut handles = lock(&HANDLES);
        if let Some(&handle) = handles.iter().find(|handle| handle.device == device) {
            return Ok(handle);
        }
        let mut raw = ptr::null_mut();
        // SAFETY: `raw` outlives the call.
        device.with_current(|| Ok(unsafe { cublas!(cublasLtCreate(&mut raw)) }))??;
        handles.push(Self { raw, device });
        Ok(Self { raw, device })
    }
}
