//! A process in which NVRTC fails. It needs its own binary, since it replaces one of NVRTC's functions.

#![cfg(feature = "kernels")]

use ignis_blas::{Blas, Error, Fallback, GemvPlan, Matrix, RouteKind, Routing, f16};
use ignis_mem::{Device, Stream};

/// Takes the place of the library's, and returns `NVRTC_ERROR_INTERNAL_ERROR`.
#[unsafe(no_mangle)]
extern "C" fn nvrtcCompileProgram(_: usize, _: i32, _: usize) -> u32 {
    11
}

#[test]
#[ignore = "needs a CUDA device"]
fn gemm_falls_back_to_cublaslt_and_says_why() {
    let empty = tempfile::tempdir().unwrap();
    // SAFETY: this is the binary's only test, so no other thread reads the environment.
    unsafe { std::env::set_var("IGNIS_CACHE_DIR", empty.path()) };
    let stream = Stream::new(Device::new(0).unwrap()).unwrap();
    let mut blas = Blas::new(&stream).unwrap();
    let w = Matrix::from_host(&stream, 1001, 1001, &vec![f16::ONE; 1001 * 1001]).unwrap();
    for m in [1, 1001] {
        let y = blas.matmul(w.block(..m, ..).unwrap(), w.t()).unwrap();
        assert!(y.to_vec().unwrap() == vec![f16::from_f32(1001.0); m * 1001]);
        let route = blas.last_route().unwrap();
        assert!(
            route.kind == RouteKind::CublasLt
                && matches!(route.fallback, Some(Fallback::NoCompiler(_))),
            "{route}"
        );
    }
    assert!(
        GemvPlan::<f16>::new(&blas, 64, 64).unwrap_err().to_string().contains("could not be built")
    );
    blas.set_routing(Routing::Strict);
    assert!(matches!(blas.matmul(&w, &w), Err(Error::Fallback(Fallback::NoCompiler(_)))));
}
