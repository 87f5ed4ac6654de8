//! The CUDA driver's C API (`cuda.h`), for the major version of the toolkit found.
//!
//! Building needs no driver, but a program that calls any of these functions needs
//! `libcuda.so.1` to start.
//!
//! ```
//! use cuda_driver_sys::{CUresult, cuDriverGetVersion};
//!
//! let mut version = 0;
//! // SAFETY: `version` is writable.
//! match unsafe { cuDriverGetVersion(&mut version) } {
//!     CUresult::CUDA_SUCCESS => assert!(version > 0),
//!     status => assert_eq!(status, CUresult::CUDA_ERROR_STUB_LIBRARY),
//! }
//! ```

use std::ffi::c_void;
use std::ptr::without_provenance_mut;

#[allow(missing_docs, nonstandard_style, unsafe_op_in_unsafe_fn, unnecessary_transmutes)]
#[allow(clippy::all, clippy::pedantic, clippy::restriction)]
mod generated {
    include!(env!("IGNIS_BINDINGS"));
}

pub use generated::*;

/// The default stream that synchronises with all blocking streams.
pub const CU_STREAM_LEGACY: CUstream = without_provenance_mut(1);
/// The calling thread's default stream.
pub const CU_STREAM_PER_THREAD: CUstream = without_provenance_mut(2);
/// The device number that stands for the CPU.
pub const CU_DEVICE_CPU: CUdevice = -1;
/// The device number that stands for no device.
pub const CU_DEVICE_INVALID: CUdevice = -2;
/// Ends the `extra` list of [`cuLaunchKernel`].
pub const CU_LAUNCH_PARAM_END: *mut c_void = without_provenance_mut(0);
/// In the `extra` list, comes before the address of the packed arguments.
pub const CU_LAUNCH_PARAM_BUFFER_POINTER: *mut c_void = without_provenance_mut(1);
/// In the `extra` list, comes before the address of the packed arguments' size.
pub const CU_LAUNCH_PARAM_BUFFER_SIZE: *mut c_void = without_provenance_mut(2);
