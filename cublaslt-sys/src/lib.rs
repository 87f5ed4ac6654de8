//! cuBLASLt's C API (`cublasLt.h`), for the major version of the toolkit found.
//!
//! ```
//! // SAFETY: the call has no demands.
//! let version = unsafe { cublaslt_sys::cublasLtGetVersion() };
//! assert_eq!(version / 10_000, cublas_sys::CUBLAS_VER_MAJOR as usize);
//! ```

#[allow(missing_docs, nonstandard_style, unsafe_op_in_unsafe_fn, unnecessary_transmutes)]
#[allow(clippy::all, clippy::pedantic, clippy::restriction)]
mod generated {
    include!(env!("IGNIS_BINDINGS"));
}

pub use generated::*;
