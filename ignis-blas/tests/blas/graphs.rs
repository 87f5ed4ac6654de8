//! Products inside graphs.

use ignis_blas::{Blas, Error, MatmulPlan, bf16};

use crate::support::{Gpu, routes, values};

#[test]
#[ignore = "needs a CUDA device"]
fn graph_outlives_its_blas_and_operands_on_every_route() {
    for &kind in routes() {
        let gpu = Gpu::preferring(kind);
        let (mut x, w) = (gpu.filled::<bf16>(3, 32_768, 1.0), gpu.filled::<bf16>(11, 32_768, 1.0));
        // The first use of this problem, and the allocation of its workspace, happen inside the capture.
        let (y, graph) = gpu.stream.capture(|| gpu.blas.matmul(&x, w.t())).unwrap();
        assert_eq!(gpu.blas.last_route().unwrap().kind, kind);
        let Gpu { blas, stream, .. } = gpu;
        drop((blas, w));
        let _clutter = ignis_mem::DeviceBuffer::<u8>::zeroed(&stream, 4 << 20).unwrap();
        for value in [2.0, 0.25] {
            x.fill(bf16::from_f64(value)).unwrap();
            graph.launch().unwrap();
            assert_eq!(values(&y), [32_768.0 * value; 33], "{kind}");
        }
        assert!(matches!(x.freeze().unwrap_err().error(), ignis_mem::Error::HeldByGraph));
    }
}

#[test]
#[ignore = "needs a CUDA device"]
fn blas_and_plan_can_be_made_inside_a_capture_but_not_tuned() {
    let gpu = Gpu::new();
    let (a, mut c) = (gpu.filled::<f32>(5, 5, 1.0), gpu.filled::<f32>(5, 5, 0.0));
    let record = || {
        let mut plan = MatmulPlan::<f32>::new(&Blas::new(&gpu.stream)?, 5, 5, 5)?;
        assert!(matches!(plan.tune(), Err(Error::Mem(ignis_mem::Error::NotCapturable { .. }))));
        plan.gemm(1.0, &a, &a, 1.0, &mut c)
    };
    let ((), graph) = gpu.stream.capture(record).unwrap();
    (0..3).try_for_each(|_| graph.launch()).unwrap();
    assert_eq!(values(&c), [15.0; 25]);
}
