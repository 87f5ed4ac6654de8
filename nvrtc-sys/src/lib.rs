//! NVRTC's C API (`nvrtc.h`), for the major version of the toolkit found.
//!
//! ```
//! use nvrtc_sys::{nvrtcResult, nvrtcVersion};
//!
//! let (mut major, mut minor) = (0, 0);
//! // SAFETY: both numbers are writable.
//! assert_eq!(unsafe { nvrtcVersion(&mut major, &mut minor) }, nvrtcResult::NVRTC_SUCCESS);
//! assert!((major, minor) >= (12, 4));
//! ```

#[allow(missing_docs, nonstandard_style, unsafe_op_in_unsafe_fn, unnecessary_transmutes)]
#[allow(clippy::all, clippy::pedantic, clippy::restriction)]
mod generated {
    include!(env!("IGNIS_BINDINGS"));
}

pub use generated::*;
