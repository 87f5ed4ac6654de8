//! The CUDA runtime's C API (`cuda_runtime_api.h`), for the major version of the toolkit found.
//!
//! The types that the libraries share, such as streams and data types, are defined here and
//! re-exported by the other `-sys` crates.
//!
//! ```
//! use cudart_sys::{CUDART_VERSION, cudaError, cudaRuntimeGetVersion};
//!
//! let mut version = 0;
//! // SAFETY: `version` is writable.
//! assert_eq!(unsafe { cudaRuntimeGetVersion(&mut version) }, cudaError::cudaSuccess);
//! assert_eq!(version as u32 / 1000, CUDART_VERSION / 1000);
//! ```

#![allow(non_upper_case_globals)]

#[allow(missing_docs, nonstandard_style, unsafe_op_in_unsafe_fn, unnecessary_transmutes)]
#[allow(clippy::all, clippy::pedantic, clippy::restriction)]
mod generated {
    include!(env!("IGNIS_BINDINGS"));
}

pub use generated::*;

/// The default stream that synchronises with all blocking streams.
pub const cudaStreamLegacy: cudaStream_t = std::ptr::without_provenance_mut(1);
/// The calling thread's default stream.
pub const cudaStreamPerThread: cudaStream_t = std::ptr::without_provenance_mut(2);
/// The device number that stands for the CPU.
pub const cudaCpuDeviceId: std::ffi::c_int = -1;
/// The device number that stands for no device.
pub const cudaInvalidDeviceId: std::ffi::c_int = -2;
