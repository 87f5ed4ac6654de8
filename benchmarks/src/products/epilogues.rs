//! `epilogues`: the epilogues of training, beside cuBLASLt's fused ones.

use anyhow::{Result, ensure};
use ignis::blas::{Extras, Float};
use ignis::prelude::*;
use ignis::sys::cublaslt::cublasLtEpilogue_t as Raw;

use super::accuracy::relative_error;
use super::cublas::WORKSPACE;
use super::cublaslt::Handle;
use super::fused::{Fused, Sides};
use super::label;
use super::operands::Size;
use crate::table::{Table, figure, ratio};
use crate::timing::replayed;
use crate::train::random;

/// Tokens, hidden width and model width. ReLU's mask needs the second to be a multiple of 128.
const SIZES: [Size; 8] = [
    [1024, 256, 64],
    [256, 512, 1536],
    [128, 3072, 768],
    [1024, 3072, 768],
    [8192, 3072, 768],
    [4096, 6144, 1536],
    [2048, 8192, 2048],
    [2048, 16384, 4096],
];
const CALLS: usize = 4;

/// Each backward step reads what the forward one before it saved.
#[derive(Clone, Copy)]
enum Step {
    Gelu,
    Dgelu,
    Relu,
    Drelu,
    Weights,
}

const STEPS: [(&str, Step, Raw); 5] = [
    ("bias, GELU and save", Step::Gelu, Raw::CUBLASLT_EPILOGUE_GELU_AUX_BIAS),
    ("dGELU and the bias's gradient", Step::Dgelu, Raw::CUBLASLT_EPILOGUE_DGELU_BGRAD),
    ("bias, ReLU and save", Step::Relu, Raw::CUBLASLT_EPILOGUE_RELU_AUX_BIAS),
    ("dReLU and the bias's gradient", Step::Drelu, Raw::CUBLASLT_EPILOGUE_DRELU_BGRAD),
    ("the weights' and the bias's gradients", Step::Weights, Raw::CUBLASLT_EPILOGUE_BGRADB),
];

pub fn run(device: Device, _: &[String]) -> Result<()> {
    let (blas, handle) = (Blas::new(&Stream::new(device)?)?, Handle::new(device)?);
    let header = ["m, n, k", "fused", "fused, best of 8", "ignis", "gain", "over the best"];
    let mut tables =
        STEPS.map(|(name, ..)| Table::new(format!("A product with {name}, µs"), &header));
    for size in SIZES {
        for (table, (ours, theirs)) in tables.iter_mut().zip(times(&blas, handle, size)?) {
            let peers = [theirs.first().copied(), theirs.into_iter().reduce(f64::min)];
            let gains = peers.map(|peer| peer.map_or("-".into(), |peer| ratio(peer / ours)));
            let figures = peers.map(figure).into_iter().chain([figure(ours)]);
            table.row([label(size)].into_iter().chain(figures).chain(gains));
        }
    }
    tables.iter().for_each(Table::print);
    Ok(())
}

/// For each step, ignis's time and that of each of cuBLASLt's algorithms.
fn times(blas: &Blas, handle: Handle, [m, n, k]: Size) -> Result<Vec<(f64, Vec<f64>)>> {
    let stream = blas.stream();
    let zeros = |rows, cols| Matrix::<bf16>::zeroed(stream, rows, cols);
    let (x, dz) = (random(stream, m, k, 1.0)?, random(stream, m, n, 1.0)?);
    let (up, down) = (random(stream, n, k, 1.0 / 32.0)?, random(stream, k, n, 1.0 / 32.0)?);
    let (bias, workspace) = (random(stream, 1, n, 0.5)?, DeviceBuffer::zeroed(stream, WORKSPACE)?);
    let mut sides = Sides { vector: zeros(1, n)?, saved: zeros(m, n)?, workspace };
    let (mut z, mut sums) = (zeros(m, n)?, Matrix::<f32>::zeroed(stream, 1, n)?);

    let time_step = |(name, step, epilogue)| {
        let [a, b] = match step {
            Step::Gelu | Step::Relu => [x.as_mat(), up.t()],
            Step::Dgelu | Step::Drelu => [x.as_mat(), down.as_mat()],
            Step::Weights => [dz.t(), x.as_mat()],
        };
        let (mut out, mut their_out) = (zeros(a.rows(), b.cols())?, zeros(a.rows(), b.cols())?);
        let ours = replayed(stream, CALLS, |_| {
            let (gemm, extras) = (Gemm::new(a, b), Extras::new());
            let (gemm, extras) = match step {
                Step::Gelu => (gemm.bias(&bias).gelu(), extras.save(&mut z)),
                Step::Relu => (gemm.bias(&bias).relu(), extras.save(&mut z)),
                Step::Dgelu => (gemm, extras.dgelu(&z).bias_gradient(&mut sums)),
                Step::Drelu => (gemm, extras.drelu(&z).bias_gradient(&mut sums)),
                Step::Weights => blas.column_sums(&dz, &mut sums).map(|()| (gemm, extras))?,
            };
            Ok(blas.run_with(gemm, extras, &mut out)?)
        })?;

        sides.vector = bias.try_clone()?;
        let fused = Fused::new(handle, [a, b], epilogue, &mut sides)?;
        let time_algorithm = |rank| {
            their_out.fill(bf16::NAN)?;
            // SAFETY: every epilogue's vector has n elements, and what it saves is at most m × n.
            let time = replayed(stream, CALLS, |_| unsafe {
                fused.run(rank, &mut sides, &mut their_out)
            })?;
            let side_error = match step {
                Step::Gelu => distance(&z, &sides.saved)?,
                // The backward step shows whether the mask is right.
                Step::Relu => 0.0,
                _ => distance(&sums, &sides.vector)?,
            };
            let error = distance(&out, &their_out)? + side_error;
            ensure!(error < 0.02, "{name} of {m}, {n}, {k} is {error:.1e} from cuBLASLt's");
            Ok(time)
        };
        Ok((ours, (0..fused.algorithms.len()).map(time_algorithm).collect::<Result<_>>()?))
    };
    STEPS.into_iter().map(time_step).collect()
}

/// ‖ours − theirs‖ ÷ ‖theirs‖ over the last rows.
fn distance<T: Float + Into<f64>>(ours: &Matrix<T>, theirs: &Matrix<bf16>) -> Result<f64> {
    let first = ours.rows().saturating_sub(16);
    let (ours, theirs) = (ours.block(first.., ..)?.to_vec()?, theirs.block(first.., ..)?.to_vec()?);
    Ok(relative_error(ours.into_iter().zip(theirs).map(|(a, b)| (a.into(), b.to_f64()))))
}
