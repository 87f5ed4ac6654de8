//! Calls cuRAND, which ignis does not wrap, through `Stream::enqueue`.
//!
//! It is loaded at run time only so that this example builds where cuRAND is not installed.

use std::error::Error;
use std::ffi::{c_int, c_void};

use ignis::prelude::*;
use ignis::sys::runtime::cudaStream_t;

type Generator = *mut c_void;
const CURAND_RNG_PSEUDO_PHILOX4_32_10: c_int = 161;

fn check(call: &str, status: c_int) -> Result<(), Box<dyn Error>> {
    if status == 0 { Ok(()) } else { Err(format!("{call} failed with status {status}").into()) }
}

fn main() -> Result<(), Box<dyn Error>> {
    let stream = Stream::new(Device::new(0)?)?;
    // SAFETY: cuRAND's initialisers are harmless.
    let curand = unsafe { libloading::Library::new("libcurand.so.10") }?;
    // SAFETY: these are the functions' types in curand.h.
    let (create, set_stream, uniform, destroy) = unsafe {
        (
            curand.get::<unsafe extern "C" fn(*mut Generator, c_int) -> c_int>(
                "curandCreateGenerator",
            )?,
            curand
                .get::<unsafe extern "C" fn(Generator, cudaStream_t) -> c_int>("curandSetStream")?,
            curand.get::<unsafe extern "C" fn(Generator, *mut f32, usize) -> c_int>(
                "curandGenerateUniform",
            )?,
            curand.get::<unsafe extern "C" fn(Generator) -> c_int>("curandDestroyGenerator")?,
        )
    };

    let len = 1 << 20;
    let mut samples = DeviceBuffer::<f32>::zeroed(&stream, len)?;
    let mut generator = std::ptr::null_mut();
    // The gate makes the stream's device current, and checks that the buffer is this stream's.
    stream.try_enqueue(|op| {
        op.refuse_capture("making a cuRAND generator")?;
        let samples = op.write(&mut samples)?;
        // SAFETY: `generator` outlives the call.
        check("curandCreateGenerator", unsafe {
            create(&mut generator, CURAND_RNG_PSEUDO_PHILOX4_32_10)
        })?;
        // SAFETY: the generator and the stream are alive.
        check("curandSetStream", unsafe { set_stream(generator, op.raw_stream()) })?;
        // SAFETY: the buffer has `len` elements.
        check("curandGenerateUniform", unsafe { uniform(generator, samples, len) })
    })?;

    let mean = Blas::new(&stream)?.asum(&samples)? / len as f32;
    // SAFETY: `asum` has waited for the generator's work, and this is its last use.
    check("curandDestroyGenerator", unsafe { destroy(generator) })?;
    println!("the mean of {len} uniform samples is {mean:.4}");
    assert!((mean - 0.5).abs() < 0.005);
    Ok(())
}
