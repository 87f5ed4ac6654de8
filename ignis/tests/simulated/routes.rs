//! What tuning results and lack of memory do to the route.

use ignis::blas::{Fallback, RouteKind, Routing, cublas_version};
use ignis::mem::ErrorCode;
use ignis::prelude::*;

use crate::rig::{Rig, blas, script, zeros};

/// Loads a file whose one result is a kernel for one row times 64 × 512 weights.
fn load_kernel(blas: &Blas, only: &str) -> ignis::Result<()> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let text = format!(
        r#"{{"ignis_tuning": 1, "results": [{{
            "card": "Simulated GPU", "cublas": {}, {only}
            "problem": "bf16 1x512 * bf16 512x64 transposed -> bf16 1x64",
            "choice": {{"kernel": {{"tensor_cores": false, "threads": 256, "lanes": 32, "rows": 2,
                "unroll": 2, "persistent": false, "splits": 1, "late_release": true}}}}
        }}]}}"#,
        cublas_version()
    );
    std::fs::write(&file, text).unwrap();
    assert_eq!(blas.load_tuning(&file)?.loaded, 1);
    Ok(())
}

#[test]
fn result_of_tuning_one_route_serves_only_those_who_prefer_it() -> ignis::Result<()> {
    let _rig = Rig::start();
    for (only, serves_all) in [(r#""only": "gemv","#, false), ("", true)] {
        let mut blas = blas()?;
        let (x, w) = (zeros::<bf16>(&blas, 1, 512)?, zeros(&blas, 64, 512)?);
        load_kernel(&blas, only)?;
        for (routing, tuned) in [
            (Routing::Fastest, serves_all),
            (Routing::Prefer(RouteKind::Gemv), true),
            (Routing::Prefer(RouteKind::CublasLt), false),
        ] {
            blas.set_routing(routing);
            blas.matmul(&x, w.t())?;
            let route = blas.last_route().unwrap();
            assert_eq!((route.tuned, route.fallback), (tuned, None), "{only} {routing:?}");
        }
    }
    Ok(())
}

#[test]
fn product_does_not_wait_when_new_tuning_results_outdate_its_plans() -> ignis::Result<()> {
    let rig = Rig::start();
    let blas = blas()?;
    let (x, w) = (zeros::<bf16>(&blas, 1, 512)?, zeros(&blas, 64, 512)?);
    let mut y = zeros::<bf16>(&blas, 1, 64)?;
    rig.fail_next("cudaStreamSynchronize", ErrorCode::cudaErrorUnknown);
    for _ in 0..2 {
        load_kernel(&blas, "")?;
        blas.gemm(1.0, &x, w.t(), 0.0, &mut y)?;
        assert!(blas.last_route().unwrap().tuned);
    }
    assert!(rig.cancel_failures(), "the stream was waited for");
    Ok(())
}

#[test]
fn route_that_lacked_memory_is_tried_again() -> ignis::Result<()> {
    let rig = Rig::start();
    let blas = blas()?;
    // No other test loads the kernel for f16, which would stay loaded.
    let (x, w) = (zeros::<f16>(&blas, 1, 512)?, zeros(&blas, 64, 512)?);
    let mut y = zeros::<f16>(&blas, 1, 64)?;
    rig.fail_next("cudaMalloc", ErrorCode::cudaErrorMemoryAllocation);
    for expected in
        [(RouteKind::CublasLt, Some(Fallback::NoRoomForKernel)), (RouteKind::Gemv, None)]
    {
        blas.gemm(1.0, &x, w.t(), 0.0, &mut y)?;
        let route = blas.last_route().unwrap();
        assert_eq!((route.kind, route.fallback), expected);
    }
    Ok(())
}

#[test]
fn prepared_layout_of_a_plan_needs_no_memory_when_it_first_runs() -> ignis::Result<()> {
    let rig = Rig::start();
    let blas = blas()?;
    let (x, by_k) = (zeros::<bf16>(&blas, 1, 512)?, zeros::<bf16>(&blas, 512, 64)?);
    let (plan, mut y) = (GemvPlan::<bf16>::new(&blas, 64, 512)?, zeros::<bf16>(&blas, 1, 64)?);
    let built = rig.handles();
    plan.prepare(Gemm::new(&x, &by_k).relu(), &y)?;
    let prepared = rig.handles();
    plan.run(Gemm::new(&x, &by_k).relu(), &mut y)?;
    assert!(built != prepared && prepared == rig.handles());
    Ok(())
}

#[test]
fn refused_panel_of_a_restaged_product_says_what_to_do() -> ignis::Result<()> {
    let _rig = Rig::start();
    let mut blas = blas()?;
    blas.set_routing(Routing::Prefer(RouteKind::Restaged));
    let a = zeros::<bf16>(&blas, 33, 33)?;
    script().refused = vec![0];
    let error = blas.matmul(&a, &a).unwrap_err().to_string();
    assert!(error.ends_with("use Routing::Prefer(RouteKind::CublasLt)"), "{error}");
    Ok(())
}
