//! `MatmulPlan`: algorithms, workspace, tuning and its files.

use std::sync::Arc;

use ignis_blas::{
    Algorithm, Blas, Candidate, Epilogue, Error, Fallback, Implementations, MatmulPlan,
    Preferences, Reductions, RouteKind, Routing, Shape, bf16, f16,
};
use ignis_mem::resource::{self, StatisticsAdaptor};

use crate::case::Case;
use crate::support::{Gpu, routes, values};

fn plan_for(case: &Case, blas: &Blas) -> MatmulPlan<bf16> {
    let [a, b, _, d] = case.shapes();
    MatmulPlan::builder(a, b).output(d).epilogue(case.epilogue).build(blas).unwrap()
}

fn check(case: &Case, plan: &MatmulPlan<bf16>, gpu: &Gpu) {
    case.check_on(&gpu.stream, &|gemm, out| plan.run(gemm, out));
}

#[test]
#[ignore = "needs a CUDA device"]
fn every_selected_algorithm_is_the_one_that_runs() {
    let (gpu, case) = (Gpu::new(), Case::linear(8, 384, 2048));
    let mut plan = plan_for(&case, &gpu.blas);
    let algorithms = plan.algorithms().unwrap();
    assert!(algorithms.len() > 3, "{algorithms:?}");
    for algorithm in &algorithms {
        plan.select(algorithm.index).unwrap();
        assert_eq!((plan.algorithm(), plan.route().kind), (Some(algorithm), RouteKind::CublasLt));
        assert_eq!(plan.workspace_size(), algorithm.workspace_size);
        check(&case, &plan, &gpu);
    }
    assert!(matches!(plan.select(algorithms.len()), Err(Error::NoSuchAlgorithm { .. })));

    plan.select_saved(algorithms[3].data.to_string().parse().unwrap()).unwrap();
    assert_eq!(plan.algorithm().unwrap().data, algorithms[3].data);
    assert!(matches!(
        plan.select_saved("f".repeat(128).parse().unwrap()),
        Err(Error::NoSuchAlgorithm { .. })
    ));
    check(&case, &plan, &gpu);
}

#[test]
#[ignore = "needs a CUDA device"]
fn every_usable_algorithm_adds_the_last_terms_of_an_uneven_split() {
    let gpu = Gpu::preferring(RouteKind::CublasLt);
    for k in (9..=66).map(|parts| parts * 64 * 12 + 8) {
        let (x, w) = (gpu.filled::<bf16>(32, k, 1.0), gpu.filled::<bf16>(64, k, 1.0));
        let builder = MatmulPlan::<bf16, bf16, f32>::builder(x.shape(), w.t().shape());
        let mut plan = builder.build(&gpu.blas).unwrap();
        for algorithm in plan.algorithms().unwrap() {
            assert_eq!(plan.select(algorithm.index).is_ok(), algorithm.is_usable());
            let mut y = gpu.filled::<f32>(32, 64, f64::NAN);
            plan.gemm(1.0, &x, w.t(), 0.0, &mut y).unwrap();
            assert!(values(&y) == [k as f64; 32 * 64], "k = {k}, {:?}", plan.algorithm());
        }
    }
}

/// On an H200, each algorithm that cuBLAS 13.1 first offers for k = 12,808 drops the last 8 terms.
/// Restaging pads 12,801 to the same.
#[test]
#[ignore = "needs a CUDA device"]
fn product_whose_every_first_offer_is_faulty_is_right_with_no_fallback() {
    for (route, k) in routes().iter().flat_map(|&route| [(route, 12_808), (route, 12_801)]) {
        let (gpu, m, n) = (Gpu::preferring(route), 5, 208);
        let last_eight: Vec<_> = (0..m * k).map(|at| f64::from(at % k >= k - 8)).collect();
        let (x, w) = (gpu.matrix::<bf16>(m, k, &last_eight), gpu.filled::<bf16>(k, n, 1.0));
        assert_eq!(values(&gpu.blas.matmul(&x, &w).unwrap()), vec![8.0; m * n], "{route}, {k}");
        assert_eq!(gpu.blas.last_route().unwrap().fallback, None, "{route}, {k}");

        let mut plan = MatmulPlan::<bf16>::new(&gpu.blas, m, n, k).unwrap();
        let usable = plan.algorithms().unwrap().into_iter().find(Algorithm::is_usable).unwrap();
        plan.select(usable.index).unwrap();
        let mut y = gpu.filled::<bf16>(m, n, f64::NAN);
        plan.gemm(1.0, &x, &w, 0.0, &mut y).unwrap();
        assert_eq!(values(&y), vec![8.0; m * n], "{usable:?}");
    }
}

#[test]
#[ignore = "needs a CUDA device"]
fn heuristic_s_first_choice_is_the_default() {
    let gpu = Gpu::new();
    let plan = MatmulPlan::<f16>::new(&gpu.blas, 512, 768, 1024).unwrap();
    assert_eq!(plan.algorithm(), plan.algorithms().unwrap().first());
}

#[test]
#[ignore = "needs a CUDA device"]
fn running_allocates_nothing_and_plans_share_one_workspace() {
    let gpu = Gpu::new();
    let counted = Arc::new(StatisticsAdaptor::new(resource::current(gpu.stream.device()).unwrap()));
    let blas = Blas::new_in(&gpu.stream, counted.clone()).unwrap();
    let cases =
        [Case::linear(32, 16, 100_000), Case::linear(700, 1001, 520), Case::linear(2, 8, 50_000)];
    let plans = cases.map(|case| plan_for(&case, &blas));
    let largest = plans.iter().map(MatmulPlan::workspace_size).max().unwrap();
    assert!(largest > 0);
    assert_eq!((blas.workspace_size(), counted.statistics().bytes.current), (largest, largest));

    drop(blas);
    let before = counted.statistics();
    std::thread::scope(|scope| {
        for (case, plan) in cases.into_iter().zip(plans) {
            let stream = &gpu.stream;
            scope.spawn(move || case.check_on(stream, &|gemm, out| plan.run(gemm, out)));
        }
    });
    assert_eq!(counted.statistics().bytes.total, before.bytes.total);
}

#[test]
#[ignore = "needs a CUDA device"]
fn preferences_limit_the_candidates() {
    let gpu = Gpu::new();
    let case = Case::linear(32, 16, 100_000);
    let [a, b, ..] = case.shapes();
    let builder = MatmulPlan::<bf16>::builder(a, b).routing(Routing::Prefer(RouteKind::CublasLt));
    let with = |preferences| builder.preferences(preferences).build(&gpu.blas);
    let all = Preferences::default();
    let in_f32 = [Reductions::NONE, Reductions::COMPUTE_TYPE];
    assert!(
        with(all)
            .unwrap()
            .algorithms()
            .unwrap()
            .iter()
            .all(|algorithm| in_f32.contains(&algorithm.reduction))
    );

    let lean = with(all.workspace_limit(0)).unwrap();
    assert!(lean.algorithms().unwrap().iter().all(|algorithm| algorithm.workspace_size == 0));
    check(&case, &lean, &gpu);
    let whole = with(all.reductions(Reductions::NONE)).unwrap();
    assert!(
        whole.algorithms().unwrap().iter().all(|algorithm| algorithm.reduction == Reductions::NONE)
    );
    check(&case, &with(all.implementations(Implementations::TENSOR_CORES)).unwrap(), &gpu);

    let text = with(all.implementations(Implementations::from_mask(0))).unwrap_err().to_string();
    assert!(text.contains("no algorithm on this card for this implementation mask"), "{text}");
}

#[test]
#[ignore = "needs a CUDA device"]
fn operands_that_differ_from_the_plan_are_refused() {
    let gpu = Gpu::new();
    let (a, b) = (gpu.filled::<bf16>(33, 64, 1.0), gpu.filled::<bf16>(64, 48, 1.0));
    let mut c = gpu.filled::<bf16>(32, 48, 7.0);
    let builder = MatmulPlan::<bf16>::builder(Shape::new(32, 64), b.shape());
    let shifted = ignis_blas::MatRef::new(a.buffer().slice(1..).unwrap(), 32, 64).unwrap();

    let plan = builder.build(&gpu.blas).unwrap();
    let mut refusal = |a| plan.gemm(1.0, a, &b, 0.0, &mut c).unwrap_err().to_string();
    assert_eq!(refusal(a.block(.., ..).unwrap()), "a is 33x64, the plan was built for 32x64");
    assert!(refusal(shifted).starts_with("a is aligned to 2 bytes"));
    assert_eq!(values(&c), [7.0; 32 * 48]);

    builder.alignment(2).build(&gpu.blas).unwrap().gemm(1.0, shifted, &b, 0.0, &mut c).unwrap();
    assert_eq!(values(&c), [64.0; 32 * 48]);
    assert!(builder.alignment(3).build(&gpu.blas).is_err());
}

#[test]
#[ignore = "needs a CUDA device"]
fn tuning_checks_and_times_every_candidate() {
    let gpu = Gpu::new();
    let fused = Case { epilogue: Epilogue::BiasGelu, ..Case::linear(96, 520, 1024) };
    for case in [
        fused,
        Case::linear(300, 1001, 777),
        Case { batches: [3, 1, 3, 3], ..Case::linear(40, 64, 256) },
    ] {
        let mut plan = plan_for(&case, &gpu.blas);
        let mut steps = Vec::new();
        let report =
            plan.tune_with(|progress| steps.push((progress.done, progress.total))).unwrap();
        assert!(matches!(report.timings[0].candidate, Candidate::Default(_)));
        let usable = plan.algorithms().unwrap().into_iter().filter(Algorithm::is_usable);
        assert!(report.timings.len() >= usable.count());
        assert!(report.timings.iter().all(|timing| timing.time.is_ok()), "{report}");
        assert!(report.timings[report.chosen].time <= report.timings[0].time);
        assert_eq!(plan.route().tuned, report.chosen != 0);
        assert!(steps.iter().copied().eq((1..=steps.len()).map(|done| (done, steps.len()))));
        check(&case, &plan, &gpu);
    }
    let report = MatmulPlan::<f64>::new(&gpu.blas, 70, 90, 300).unwrap().tune().unwrap();
    assert!(report.timings.iter().all(|timing| timing.time.is_ok()), "{report}");
}

#[test]
#[ignore = "needs a CUDA device"]
fn saved_result_selects_its_algorithm_and_a_stale_one_is_reported() {
    let (gpu, case) = (Gpu::new(), Case::linear(128, 256, 512));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tuning.json");
    let mut plan = plan_for(&case, &gpu.blas);
    plan.tune().unwrap();
    gpu.blas.save_tuning(&path).unwrap();

    let load_with = |field: &str, value: serde_json::Value| {
        let mut file: serde_json::Value =
            serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        file["results"][0][field] = value;
        std::fs::write(&path, file.to_string()).unwrap();
        let blas = Blas::new(&gpu.stream).unwrap();
        // A route that was chosen before the load must not linger.
        case.check::<bf16, bf16, bf16>(&blas);
        (blas.load_tuning(&path).unwrap(), blas)
    };
    let wanted = plan.algorithms().unwrap()[2].data;
    let (report, blas) =
        load_with("choice", serde_json::json!({ "algorithm": wanted.to_string() }));
    assert_eq!((report.loaded, report.skipped.len()), (1, 0));
    assert_eq!(plan_for(&case, &blas).algorithm().unwrap().data, wanted);
    assert!(case.check::<bf16, bf16, bf16>(&blas).tuned);

    let (_, mut blas) = load_with("choice", serde_json::json!({ "algorithm": "7".repeat(128) }));
    assert_eq!(case.check::<bf16, bf16, bf16>(&blas).fallback, Some(Fallback::StaleTuning));
    blas.set_routing(Routing::Strict);
    let [a, b, ..] = case.shapes();
    assert!(matches!(
        MatmulPlan::<bf16>::builder(a, b).build(&blas),
        Err(Error::Fallback(Fallback::StaleTuning))
    ));

    let (report, blas) = load_with("card", "Another card".into());
    assert_eq!((report.loaded, report.skipped.len()), (0, 1));
    assert_eq!(case.check::<bf16, bf16, bf16>(&blas).fallback, None);
}

#[cfg(not(feature = "kernels"))]
#[test]
#[ignore = "needs a CUDA device"]
fn without_kernels_the_route_says_why_it_is_cublaslt() {
    let route = Case::linear(1, 512, 512).check::<bf16, bf16, bf16>(&Gpu::new().blas);
    assert_eq!((route.kind, route.fallback), (RouteKind::CublasLt, Some(Fallback::NoKernels)));
}
