//! `gemm` and `matmul`, for every type and on every route.

use ignis_blas::{
    AsMat, Blas, Epilogue, Error, Gemm, MatMut, MatRef, MatmulPlan, Matrix, Precision, Preferences,
    Product, Reductions, RouteKind, bf16, f16,
};
use ignis_mem::{DeviceBuffer, Stream};

use crate::case::{Case, pick};
use crate::support::{Gpu, Number, routes, values};

const SIZES: &[usize] = &[0, 1, 2, 7, 8, 31, 64, 97, 136];

fn sweep<T: Number<Scalar: Number> + Product<T, D>, D: Number>(
    seed: u64,
    vary: fn(Case, &mut fastrand::Rng) -> Case,
) {
    let gpu = Gpu::preferring(RouteKind::CublasLt);
    let mut random = fastrand::Rng::with_seed(seed);
    for round in 0..120 {
        let size = if round == 0 { [521, 384, 1031] } else { pick(&mut random, SIZES) };
        let case = vary(Case::random(&mut random, size), &mut random);
        let case = if round % 3 == 2 { case.with_random_batches(&mut random) } else { case };
        let route = case.check::<T, T, D>(&gpu.blas);
        assert!(
            route.fallback.is_none()
                && matches!(route.kind, RouteKind::CublasLt | RouteKind::Empty),
            "{route}"
        );
    }
}

macro_rules! sweeps {
    ($($name:ident: $input:ty => $output:ty, $vary:expr;)*) => {$(
        #[test]
        #[ignore = "needs a CUDA device"]
        fn $name() {
            sweep::<$input, $output>(stringify!($name).len() as u64, $vary);
        }
    )*};
}

sweeps! {
    f16_products_match_f64: f16 => f16, |case, _| case;
    bf16_products_match_f64: bf16 => bf16, |case, _| case;
    f32_products_match_f64: f32 => f32, |case, _| case;
    f64_products_match_the_host: f64 => f64, |case, _| case;
    f16_into_f32_matches_f64: f16 => f32, |case, _| case;
    f16_epilogues_match_f64: f16 => f16, Case::with_random_epilogue;
    bf16_into_f32_epilogues_match_f64: bf16 => f32, Case::with_random_epilogue;
    f32_epilogues_match_f64: f32 => f32, Case::with_random_epilogue;
    f64_epilogues_match_the_host: f64 => f64, Case::with_random_epilogue;
}

#[cfg(feature = "num-complex")]
sweeps! {
    complex_f32_products_match_f64: ignis_blas::Complex<f32> => ignis_blas::Complex<f32>,
        |case, random| Case { conjugated: random.bool(), ..case };
    complex_f64_products_match_the_host: ignis_blas::Complex<f64> => ignis_blas::Complex<f64>,
        |case, random| Case { conjugated: random.bool(), ..case };
}

#[test]
#[ignore = "needs a CUDA device"]
fn int8_products_are_exact_in_any_layout() {
    let gpu = Gpu::new();
    for (m, n, k) in [(1, 4, 4), (37, 132, 260), (256, 512, 1024), (5, 8, 0)] {
        for beta in [0.0, 1.0] {
            Case { beta, ..Case::linear(m, n, k) }.check::<i8, i8, i32>(&gpu.blas);
        }
    }
    let (a, mut c) = (gpu.random::<i8>(8, 8, 1), Matrix::<i32>::zeroed(&gpu.stream, 8, 8).unwrap());
    gpu.blas.gemm(1, &a, &a, 0, &mut c).unwrap();
    let values: Vec<_> = a.to_vec().unwrap().into_iter().map(i32::from).collect();
    let sum = |at: usize| (0..8).map(|p| values[at / 8 * 8 + p] * values[8 * p + at % 8]).sum();
    assert_eq!(c.to_vec().unwrap(), (0..64).map(sum).collect::<Vec<i32>>());
    assert!(matches!(gpu.blas.gemm(2, &a, a.t(), 0, &mut c), Err(Error::Unsupported(_))));
}

#[cfg(feature = "float8")]
#[test]
#[ignore = "needs a CUDA device"]
fn fp8_products_match_f64_and_take_their_scales() {
    use ignis_blas::{F8E4M3, F8E5M2};
    let mut gpu = Gpu::new();
    for case in [
        Case::linear(37, 48, 272),
        Case { alpha: 0.5, beta: 0.75, ..Case::linear(1, 256, 512) },
        Case::linear(3, 16, 0),
    ] {
        case.check::<F8E4M3, F8E4M3, f32>(&gpu.blas);
        case.check::<F8E5M2, F8E4M3, f16>(&gpu.blas);
        Case { epilogue: Epilogue::BiasRelu, ..case }.check::<F8E4M3, F8E5M2, bf16>(&gpu.blas);
    }
    let (a, w) = (gpu.filled::<F8E4M3>(3, 32, 1.0), gpu.filled::<F8E5M2>(16, 32, 2.0));
    let scales = [0.5f32, 3.0].map(|scale| DeviceBuffer::from_host(&gpu.stream, &[scale]).unwrap());
    let mut c = gpu.filled::<f32>(3, 16, f64::NAN);
    for precision in [Precision::FULL, Precision::FULL.allow_fp8_fast_accumulation()] {
        gpu.blas.set_precision(precision);
        gpu.blas.run(Gemm::new(&a, w.t()).scales(&scales[0], &scales[1]), &mut c).unwrap();
        assert_eq!(values(&c), [96.0; 48]);
        gpu.blas.run(Gemm::new(&a, w.t()), &mut c).unwrap();
        assert_eq!(values(&c), [64.0; 48], "the last run's scales were kept");
    }
}

#[test]
#[ignore = "needs a CUDA device"]
fn textbook_product_is_right_on_every_route() {
    for &kind in routes() {
        let gpu = Gpu::preferring(kind);
        let a = gpu.matrix::<f16>(2, 3, &[1., 2., 3., 4., 5., 6.]);
        let b = gpu.matrix::<f16>(3, 2, &[7., 8., 9., 10., 11., 12.]);
        assert_eq!(values(&gpu.blas.matmul(&a, &b).unwrap()), [58., 64., 139., 154.]);
        assert_eq!(gpu.blas.last_route().unwrap().kind, kind);
        assert_eq!(values(&gpu.blas.matmul_scaled(0.5, &a, &b).unwrap()), [29., 32., 69.5, 77.]);
    }
}

#[test]
#[ignore = "needs a CUDA device"]
fn host_slices_multiply_in_one_call() {
    let blas = Gpu::new().blas;
    let (a, b) = ([1., 2., 3., 4., 5., 6.], [7., 8., 9., 10., 11., 12.]);
    assert_eq!(blas.matmul_host::<f64>(&a, &b, 2, 2, 3).unwrap(), [58., 64., 139., 154.]);
    assert_eq!(
        blas.matmul_host(&a, &b, 2, 3, 3).unwrap_err().to_string(),
        "b has 6 elements, but 3x3 needs 9"
    );
}

#[test]
#[ignore = "needs a CUDA device"]
fn bias_has_one_value_for_each_column_on_every_route() {
    for &kind in routes() {
        let gpu = Gpu::preferring(kind);
        let (a, b) = (gpu.filled::<bf16>(2, 5, 1.0), gpu.filled::<bf16>(5, 3, 1.0));
        let (bias, mut c) =
            (gpu.matrix(1, 4, &[f64::NAN, 10., 20., 30.]), gpu.filled::<bf16>(2, 3, f64::NAN));
        gpu.blas.run(Gemm::new(&a, &b).bias(bias.buffer().slice(1..).unwrap()), &mut c).unwrap();
        assert_eq!(values(&c), [15., 25., 35., 15., 25., 35.], "{kind}");
    }
}

#[test]
#[ignore = "needs a CUDA device"]
fn empty_extents_follow_the_formula_on_every_route() {
    for &kind in routes() {
        let blas = Gpu::preferring(kind).blas;
        for (beta, epilogue) in
            [(0.0, Epilogue::None), (0.75, Epilogue::None), (0.75, Epilogue::BiasRelu)]
        {
            Case { beta, epilogue, ..Case::linear(3, 5, 0) }.check::<f16, f16, f16>(&blas);
        }
        assert_eq!(Case::linear(0, 5, 3).check::<f16, f16, f16>(&blas).kind, RouteKind::Empty);
    }
}

#[test]
#[ignore = "needs a CUDA device"]
fn any_stride_serves_a_single_row() {
    for (&kind, stride) in
        routes().iter().flat_map(|kind| [0, 1, usize::MAX].map(|stride| (kind, stride)))
    {
        let gpu = Gpu::preferring(kind);
        let (x, b) = (
            gpu.matrix::<f16>(1, 3, &[1., 2., 3.]),
            gpu.matrix::<f16>(3, 2, &[7., 8., 9., 10., 11., 12.]),
        );
        let mut y = gpu.filled::<f16>(1, 2, f64::NAN);
        let (x, out) = (
            MatRef::strided(&x, 1, 3, stride).unwrap(),
            MatMut::strided(&mut y, 1, 2, stride).unwrap(),
        );
        gpu.blas.gemm(1.0, x, &b, 0.0, out).unwrap();
        assert_eq!(values(&y), [58., 64.], "{kind}, stride {stride}");
    }
}

#[test]
#[ignore = "needs a CUDA device"]
fn f32_keeps_its_precision_unless_tf32_is_allowed() {
    let mut gpu = Gpu::new();
    let value = 1.0 + 2f64.powi(-12);
    let (a, b) = (gpu.filled::<f32>(256, 512, value), gpu.filled::<f32>(512, 384, 1.0));
    assert!(values(&gpu.blas.matmul(&a, &b).unwrap()).iter().all(|&sum| sum == 512.0 * value));
    gpu.blas.set_precision(Precision::FULL.allow_tf32());
    assert!(values(&gpu.blas.matmul(&a, &b).unwrap()).iter().all(|&sum| sum == 512.0));
}

#[test]
#[ignore = "needs a CUDA device"]
fn f16_sums_are_kept_in_f32_and_rounded_once() {
    for (&kind, (m, n)) in
        routes().iter().flat_map(|kind| [(1, 3), (8, 16), (33, 9)].map(|size| (kind, size)))
    {
        let (gpu, k) = (Gpu::preferring(kind), 60_000);
        let ones = gpu.filled::<f16>(m, k, 1.0);
        let c =
            gpu.blas.matmul_scaled(1.0 / 1024.0, &ones, gpu.filled::<f16>(n, k, 1.0).t()).unwrap();
        assert_eq!(c.to_vec().unwrap(), vec![f16::from_f64(60_000.0 / 1024.0); m * n], "{kind}");

        // Any part of the first half sums far past 65,504.
        let term = |p: usize| {
            if p == 0 {
                258.0
            } else if p < k / 2 {
                256.0
            } else {
                -256.0
            }
        };
        let w = gpu.matrix::<f16>(n, k, &(0..n * k).map(|e| term(e % k)).collect::<Vec<_>>());
        assert_eq!(values(&gpu.blas.matmul(&ones, w.t()).unwrap()), vec![2.0; m * n], "{kind}");
    }
}

#[test]
#[ignore = "needs a CUDA device"]
fn operand_of_more_than_two_billion_elements_is_read_to_its_end() {
    let (n, k) = (70_001, 32_768);
    let mut gpu = Gpu::new();
    let mut w = gpu.filled::<f16>(n, k, 1.0 / 1024.0);
    w.block_mut(n - 1.., k - 2..).unwrap().copy_from(gpu.matrix::<f16>(1, 2, &[3.0, 5.0])).unwrap();
    let mut expected = vec![32.0; n];
    expected[n - 1] = 40.0 - 2.0 / 1024.0;
    for (&kind, m) in routes().iter().flat_map(|kind| [(kind, 1), (kind, 3)]) {
        gpu.blas.set_routing(ignis_blas::Routing::Prefer(kind));
        let mut y = gpu.filled::<f32>(m, n, f64::NAN);
        gpu.blas.gemm(1.0, gpu.filled::<f16>(m, k, 1.0), w.t(), 0.0, &mut y).unwrap();
        assert!(values(&y) == expected.repeat(m), "{kind}, {m} rows");
    }
}

#[test]
#[ignore = "needs a CUDA device"]
fn rows_2_gib_apart_give_the_right_result() {
    let (gpu, stride) = (Gpu::preferring(RouteKind::CublasLt), 1 << 30);
    let mut a = DeviceBuffer::<bf16>::zeroed(&gpu.stream, 2 * stride + 64).unwrap();
    let rows: Vec<_> = (0..3 * 64).map(|e| f64::from(1 + e / 64)).collect();
    let mut view = MatMut::strided(&mut a, 3, 64, stride).unwrap();
    view.copy_from(gpu.matrix::<bf16>(3, 64, &rows)).unwrap();
    let c = gpu.blas.matmul(&view, gpu.filled::<bf16>(64, 64, 1.0)).unwrap();
    assert!(values(&c).iter().zip(rows).all(|(&sum, each)| sum == 64.0 * each));
}

#[test]
#[ignore = "needs a CUDA device"]
fn half_reduction_is_offered_only_where_allowed_and_stays_close() {
    let gpu = Gpu::preferring(RouteKind::CublasLt);
    let (x, w) = (gpu.filled::<f16>(32, 1 << 15, 1.0), gpu.filled::<f16>(16, 1 << 15, 0.25));
    let in_f16 = Preferences::default().reductions(Reductions::IN_PLACE | Reductions::OUTPUT_TYPE);
    let builder = MatmulPlan::<f16>::builder(x.shape(), w.t().shape()).preferences(in_f16);
    let exact = builder.build(&gpu.blas).unwrap().algorithms().unwrap();
    assert!(exact.iter().all(|algorithm| algorithm.reduction == Reductions::NONE), "{exact:?}");

    let plan = builder.precision(Precision::FULL.allow_half_reduction()).build(&gpu.blas).unwrap();
    let mut y = gpu.filled::<f16>(32, 16, f64::NAN);
    plan.gemm(1.0, &x, w.t(), 0.0, &mut y).unwrap();
    assert!(values(&y).iter().all(|sum| (sum / 8192.0 - 1.0).abs() < 0.02), "{plan:?}");
}

#[test]
#[ignore = "needs a CUDA device"]
fn scalars_can_be_read_from_the_device() {
    let gpu = Gpu::new();
    let (a, mut c) = (gpu.filled::<f32>(3, 4, 1.0), gpu.filled::<f32>(3, 3, 1.0));
    let scalars = DeviceBuffer::from_host(&gpu.stream, &[2.0f32, 10.0]).unwrap();
    let (alpha, beta) = scalars.slice(..).unwrap().split_at(1).unwrap();
    gpu.blas.run(Gemm::new(&a, a.t()).device_scalars(alpha, beta), &mut c).unwrap();
    assert_eq!(values(&c), [18.0; 9]);
}

#[test]
#[ignore = "needs a CUDA device"]
fn bad_input_names_the_operand_and_leaves_the_output() {
    let (gpu, other) = (Gpu::new(), Gpu::new());
    let (a, b) = (gpu.filled::<f32>(2, 3, 1.0), gpu.filled::<f32>(3, 4, 1.0));
    let mut c = gpu.filled::<f32>(2, 4, 7.0);
    let mut refusal = |gemm| gpu.blas.run(gemm, &mut c).unwrap_err().to_string();
    assert_eq!(refusal(Gemm::new(&a, b.t())), "b has 4 rows, a has 3 columns");
    assert_eq!(
        refusal(Gemm::new(&a, &b).bias(&a)),
        "the bias has 6 elements, the output has 4 columns"
    );
    assert_eq!(refusal(Gemm::new(&a, &b).plus(1.0, &a)), "c is 2x3, the output is 2x4");
    let foreign = other.filled::<f32>(3, 4, 1.0);
    assert!(refusal(Gemm::new(&a, &foreign)).starts_with("b: the buffer belongs to stream"));
    assert_eq!(values(&c), [7.0; 8]);
}

#[test]
#[ignore = "needs a CUDA device"]
fn two_threads_share_frozen_weights() {
    let gpu = Gpu::new();
    let (w, device) = (gpu.filled::<bf16>(48, 16_384, 1.0).freeze().unwrap(), gpu.stream.device());
    std::thread::scope(|scope| {
        for value in [1.0, 2.0] {
            let w = w.clone();
            scope.spawn(move || {
                let stream = Stream::new(device).unwrap();
                let blas = Blas::new(&stream).unwrap();
                // Both sizes split k, and so use the workspace.
                for m in [2, 32].repeat(50) {
                    let mut x = Matrix::zeroed(&stream, m, 16_384).unwrap();
                    x.fill(bf16::from_f64(value)).unwrap();
                    assert_eq!(
                        values(&blas.matmul(&x, w.as_mat().t()).unwrap()),
                        vec![16_384.0 * value; m * 48]
                    );
                }
            });
        }
    });
}

#[test]
#[ignore = "needs a CUDA device"]
fn results_repeat_bit_for_bit_on_every_route() {
    for &kind in routes() {
        let gpu = Gpu::preferring(kind);
        let (x, w) = (gpu.random::<bf16>(3, 100_001, 1), gpu.random::<bf16>(21, 100_001, 2));
        let product = || {
            let mut y = gpu.filled::<f32>(3, 21, f64::NAN);
            gpu.blas.gemm(1.0, &x, w.t(), 0.0, &mut y).unwrap();
            y.to_vec().unwrap()
        };
        let first = product();
        assert!((0..20).all(|_| product() == first), "{kind}");
    }
}

#[test]
#[ignore = "needs a CUDA device"]
#[cfg(feature = "num-complex")]
fn complex_views_that_start_between_two_numbers_are_refused() {
    use ignis_blas::{Gemm, MatRef};
    use num_complex::Complex64;

    let gpu = Gpu::new();
    let parts = ignis_mem::DeviceBuffer::<f64>::zeroed(&gpu.stream, 9).unwrap();
    let split = parts.slice(1..).unwrap().cast::<Complex64>().unwrap();
    let [a, mut c] = [1.0, 7.0].map(|value| gpu.matrix::<Complex64>(2, 2, &[value; 4]));
    let scalar = split.slice(..1).unwrap();
    for (gemm, text) in [
        (Gemm::new(&a, MatRef::new(split, 2, 2).unwrap()), "b is aligned to 8"),
        (Gemm::new(&a, &a).device_scalars(scalar, scalar), "needs a multiple of 16"),
    ] {
        let message = gpu.blas.run(gemm, &mut c).unwrap_err().to_string();
        assert!(message.contains(text), "{message}");
    }
    assert_eq!(values(&c), [7.0; 4]);
}
