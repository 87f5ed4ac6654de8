//! `experts`: mixtures of experts beside `torch._grouped_mm` in bf16, with the same routings on both sides.
//!
//! PyTorch gets its rows sorted, and only multiplies. ignis's up products also sort, gather and apply the gate,
//! and its down products also add up each token's experts.

use std::fmt::Write;

use anyhow::{Result, ensure};
use ignis::linear::{Format, Layer, Linear, Weights};
use ignis::prelude::*;

use super::accuracy::relative_error;
use super::operands::Pool;
use crate::peers;
use crate::table::{Table, figure, ratio};
use crate::timing::{geometric_mean, replayed};

/// The experts, those chosen, n and k: the up and the down product of Qwen3-30B-A3B, OLMoE and Mixtral-8x7B.
const SHAPES: [[usize; 4]; 6] = [
    [128, 8, 1536, 2048],
    [128, 8, 2048, 768],
    [64, 8, 2048, 2048],
    [64, 8, 2048, 1024],
    [8, 2, 28672, 4096],
    [8, 2, 4096, 14336],
];
const TOKENS: [usize; 4] = [1, 8, 64, 2048];
/// Each call of a graph has a routing of its own, and they take turns at so many copies of the weights.
const CALLS: usize = 24;
const COPIES: usize = 3;

#[derive(Clone, Copy)]
struct Trial {
    shape: usize,
    tokens: usize,
    /// Whether every other token chooses expert 0.
    is_skewed: bool,
}

impl Trial {
    fn all_of(shape: usize) -> impl Iterator<Item = Self> {
        [false, true]
            .into_iter()
            .flat_map(move |is_skewed| TOKENS.map(|tokens| Self { shape, tokens, is_skewed }))
    }

    fn key(self) -> String {
        format!("{}/{}/{}", self.shape, self.tokens, self.is_skewed)
    }

    fn ids(self, call: usize) -> Vec<usize> {
        let [experts, chosen, ..] = SHAPES[self.shape];
        let (mut random, mut ids) = (fastrand::Rng::with_seed(call as u64), Vec::new());
        for token in 0..self.tokens {
            let mut all: Vec<_> = (0..experts).collect();
            random.shuffle(&mut all[usize::from(self.is_skewed && token % 2 == 0)..]);
            ids.extend(&all[..chosen]);
        }
        ids
    }
}

pub fn run(device: Device, _: &[String]) -> Result<()> {
    let mut listing = String::new();
    for trial in (0..SHAPES.len()).flat_map(Trial::all_of) {
        let ids: Vec<_> = (0..CALLS).map(|call| trial.ids(call)).collect();
        writeln!(listing, "[\"{}\", {:?}, {ids:?}]", trial.key(), SHAPES[trial.shape])?;
    }
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, listing)?;
    let theirs =
        peers::or_absent("PyTorch", peers::figures(peers::python("experts.py").arg(file.path())));

    let stream = Stream::new(device)?;
    let (linear, pool) = (Linear::new(&stream)?, Pool::<bf16>::new(&stream)?);
    let mut ours = std::collections::HashMap::<_, Vec<_>>::new();
    for (shape, [experts, _, n, k]) in SHAPES.into_iter().enumerate() {
        // An up product's n is half gate.
        let halves = 2 - shape % 2;
        for format in [Format::Bf16, Format::int4(128)] {
            let make = |index: usize| {
                let dense =
                    MatRef::new(pool.buffer.slice(256 * index..)?, experts * n / halves, k)?;
                Ok(Weights::quantize_experts(&stream, dense, experts, format)?)
            };
            let weights = (0..COPIES * halves).map(make).collect::<Result<Vec<_>>>()?;
            for trial in Trial::all_of(shape) {
                let copies: Vec<_> = weights.chunks(halves).collect();
                ours.entry(trial.key()).or_default().push(time(&linear, &pool, &copies, trial)?);
            }
        }
    }

    for trial in Trial::all_of(0) {
        let routing = if trial.is_skewed { "skewed" } else { "uniform" };
        let header = ["experts, chosen, n, k", "PyTorch", "bf16", "int4", "bf16 gain", "int4 gain"];
        let mut table =
            Table::new(format!("Experts, {} tokens, {routing}, µs", trial.tokens), &header);
        let mut columns = [Vec::new(), Vec::new()];
        for (shape, [experts, chosen, n, k]) in SHAPES.into_iter().enumerate() {
            let key = Trial { shape, ..trial }.key();
            let (peer, ours) = (theirs.get(&key).copied(), &ours[&key]);
            let gains = [0, 1].map(|side| peer.map(|peer| peer / ours[side]));
            columns.iter_mut().zip(gains).for_each(|(column, gain)| column.extend(gain));
            let cells = [figure(peer), figure(ours[0]), figure(ours[1])];
            let gains = gains.map(|gain| gain.map_or("-".into(), ratio));
            table.row(
                [format!("{experts}, {chosen}, {n}, {k}")].into_iter().chain(cells).chain(gains),
            );
        }
        let means =
            columns.map(|it| if it.is_empty() { "-".into() } else { ratio(geometric_mean(&it)) });
        table.row(["geometric mean", "", "", ""].map(String::from).into_iter().chain(means));
        table.print();
    }
    Ok(())
}

/// The microseconds of one call. Each copy is the weights, and for an up product their gate.
fn time(linear: &Linear, pool: &Pool<bf16>, copies: &[&[Weights]], trial: Trial) -> Result<f64> {
    let (stream, chosen, first) = (linear.stream(), SHAPES[trial.shape][1], &copies[0][0]);
    let (slots, is_up) = (trial.tokens * chosen, copies[0].len() == 2);
    let [x_rows, y_rows] = if is_up { [trial.tokens, slots] } else { [slots, trial.tokens] };
    let x = MatRef::new(&pool.buffer, x_rows, first.cols())?;
    let mut y = Matrix::<bf16>::zeroed(stream, y_rows, first.rows())?;
    let ids = (0..CALLS).flat_map(|call| trial.ids(call)).map(i32::try_from);
    let ids = DeviceBuffer::from_host(stream, &ids.collect::<Result<Vec<_>, _>>()?)?;
    let gates = DeviceBuffer::from_host(stream, &vec![0.5f32; slots])?;
    let call = |index: usize, y: &mut Matrix<bf16>| {
        let (copy, ids) = (copies[index % COPIES], ids.slice(index * slots..(index + 1) * slots)?);
        let layer = Layer::new(&x, &copy[0]);
        linear.run(
            if is_up { layer.gate(&copy[1]).routed(ids) } else { layer.combined(ids, &gates) },
            y,
        )
    };
    call(0, &mut y)?;
    check(stream, x, copies[0], &trial.ids(0), &y)?;

    replayed(stream, CALLS, |index| Ok(call(index, &mut y)?))
}

/// Compares some of the elements with a product in f64.
fn check(
    stream: &Stream,
    x: MatRef<'_, bf16>,
    weights: &[Weights],
    ids: &[usize],
    y: &Matrix<bf16>,
) -> Result<()> {
    let dense =
        weights.iter().map(|it| it.to_dense::<f32>(stream)).collect::<Result<Vec<_>, _>>()?;
    let (n, chosen) = (y.cols(), ids.len() / x.rows().min(y.rows()));
    let dot = |side: usize, row: usize, slot: usize, j: usize| {
        let at = ids[slot] * n + j;
        let (x, w) = (x.block(row..=row, ..)?.to_vec()?, dense[side].block(at..=at, ..)?.to_vec()?);
        anyhow::Ok(x.iter().zip(w).map(|(x, w)| x.to_f64() * f64::from(w)).sum::<f64>())
    };
    let mut pairs = Vec::new();
    for (i, j) in (0..=24).map(|step| ((y.rows() - 1) * step / 24, (n - 1) * step / 24)) {
        let exact = if weights.len() == 2 {
            let gate = dot(1, i / chosen, i, j)?;
            gate / (1.0 + (-gate).exp()) * dot(0, i / chosen, i, j)?
        } else {
            0.5 * (i * chosen..(i + 1) * chosen)
                .map(|slot| dot(0, slot, slot, j))
                .sum::<Result<f64>>()?
        };
        pairs.push((y.block(i..=i, j..=j)?.to_vec()?[0].to_f64(), exact));
    }
    let error = relative_error(pairs);
    ensure!(error <= 5e-3, "{:?} is off by {error:.1e}", weights[0]);
    Ok(())
}
