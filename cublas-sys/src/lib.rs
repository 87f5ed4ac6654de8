//! cuBLAS's C API (`cublas_v2.h` and `cublasXt.h`), for the major version of the toolkit found.
//!
//! ```
//! use cublas_sys::{CUBLAS_VER_MAJOR, cublasGetProperty, cublasStatus_t, libraryPropertyType};
//!
//! let mut major = 0;
//! // SAFETY: `major` is writable.
//! let status = unsafe { cublasGetProperty(libraryPropertyType::MAJOR_VERSION, &mut major) };
//! assert_eq!(status, cublasStatus_t::CUBLAS_STATUS_SUCCESS);
//! assert_eq!(major as u32, CUBLAS_VER_MAJOR);
//! ```

#[allow(missing_docs, nonstandard_style, unsafe_op_in_unsafe_fn, unnecessary_transmutes)]
#[allow(clippy::all, clippy::pedantic, clippy::restriction)]
mod generated {
    include!(env!("IGNIS_BINDINGS"));
}

pub use generated::*;
