//! Lists of algorithms that the real heuristic offers seldom, or only on other cards.

use std::sync::Arc;

use ignis::blas::{
    Blas, Epilogue, Error, Extras, F8E4M3, Gemm, MatmulPlan, Matrix, Precision, Preferences,
    RouteKind, Routing, Shape, bf16, cublas_version,
};
use ignis::mem::resource::{self, CudaResource};
use ignis::mem::{Device, Stream};
use ignis_testkit::Simulation;

use crate::cublaslt::{
    CUTLASS, LARGE_CLUSTERS, OFFERS, OUTPUTS, PLAIN, REFUSED, SAVES, SPLIT_CUTLASS, Words,
};

fn offering(offers: &[Words]) -> (Simulation, Stream, Blas) {
    let (simulation, device) = (Simulation::start(), Device::new(0).unwrap());
    resource::set_current(device, Arc::new(CudaResource::new(device))).unwrap();
    OFFERS.set(offers.to_vec());
    let stream = Stream::new(device).unwrap();
    let mut blas = Blas::new(&stream).unwrap();
    blas.set_routing(Routing::Prefer(RouteKind::CublasLt));
    (simulation, stream, blas)
}

#[test]
fn algorithm_that_needs_a_workaround_can_be_selected_and_restored() {
    let (_simulation, stream, blas) = offering(&[CUTLASS, PLAIN]);
    let square = Shape::new(8, 8);
    let builder = MatmulPlan::<f32>::builder(square, square).epilogue(Epilogue::Relu);
    let mut plan = builder.build(&blas).unwrap();
    let nan = Matrix::from_host(&stream, 8, 8, &[f32::NAN; 64]).unwrap();
    for algorithm in plan.algorithms().unwrap() {
        plan.select(algorithm.index).unwrap();
        assert_eq!(plan.algorithm(), Some(&algorithm));
        plan.select_saved(algorithm.data).unwrap();
        let mut out = Matrix::zeroed(&stream, 8, 8).unwrap();
        plan.run(Gemm::new(&nan, &nan).relu(), &mut out).unwrap();
        assert!(out.to_vec().unwrap()[0].is_nan());
    }
}

#[test]
fn tuning_result_that_needs_a_workaround_is_not_stale() {
    let (_simulation, stream, mut blas) = offering(&[PLAIN, CUTLASS]);
    let words: String = CUTLASS.iter().chain(&[0; 4]).map(|word| format!("{word:016x}")).collect();
    let (card, version) = (stream.device().name().unwrap(), cublas_version());
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tuning.json");
    let file = format!(
        r#"{{"ignis_tuning": 1, "results": [{{"card": "{card}", "cublas": {version},
        "problem": "f32 8x8 * f32 8x8 -> f32 8x8, relu", "choice": {{"algorithm": "{words}"}},
        "microseconds": 1.0}}]}}"#
    );
    std::fs::write(&path, file).unwrap();
    blas.load_tuning(&path).unwrap();
    blas.set_routing(Routing::Strict);
    let square = Shape::new(8, 8);
    let plan = MatmulPlan::<f32>::builder(square, square).epilogue(Epilogue::Relu).build(&blas);
    assert!(plan.unwrap().route().tuned);
}

#[test]
fn relu_is_refused_if_every_algorithm_would_lose_a_nan() {
    let (_simulation, stream, blas) = offering(&[CUTLASS]);
    let [a, mut out] = [(); 2].map(|()| Matrix::<f32>::zeroed(&stream, 8, 8).unwrap());
    let error = blas.run(Gemm::new(&a, &a).relu(), &mut out).unwrap_err();
    assert!(error.to_string().contains("turns NaN into 0"), "{error}");
}

#[test]
fn large_clusters_alone_still_run_while_beta_is_0() {
    let (_simulation, stream, blas) = offering(&[LARGE_CLUSTERS]);
    let a = Matrix::from_host(&stream, 16, 16, &[F8E4M3::from_f32(1.0); 256]).unwrap();
    let mut out = Matrix::<bf16>::zeroed(&stream, 16, 16).unwrap();
    blas.gemm(1.0, &a, a.t(), 0.0, &mut out).unwrap();
    assert_eq!(out.to_vec().unwrap()[0].to_f32(), 16.0);
    // Older versions have no such family, and so no such fault.
    let adding = blas.gemm(1.0, &a, a.t(), 1.0, &mut out);
    assert_eq!(matches!(adding, Err(Error::Unsupported(_))), cublas_version() >= 120_603);
}

#[test]
fn product_with_an_alpha_of_0_survives_a_refused_algorithm() {
    let (_simulation, stream, blas) = offering(&[PLAIN, CUTLASS]);
    REFUSED.set(Some(PLAIN));
    let [a, mut c] = [(); 2].map(|()| Matrix::from_host(&stream, 8, 8, &[1.0f32; 64]).unwrap());
    for expected in [2.0, 4.0] {
        blas.gemm(0.0, &a, &a, 2.0, &mut c).unwrap();
        assert_eq!(c.to_vec().unwrap(), [expected; 64]);
    }
    blas.gemm(1.0, &a, &a, 1.0, &mut c).unwrap();
    assert_eq!(c.to_vec().unwrap(), [12.0; 64]);
}

#[test]
fn product_that_is_widened_in_little_workspace_is_cut_into_squares() {
    let (_simulation, stream, mut blas) = offering(&[SPLIT_CUTLASS]);
    blas.set_preferences(Preferences::default().workspace_limit(0));
    let [a, bias, mut out] = [(1024, 8), (1, 1024), (1024, 1024)]
        .map(|(m, n)| Matrix::<bf16>::zeroed(&stream, m, n).unwrap());
    blas.run(Gemm::new(&a, a.t()).bias(bias.buffer()), &mut out).unwrap();
    let parts = OUTPUTS.take();
    assert!(parts.len() > 1 && parts.iter().all(|&[m, n]| m.min(n) >= 64), "{:?}", parts[0]);
}

#[test]
fn restaged_product_whose_first_part_needs_no_copy_never_runs_whole() {
    let (_simulation, stream, mut blas) = offering(&[PLAIN, CUTLASS]);
    blas.set_preferences(Preferences::default().workspace_limit(0));
    let [a, w] = [16, 1025].map(|rows| Matrix::<F8E4M3>::zeroed(&stream, rows, 16).unwrap());
    let mut wider = Matrix::<f32>::zeroed(&stream, 16, 1040).unwrap();
    let mut out = wider.block_mut(.., ..1025).unwrap();
    REFUSED.set(Some(PLAIN));
    let ran = blas.gemm(1.0, &a, w.t(), 0.0, &mut out);
    assert!(OUTPUTS.take().iter().all(|&[_, n]| n % 4 == 0), "{ran:?}");

    let builder = MatmulPlan::<F8E4M3, F8E4M3, f32>::builder(a.shape(), w.t().shape());
    let plan = builder.output(out.shape()).build(&blas).unwrap();
    assert_eq!((plan.route().kind, plan.algorithm()), (RouteKind::Restaged, None));
}

#[test]
fn block_scales_run_where_fast_accumulation_is_allowed() {
    let (_simulation, stream, mut blas) = offering(&[PLAIN]);
    blas.set_precision(Precision::FULL.allow_fp8_fast_accumulation());
    let a = Matrix::from_host(&stream, 4, 16, &[F8E4M3::from_f32(1.0); 64]).unwrap();
    let scales = Matrix::from_host(&stream, 1, 4, &[2.0f32; 4]).unwrap();
    let mut out = Matrix::<f32>::zeroed(&stream, 4, 4).unwrap();
    let ran = blas.run(Gemm::new(&a, a.t()).block_scales(&scales, &scales), &mut out);
    if cublas_version() >= 120_900 {
        ran.unwrap();
        assert_eq!(out.to_vec().unwrap(), [64.0; 16]);
    }
}

#[test]
fn product_with_row_scales_adds_in_a_cluster_that_was_not_offered() {
    let (_simulation, stream, blas) = offering(&[LARGE_CLUSTERS]);
    let a = Matrix::from_host(&stream, 4, 16, &[F8E4M3::from_f32(1.0); 64]).unwrap();
    let scales = Matrix::from_host(&stream, 1, 4, &[2.0f32; 4]).unwrap();
    let mut out = Matrix::from_host(&stream, 4, 4, &[1.0f32; 16]).unwrap();
    let ran = blas.run(Gemm::new(&a, a.t()).row_scales(&scales, &scales).beta(3.0), &mut out);
    assert_eq!(ran.is_ok(), cublas_version() >= 120_900, "{ran:?}");
    assert_eq!(out.to_vec().unwrap(), [if ran.is_ok() { 67.0 } else { 1.0 }; 16]);
}

#[test]
fn gelu_is_saved_by_cublaslt_only_with_a_known_algorithm_that_starts() {
    let choices =
        [(LARGE_CLUSTERS, false, true), (LARGE_CLUSTERS, true, false), (PLAIN, false, false)];
    for (first, is_refused, is_fused) in choices {
        let (_simulation, stream, blas) = offering(&[first, PLAIN]);
        REFUSED.set(is_refused.then_some(first));
        let [a, mut saved, mut out] =
            [(); 3].map(|()| Matrix::from_host(&stream, 16, 16, &[bf16::ONE; 256]).unwrap());
        let gemm = Gemm::new(&a, &a).alpha(-1.0).gelu();
        blas.run_with(gemm, Extras::new().save(&mut saved), &mut out).unwrap();
        assert_eq!(SAVES.take() == 1, is_fused && cublas_version() >= 130_000);
        assert_eq!([saved, out].map(|it| it.to_vec().unwrap()[255].to_f32()), [-16.0, 0.0]);

        let other = Stream::new(stream.device()).unwrap();
        let [mut foreign, mut out] =
            [&other, &stream].map(|it| Matrix::zeroed(it, 16, 16).unwrap());
        let error = blas.run_with(gemm, Extras::new().save(&mut foreign), &mut out).unwrap_err();
        assert!(error.to_string().starts_with("the saved input: "), "{error}");
    }
}
