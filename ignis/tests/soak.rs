//! A minute of mixed work from 8 threads. It has a process to itself, since it watches that one's memory.

#![cfg(test)]
#![cfg(all(feature = "blas", feature = "jit"))]

use std::sync::Arc;
use std::time::{Duration, Instant};

use ignis::mem::resource::{CudaResource, PoolResource};
use ignis::prelude::*;

const THREADS: u64 = 8;
const WIDTH: usize = 1001;
const SOURCE: &str = "__global__ void add(float* x, float by, size_t n) {
    size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    if (i < n) x[i] += by;
}";

struct Shared {
    pool: Arc<PoolResource>,
    add: Kernel,
    ones: SharedMatrix<bf16>,
}

/// One round on a new stream: a product on some route, a launch, a graph and a change of stream.
fn round(shared: &Shared, random: &mut fastrand::Rng) -> ignis::Result<()> {
    let stream = Stream::new(shared.add.device())?;
    let blas = Blas::new_in(&stream, shared.pool.clone())?;
    for _ in 0..20 {
        let (m, value) = ([1, 4, 40, 700][random.usize(..4)], f32::from(random.u8(1..9)));
        let mut x = Matrix::zeroed_in(&stream, m, WIDTH, shared.pool.clone())?;
        x.fill(bf16::from_f32(value))?;
        let mut y = Matrix::<f32>::zeroed_in(&stream, m, WIDTH, shared.pool.clone())?;
        let mut work = || -> ignis::Result<()> {
            blas.gemm(1.0, &x, shared.ones.t(), 0.0, &mut y)?;
            // SAFETY: the matrix has that many elements.
            Ok(unsafe {
                shared.add.launch(
                    &stream,
                    LaunchConfig::linear(m * WIDTH),
                    (&mut y, 0.5f32, m * WIDTH),
                )
            }?)
        };
        if random.u8(..4) == 0 {
            stream.capture(work)?.1.launch()?
        } else {
            work()?
        }
        drop((
            x,
            DeviceBuffer::<u8>::zeroed_in(&stream, random.usize(..4 << 20), shared.pool.clone())?,
        ));

        let y = if random.u8(..4) == 0 { y.move_to(&Stream::new(stream.device())?)? } else { y };
        let ends = [y.block(..1, ..)?.to_vec()?, y.block(m - 1.., ..)?.to_vec()?].concat();
        assert!(ends.iter().all(|&sum| sum == value * WIDTH as f32 + 0.5), "{m} rows of {value}");
    }
    Ok(())
}

fn resident_kib() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim().trim_end_matches(" kB").parse().unwrap()
}

#[test]
#[ignore = "needs a CUDA device"]
fn eight_threads_stay_right_and_memory_stays_flat() -> ignis::Result<()> {
    let device = Device::new(0)?;
    let stream = Stream::new(device)?;
    // With a limit, memory that the pool lost track of would end in an error.
    let pool = PoolResource::builder(device)
        .max_size(512 << 20)
        .build(Arc::new(CudaResource::new(device)))?;
    let shared = Shared {
        pool: Arc::new(pool),
        add: Module::load(device, &Program::new(SOURCE).kernel("add").compile(device.arch()?)?)?
            .kernel("add")?,
        ones: Matrix::from_host(&stream, WIDTH, WIDTH, &vec![bf16::ONE; WIDTH * WIDTH])?
            .freeze()?,
    };

    let run_for = |seconds| {
        let end = Instant::now() + Duration::from_secs(seconds);
        std::thread::scope(|scope| {
            for thread in 0..THREADS {
                let shared = &shared;
                scope.spawn(move || {
                    let mut random = fastrand::Rng::with_seed(seconds * THREADS + thread);
                    round(shared, &mut random).unwrap();
                    while Instant::now() < end {
                        round(shared, &mut random).unwrap();
                    }
                });
            }
        });
        assert_eq!(shared.pool.usage().live, 0);
        (resident_kib(), shared.add.statistics().launches)
    };
    let ((warm, _), (later, launches)) = (run_for(15), run_for(45));
    println!("{launches} launches; {warm} KiB resident once warm, {later} KiB at the end");
    assert!(later < warm + (32 << 10), "the process grew from {warm} KiB to {later} KiB");
    assert_eq!(ignis::mem::drop_failures(), 0);
    Ok(())
}
