//! One path through all of ignis, checked against the CPU and timed beside plain cuBLAS.
//!
//! With no GPU it only compiles its kernels, and `--require-gpu` makes that a failure.

mod plain;

use std::process::ExitCode;
use std::time::Duration;

use ignis::blas::{Element, Product};
use ignis::prelude::*;
use ignis::sys::runtime::cudaDataType;
use plain::Cublas;

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

const KERNELS: [&str; 2] = ["axpy<float>", "axpy<double>"];
/// Weights are rotated through this many bytes, or the L2 cache is what gets timed.
const ROTATION: usize = 512 << 20;

trait Number: Element<Scalar = f32> + Product + Into<f64> {
    const NAME: &str;
    const CUDA_TYPE: cudaDataType;
    const TOLERANCE: f64;

    fn from_f32(value: f32) -> Self;
}

impl Number for f32 {
    const NAME: &str = "f32";
    const CUDA_TYPE: cudaDataType = cudaDataType::CUDA_R_32F;
    const TOLERANCE: f64 = 1e-5;

    fn from_f32(value: f32) -> Self {
        value
    }
}

impl Number for bf16 {
    const NAME: &str = "bf16";
    const CUDA_TYPE: cudaDataType = cudaDataType::CUDA_R_16BF;
    const TOLERANCE: f64 = 4e-3;

    fn from_f32(value: f32) -> Self {
        Self::from_f32(value)
    }
}

fn main() -> ExitCode {
    match demo(std::env::args().any(|argument| argument == "--require-gpu")) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn demo(require_gpu: bool) -> Outcome<()> {
    let device = Device::new(0);
    let arch = device.as_ref().map_or(Ok(Arch::new(9, 0)), |device| device.arch())?;
    if let Ok(device) = &device {
        println!("{} ({arch}, {})", device.name()?, ignis::mem::ByteSize(device.memory()?.total));
    }
    let driver = ignis::mem::driver_version().map_or("none".into(), |version| version.to_string());
    let cublas = ignis::blas::cublas_version();
    let (runtime, major, minor) =
        (ignis::mem::runtime_version(), cublas / 10_000, cublas / 100 % 100);
    println!("CUDA runtime {runtime}, driver {driver}, cuBLAS {major}.{minor}.{}", cublas % 100);

    let program = Program::new(include_str!("kernels.cu")).name("kernels.cu");
    let compiled = KERNELS.into_iter().fold(program, Program::kernel).compile(arch)?;
    println!("\nCompiled for {arch}:");
    for name in KERNELS {
        println!(
            "  {}: {} registers",
            compiled.signature(name)?,
            compiled.resources(name)?.registers
        );
    }

    let device = match device {
        Ok(device) => device,
        Err(why) => {
            println!("\nThere is no GPU here, so no product was computed: {why}");
            return if require_gpu {
                Err("--require-gpu was given, and there is no GPU".into())
            } else {
                Ok(())
            };
        }
    };
    let stream = Stream::new(device)?;
    run_kernel(&stream, &Module::load(device, &compiled)?.kernel(KERNELS[0])?)?;

    let (blas, mut cublas) = (Blas::new(&stream)?, Cublas::new(&stream)?);
    println!(
        "\n{:<42} {:>8} {:>10} {:>10} {:>8}",
        "y = x·wᵀ (m, n, k)", "error", "ignis", "cuBLAS", "speed-up"
    );
    let gemm = |blas: &Blas| {
        format!("gemm, {}", blas.last_route().map_or("no route".into(), |route| route.to_string()))
    };
    compare::<f32>(
        &mut cublas,
        &stream,
        [1024, 2048, 1536],
        |x, w, y| blas.gemm(1.0, x, w.t(), 0.0, y),
        || gemm(&blas),
    )?;
    for size in [[1024, 4096, 3072], [1024, 4099, 3072]] {
        compare::<bf16>(
            &mut cublas,
            &stream,
            size,
            |x, w, y| blas.gemm(1.0, x, w.t(), 0.0, y),
            || gemm(&blas),
        )?;
    }
    for (n, k) in [(1536, 2048), (4096, 4096)] {
        let plan = GemvPlan::<bf16>::new(&blas, n, k)?;
        compare(
            &mut cublas,
            &stream,
            [1, n, k],
            |x, w, y| plan.gemv(1.0, w, x, 0.0, y),
            || "GemvPlan".into(),
        )?;
    }
    println!("\nEvery result agrees with the CPU.");
    Ok(())
}

fn random<T: Number>(len: usize) -> Vec<T> {
    (0..len).map(|_| T::from_f32(2.0 * fastrand::f32() - 1.0)).collect()
}

fn run_kernel(stream: &Stream, axpy: &Kernel) -> Outcome<()> {
    let (x, y) = (random::<f32>(1_000_003), random::<f32>(1_000_003));
    let (on_x, mut on_y) =
        (DeviceBuffer::from_host(stream, &x)?, DeviceBuffer::from_host(stream, &y)?);
    // SAFETY: both buffers have the `x.len()` elements that the kernel touches.
    unsafe {
        axpy.launch(stream, LaunchConfig::linear(x.len()), (2.0f32, &on_x, &mut on_y, x.len()))
    }?;
    if !on_y.to_vec()?.into_iter().eq(x.iter().zip(&y).map(|(x, y)| 2.0 * x + y)) {
        return Err("the kernel's result differs from the CPU's".into());
    }
    println!("\n{} on {} elements equals the CPU's result.", axpy.name(), x.len());
    Ok(())
}

/// Checks `ours`, times it beside cuBLAS, and prints a row of the table.
fn compare<T: Number>(
    cublas: &mut Cublas,
    stream: &Stream,
    [m, n, k]: [usize; 3],
    ours: impl Fn(&Matrix<T>, &SharedMatrix<T>, &mut Matrix<T>) -> ignis::blas::Result<()>,
    name: impl Fn() -> String,
) -> Outcome<()> {
    let (host_x, host_w) = (random::<T>(m * k), random::<T>(n * k));
    let (x, w) =
        (Matrix::from_host(stream, m, k, &host_x)?, Matrix::from_host(stream, n, k, &host_w)?);
    let copies =
        (0..ROTATION.div_ceil(size_of_val(&host_w[..]))).map(|_| Ok(w.try_clone()?.freeze()?));
    let copies: Vec<_> = copies.collect::<ignis::Result<_>>()?;
    let mut y = Matrix::zeroed(stream, m, n)?;

    let mut error_of = |product: &mut dyn FnMut(&mut Matrix<T>) -> Outcome<()>| {
        y.fill(T::from_f32(f32::NAN))?;
        product(&mut y)?;
        let error = relative_error(&host_x, &host_w, &y.to_vec()?, n, k);
        if error <= T::TOLERANCE {
            Ok(error)
        } else {
            Outcome::Err(format!("{m}x{n}x{k} is off by {error:e}").into())
        }
    };
    let error = error_of(&mut |y| Ok(ours(&x, &copies[0], y)?))?;
    error_of(&mut |y| cublas.linear(&x, &copies[0], y))?;

    let ((), our_graph) = stream.capture(|| copies.iter().try_for_each(|w| ours(&x, w, &mut y)))?;
    let ((), their_graph) =
        stream.capture(|| copies.iter().try_for_each(|w| cublas.linear(&x, w, &mut y)))?;
    let [ours, theirs] =
        median_times([our_graph, their_graph])?.map(|time| time.div_f64(copies.len() as f64));
    let label = format!("{} {} ({m}, {n}, {k})", T::NAME, name());
    println!(
        "{label:<42} {error:>8.1e} {ours:>10.2?} {theirs:>10.2?} {:>7.2}×",
        theirs.div_duration_f64(ours)
    );
    Ok(())
}

/// ‖y − x·wᵀ‖ ÷ ‖x·wᵀ‖ in f64, over the first row and a spread of the others' elements.
fn relative_error<T: Number>(x: &[T], w: &[T], y: &[T], n: usize, k: usize) -> f64 {
    let (mut error, mut size) = (0.0, 0.0);
    for at in (0..n).chain((n..y.len()).step_by(997)) {
        let terms = x[at / n * k..][..k].iter().zip(&w[at % n * k..][..k]);
        let exact: f64 = terms.map(|(&x, &w)| x.into() * w.into()).sum();
        error += (y[at].into() - exact).powi(2);
        size += exact * exact;
    }
    (error / size).sqrt()
}

/// The graphs take turns, each replay following one that warms up.
fn median_times(graphs: [Graph; 2]) -> ignis::Result<[Duration; 2]> {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..7 {
        for (graph, times) in graphs.iter().zip(&mut times) {
            graph.launch()?;
            times.push(graph.stream().time(|| graph.launch())?);
        }
    }
    Ok(times.map(|mut times| {
        times.sort();
        times[times.len() / 2]
    }))
}
