//! `train`: one of GPT-2's MLP blocks, forward and backward, beside PyTorch. Also casts and transposes beside a copy.

use anyhow::{Result, ensure};
use ignis::blas::{Extras, Float};
use ignis::prelude::*;

use crate::peers;
use crate::table::{Table, figure, ratio};
use crate::timing::{median, replayed};

/// 8 sequences of 1,024.
const TOKENS: usize = 8192;
const WIDTH: usize = 768;
const CALLS: usize = 10;
/// Of the matrices that are moved.
const SIDE: usize = 16_384;

pub fn run(device: Device, _: &[String]) -> Result<()> {
    let mut torch = peers::python("train.py");
    let theirs = peers::or_absent(
        "PyTorch",
        peers::figures(torch.args([TOKENS, WIDTH].map(|it| it.to_string()))),
    );
    let blas = Blas::new(&Stream::new(device)?)?;
    let ours = block(&blas)?;
    let mut table = Table::new(
        format!("An MLP block of {TOKENS} tokens by {WIDTH}, µs"),
        &["PyTorch", "its time", "ignis", "gain"],
    );
    for way in ["eager", "compiled"] {
        let peer = theirs.get(way).copied();
        table.row([
            way.into(),
            figure(peer),
            figure(ours),
            peer.map_or("-".into(), |peer| ratio(peer / ours)),
        ]);
    }
    table.print();
    moves(&blas)
}

pub fn random(stream: &Stream, rows: usize, cols: usize, bound: f32) -> Result<Matrix<bf16>> {
    let mut random = fastrand::Rng::with_seed((rows + 3 * cols) as u64);
    let values: Vec<_> =
        (0..rows * cols).map(|_| bf16::from_f32(bound * (2.0 * random.f32() - 1.0))).collect();
    Ok(Matrix::from_host(stream, rows, cols, &values)?)
}

/// The gradients of the weights are bf16, as PyTorch's are.
fn block(blas: &Blas) -> Result<f64> {
    let (stream, wide) = (blas.stream(), 4 * WIDTH);
    let (small, zeros) = (
        |rows, cols| random(stream, rows, cols, 1.0 / 32.0),
        |rows, cols| Matrix::<bf16>::zeroed(stream, rows, cols),
    );
    let (x, dy) = (random(stream, TOKENS, WIDTH, 1.0)?, random(stream, TOKENS, WIDTH, 0.99)?);
    let (up, up_bias, down, down_bias) =
        (small(wide, WIDTH)?, small(1, wide)?, small(WIDTH, wide)?, small(1, WIDTH)?);
    let (mut z, mut hidden, mut dz) =
        (zeros(TOKENS, wide)?, zeros(TOKENS, wide)?, zeros(TOKENS, wide)?);
    let (mut y, mut dx, mut dup, mut ddown) =
        (zeros(TOKENS, WIDTH)?, zeros(TOKENS, WIDTH)?, zeros(wide, WIDTH)?, zeros(WIDTH, wide)?);
    let (mut dup_bias, mut ddown_bias) =
        (DeviceBuffer::zeroed(stream, wide)?, DeviceBuffer::zeroed(stream, WIDTH)?);
    let time = replayed(stream, CALLS, |_| {
        blas.run_with(
            Gemm::new(&x, up.t()).bias(&up_bias).gelu(),
            Extras::new().save(&mut z),
            &mut hidden,
        )?;
        blas.run(Gemm::new(&hidden, down.t()).bias(&down_bias), &mut y)?;
        blas.column_sums(&dy, &mut ddown_bias)?;
        blas.gemm(1.0, dy.t(), &hidden, 0.0, &mut ddown)?;
        blas.run_with(
            Gemm::new(&dy, &down),
            Extras::new().dgelu(&z).bias_gradient(&mut dup_bias),
            &mut dz,
        )?;
        blas.gemm(1.0, dz.t(), &x, 0.0, &mut dup)?;
        Ok(blas.gemm(1.0, &dz, &up, 0.0, &mut dx)?)
    })?;

    // The first token's gradient, in f64, rests on both passes.
    let first_rows = |matrix: &Matrix<bf16>, rows| {
        anyhow::Ok(Vec::from_iter(matrix.block(..rows, ..)?.to_vec()?.into_iter().map(f64::from)))
    };
    let [x, dy, dx, bias] =
        [first_rows(&x, 1)?, first_rows(&dy, 1)?, first_rows(&dx, 1)?, first_rows(&up_bias, 1)?];
    let (up, down, mut errors) = (first_rows(&up, wide)?, first_rows(&down, WIDTH)?, dx.clone());
    let gelu = |z: f64| z / (1.0 + (-1.595_769_121_6 * (z + 0.044715 * z.powi(3))).exp());
    for (j, row) in up.chunks(WIDTH).enumerate() {
        let z = bias[j] + row.iter().zip(&x).map(|(w, x)| w * x).sum::<f64>();
        let dz = (gelu(z + 1e-4) - gelu(z - 1e-4)) / 2e-4
            * (0..WIDTH).map(|i| dy[i] * down[i * wide + j]).sum::<f64>();
        errors.iter_mut().zip(row).for_each(|(error, w)| *error -= dz * w);
    }
    let [error, size] = [errors, dx].map(|all| all.iter().map(|it| it * it).sum::<f64>().sqrt());
    ensure!(error <= 0.01 * size, "the gradient is off by {:.1e}", error / size);
    Ok(time)
}

fn moves(blas: &Blas) -> Result<()> {
    let (stream, source) = (blas.stream(), random(blas.stream(), SIDE, SIDE, 1.0)?);
    let (mut narrow, mut wide) = (source.try_clone()?, Matrix::<f32>::zeroed(stream, SIDE, SIDE)?);
    // Not in a graph, where a copy is a third slower.
    let mut copies =
        || (0..CALLS).try_for_each(|_| narrow.as_device_slice_mut().copy_from(&source));
    let times = (0..9).map(|_| Ok(stream.time(&mut copies)?.as_secs_f64() * 1e6 / CALLS as f64));
    let copy = median(times.collect::<Result<_>>()?);
    let rates = [
        ("copy of bf16", (4 * SIDE * SIDE) as f64 / copy / 1e6),
        ("bf16 to f32", rate(blas, source.as_mat(), &mut wide)?),
        ("f32 to bf16", rate(blas, wide.as_mat(), &mut narrow)?),
        ("transpose of bf16", rate(blas, source.t(), &mut narrow)?),
    ];
    ensure!(
        narrow.row(SIDE - 2)?.to_vec()? == source.col(SIDE - 2)?.to_vec()?,
        "the transpose is wrong"
    );
    let last = source.row(SIDE - 1)?.to_vec()?.into_iter().map(f32::from);
    ensure!(last.eq(wide.row(SIDE - 1)?.to_vec()?), "the cast is wrong");
    let mut table = Table::new(
        format!("{SIDE} x {SIDE} elements"),
        &["call", "TB/s, read and written", "÷ copy"],
    );
    rates
        .iter()
        .for_each(|&(name, rate)| table.row([name.into(), figure(rate), ratio(rate / rates[0].1)]));
    table.print();
    Ok(())
}

fn rate<F: Float, T: Float>(blas: &Blas, from: MatRef<'_, F>, to: &mut Matrix<T>) -> Result<f64> {
    let time = replayed(blas.stream(), CALLS, |_| Ok(blas.cast(from, &mut *to)?))?;
    Ok(((size_of::<F>() + size_of::<T>()) * SIDE * SIDE) as f64 / time / 1e6)
}
