//! Unaligned products by way of aligned scratch.

use std::sync::Arc;

use ignis_blas::{
    Blas, Epilogue, Error, Fallback, Half, Preferences, Product, RouteKind, Routing, bf16, f16,
};
use ignis_mem::resource::{self, LimitAdaptor};

use crate::case::{Case, pick};
use crate::support::{Gpu, Number};

fn sweep<T: Number + Half + Product<T, D>, D: Number>(seed: u64, limit: usize) {
    let mut gpu = Gpu::preferring(RouteKind::Restaged);
    gpu.blas.set_preferences(Preferences::default().workspace_limit(limit));
    let mut random = fastrand::Rng::with_seed(seed);
    let mut restaged = 0;
    for round in 0..100 {
        let size = pick(&mut random, &[1, 5, 8, 15, 17, 64, 131, 264, 301]);
        let case = Case::random(&mut random, size).with_random_epilogue(&mut random);
        let case = if round % 3 == 0 { case.with_random_batches(&mut random) } else { case };
        let route = case.check::<T, T, D>(&gpu.blas);
        assert_eq!(route.fallback, None);
        restaged += usize::from(route.kind == RouteKind::Restaged);
    }
    assert!(restaged > 80, "only {restaged} were restaged");
    assert!(gpu.blas.workspace_size() <= limit);
}

#[test]
#[ignore = "needs a CUDA device"]
fn restaged_products_match_f64_among_nan() {
    sweep::<bf16, bf16>(1, 256 << 20);
    sweep::<f16, f32>(2, 256 << 20);
}

#[test]
#[ignore = "needs a CUDA device"]
fn panels_keep_within_a_small_workspace() {
    sweep::<f16, f16>(3, 128 << 10);
    sweep::<bf16, f32>(4, 128 << 10);
}

#[test]
#[ignore = "needs a CUDA device"]
fn large_weights_are_not_copied_for_an_odd_vocabulary() {
    let gpu = Gpu::new();
    let case = Case { beta: 0.75, epilogue: Epilogue::BiasRelu, ..Case::linear(136, 30_523, 512) };
    assert_eq!(case.check::<bf16, bf16, bf16>(&gpu.blas).kind, RouteKind::Restaged);
    assert!(gpu.blas.workspace_size() < 30_523 * 512, "{}", gpu.blas.workspace_size());
}

#[test]
#[ignore = "needs a CUDA device"]
fn without_scratch_the_direct_product_runs_and_says_so() {
    let gpu = Gpu::new();
    let scarce = LimitAdaptor::new(resource::current(gpu.stream.device()).unwrap(), 4096);
    let mut blas = Blas::new_in(&gpu.stream, Arc::new(scarce)).unwrap();
    let case = Case::linear(700, 1001, 1001);
    let route = case.check::<f16, f16, f16>(&blas);
    assert!(
        route.kind == RouteKind::CublasLt && matches!(route.fallback, Some(Fallback::NoScratch(_))),
        "{route}"
    );

    blas.set_routing(Routing::Strict);
    let (a, mut c) = (gpu.filled::<f16>(1001, 1001, 1.0), gpu.filled::<f16>(1001, 1001, 0.0));
    assert!(matches!(
        blas.gemm(1.0, &a, &a, 0.0, &mut c),
        Err(Error::Fallback(Fallback::NoScratch(_)))
    ));
}
