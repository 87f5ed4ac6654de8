//! Asks the installed driver for its version, without linking it.

use std::ffi::{c_char, c_int, c_void};

use crate::Version;

const RTLD_LAZY: c_int = 1;

unsafe extern "C" {
    fn dlopen(file: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> Option<GetVersion>;
}

type GetVersion = unsafe extern "C" fn(*mut c_int) -> c_int;

/// The newest CUDA version that the driver supports, or `None` with no driver or only a stub.
pub fn driver_version() -> Option<Version> {
    // SAFETY: the name is a C string. The library is never closed, so its symbols stay valid.
    let library = unsafe { dlopen(c"libcuda.so.1".as_ptr(), RTLD_LAZY) };
    if library.is_null() {
        return None;
    }
    // SAFETY: the handle is open, and `GetVersion` is this function's type in `cuda.h`.
    let get_version = unsafe { dlsym(library, c"cuDriverGetVersion".as_ptr()) }?;
    let mut number = 0;
    // SAFETY: `number` is writable, and this call is allowed before `cuInit`.
    let status = unsafe { get_version(&mut number) };
    u32::try_from(number).ok().filter(|&n| status == 0 && n > 0).map(Version::decode)
}
