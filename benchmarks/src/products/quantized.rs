//! `quantized [rows|formats] [--humming]`: quantized weights beside cuBLAS in bf16, on Llama's layers.

use std::collections::HashMap;
use std::time::Instant;

use anyhow::{Result, ensure};
use ignis::linear::{Format, Gguf, Layer, Linear, Scales, Source, Weights};
use ignis::prelude::*;

use super::accuracy::relative_error;
use super::between::Between;
use super::contest::{Arena, Contest};
use super::decode::WEIGHTS;
use super::operands::{Layout, Number, Pool};
use super::{has, timed_by};
use crate::table::{Table, figure, ratio};
use crate::timing::geometric_mean;

const ROWS: [usize; 6] = [1, 8, 16, 32, 64, 2048];
/// Humming takes about 20 s to prepare each shape, so it gets Llama-3-8B's.
const HUMMING_SHAPES: &[(usize, usize)] = &WEIGHTS[2];

struct Suite {
    arena: Arena,
    linear: Linear,
    pool: Pool<bf16>,
    between: Between,
}

fn shapes() -> impl Iterator<Item = (usize, usize)> + Clone {
    WEIGHTS[1..].as_flattened().iter().copied()
}

pub fn run(device: Device, options: &[String]) -> Result<()> {
    let arena = Arena::new(device)?;
    let (linear, pool) = (Linear::new(&arena.stream)?, Pool::new(&arena.stream)?);
    let suite = Suite { between: Between::new(&arena.stream)?, arena, linear, pool };
    if !has(options, "formats") {
        suite.rows(has(options, "--humming"))?;
    }
    if !has(options, "rows") {
        suite.formats()?;
    }
    Ok(())
}

impl Suite {
    /// Enters the product of each of `copies` in turn, once its result is checked.
    fn enter(
        &self,
        contest: &mut Contest<'_, bf16>,
        copies: &[Weights],
        has_between: bool,
    ) -> Result<()> {
        let (stream, layout) = (&self.arena.stream, contest.layout);
        let [x, _] = self.pool.operands(layout, 0)?;
        contest.output.fill(bf16::NAN)?;
        self.linear.run(Layer::new(&x, &copies[0]), &mut contest.output)?;
        let error = error(x, &copies[0].to_dense(stream)?, &contest.output)?;
        ensure!(
            error <= bf16::TOLERANCE,
            "{:?} times {:?} is off by {error:.1e}",
            layout.size,
            copies[0]
        );
        let ((), graph) = stream.capture(|| {
            copies.iter().cycle().take(layout.calls::<bf16>()).try_for_each(|weights| {
                self.linear.run(Layer::new(&x, weights), &mut contest.output)?;
                if has_between { self.between.run(&mut contest.output) } else { Ok(()) }
            })
        })?;
        contest.add_graph(graph, error);
        Ok(())
    }

    /// As many copies as the bf16 weights rotate through.
    fn quantized(&self, n: usize, k: usize, format: Format) -> Result<Vec<Weights>> {
        let layout = Layout::linear([1, n, k]);
        let copy = |call| {
            let [_, dense] = self.pool.operands(layout, call)?;
            Ok(Weights::quantize(&self.arena.stream, dense.t(), format)?)
        };
        (0..layout.calls::<bf16>()).map(copy).collect()
    }

    fn rows(&self, with_humming: bool) -> Result<()> {
        let sizes = |shapes: &mut dyn Iterator<Item = (usize, usize)>| -> Vec<_> {
            let layouts = shapes.flat_map(|(n, k)| [1, 8].map(|m| Layout::linear([m, n, k])));
            layouts.map(|layout| (layout.size, layout.calls::<bf16>())).collect()
        };
        let torch = timed_by("PyTorch", &["quantized.py", "torch"], &sizes(&mut shapes()));
        let humming = with_humming.then(|| {
            timed_by(
                "Humming",
                &["quantized.py", "humming"],
                &sizes(&mut HUMMING_SHAPES.iter().copied()),
            )
        });

        // cuBLAS, 4 bits and FP8; then the same with a kernel between.
        let mut times = HashMap::new();
        for (n, k) in shapes() {
            let all =
                [self.quantized(n, k, Format::int4(128))?, self.quantized(n, k, Format::fp8())?];
            for m in ROWS {
                let mut contest =
                    Contest::with_cublas(&self.arena, &self.pool, Layout::linear([m, n, k]))?;
                all.iter().try_for_each(|copies| self.enter(&mut contest, copies, false))?;
                contest.enter(|x, w, y| {
                    self.arena.cublas.gemm(x, w, y).and_then(|()| self.between.run(y))
                })?;
                all.iter().try_for_each(|copies| self.enter(&mut contest, copies, true))?;
                times.insert(
                    [m, n, k],
                    contest.scores()?.iter().map(|it| it.micros).collect::<Vec<_>>(),
                );
            }
        }

        for m in ROWS {
            let header = [
                "n, k",
                "cuBLAS",
                "PyTorch int4",
                "Humming",
                "int4",
                "FP8",
                "int4 gain",
                "FP8 gain",
                "int4, a kernel between",
                "FP8, a kernel between",
                "faster peer ÷ int4",
            ];
            let (mut table, mut columns) =
                (Table::new(format!("Quantized, m = {m}, µs"), &header), vec![Vec::new(); 5]);
            for (n, k) in shapes() {
                let (size, time) = ([m, n, k], &times[&[m, n, k]]);
                let peers = [torch(size), humming.as_ref().and_then(|humming| humming(size))];
                let over_peer =
                    peers.into_iter().flatten().reduce(f64::min).map(|peer| peer / time[1]);
                let gains = [(0, 1), (0, 2), (3, 4), (3, 5)]
                    .map(|(peer, ours)| Some(time[peer] / time[ours]));
                let gains = [&gains[..], &[over_peer]].concat();
                columns.iter_mut().zip(&gains).for_each(|(column, gain)| column.extend(*gain));
                let figures =
                    [Some(time[0]), peers[0], peers[1], Some(time[1]), Some(time[2])].map(figure);
                let gains = gains.into_iter().map(|gain| gain.map_or("-".into(), ratio));
                table.row([format!("{n}, {k}")].into_iter().chain(figures).chain(gains));
            }
            let means = columns
                .iter()
                .map(|it| if it.is_empty() { "-".into() } else { ratio(geometric_mean(it)) });
            table.row(
                ["geometric mean", "", "", "", "", ""].map(String::from).into_iter().chain(means),
            );
            table.print();
        }
        Ok(())
    }

    fn formats(&self) -> Result<()> {
        // With the top two bits of each byte clear, they are finite as scales and values of any type.
        let mut random = fastrand::Rng::with_seed(3);
        let period: Vec<u8> = (0..1 << 20).map(|_| random.u8(..64)).collect();
        let bytes = DeviceBuffer::from_host(&self.arena.stream, &period.repeat(512))?;
        // For each format, the packed bytes a second of a product, and the source's bytes a second of packing.
        let mut rates = vec![[Vec::new(), Vec::new()]; FORMATS.len()];
        for (n, k) in shapes() {
            let layout = Layout::linear([1, n, k]);
            let (mut contest, mut sizes) =
                (Contest::with_cublas(&self.arena, &self.pool, layout)?, Vec::new());
            for (name, rates) in FORMATS.into_iter().zip(&mut rates) {
                let (source, size) = source(name, n, k, &bytes)?;
                let import = |_| Weights::import(&self.arena.stream, &source);
                import(0)?;
                let start = Instant::now();
                let copies =
                    (0..layout.calls::<bf16>()).map(import).collect::<Result<Vec<_>, _>>()?;
                rates[1].push((size * copies.len()) as f64 / start.elapsed().as_secs_f64());
                sizes.push(copies[0].size_in_bytes() as f64);
                self.enter(&mut contest, &copies, false)?;
            }
            for ((rates, size), score) in rates.iter_mut().zip(sizes).zip(&contest.scores()?[1..]) {
                rates[0].push(1e6 * size / score.micros);
            }
        }
        let header = ["format", "TB/s", "of the first of its width", "packing, GB/s"];
        let mut table = Table::new("Each format at one row, as geometric means", &header);
        for (index, (name, [product, packing])) in FORMATS.into_iter().zip(&rates).enumerate() {
            let (rate, first) = (geometric_mean(product), geometric_mean(&rates[index / 5 * 5][0]));
            table.row([
                name.into(),
                figure(rate / 1e12),
                ratio(rate / first),
                figure(geometric_mean(packing) / 1e9),
            ]);
        }
        table.print();
        Ok(())
    }
}

/// Five of 4 bits, and then those that are held in 8.
const FORMATS: [&str; 9] = [
    "AWQ",
    "compressed-tensors",
    "Q4_0",
    "Q4_K",
    "MXFP4",
    "FP8 by channel",
    "FP8 by block",
    "Q8_0",
    "Q6_K",
];

/// A source of that format, and the size of its tensors. Groups have 128 columns where there is a choice.
fn source<'a>(
    name: &str,
    n: usize,
    k: usize,
    bytes: &'a DeviceBuffer<u8>,
) -> Result<(Source<'a>, usize)> {
    let (mut size, len, group) = (0, n * k, Some(128));
    let mut t = |len: usize| {
        size += len;
        bytes.slice(..len)
    };
    let source = match name {
        "AWQ" => Source::awq(n, k, group, t(len / 2)?, t(len / 256)?, Scales::f16(t(len / 64)?)),
        "compressed-tensors" => {
            Source::compressed_int4(n, k, group, t(len / 2)?, Scales::bf16(t(len / 64)?), None)
        }
        "Q4_0" => Source::gguf(n, k, Gguf::Q4_0, t(len / 32 * 18)?),
        "Q4_K" => Source::gguf(n, k, Gguf::Q4K, t(len / 256 * 144)?),
        "MXFP4" => Source::mxfp4(n, k, t(len / 2)?, t(len / 32)?),
        "FP8 by channel" => Source::fp8(n, k, t(len)?, Scales::bf16(t(2 * n)?)),
        "FP8 by block" => Source::fp8_blocks(n, k, [128; 2], t(len)?, Scales::f32(t(len / 4096)?)),
        "Q8_0" => Source::gguf(n, k, Gguf::Q8_0, t(len / 32 * 34)?),
        _ => Source::gguf(n, k, Gguf::Q6K, t(len / 256 * 210)?),
    }?;
    Ok((source, size))
}

/// ‖y − x·wᵀ‖ ÷ ‖x·wᵀ‖ in f64, over some of the elements.
fn error(x: MatRef<'_, bf16>, w: &Matrix<f32>, y: &Matrix<bf16>) -> Result<f64> {
    let (m, n, mut pairs) = (y.rows(), y.cols(), Vec::new());
    let columns = (0..n).step_by(n / 24 + 1).chain([n - 1]);
    let rows =
        columns.map(|j| Ok((j, w.block(j..=j, ..)?.to_vec()?))).collect::<Result<Vec<_>>>()?;
    for i in [0, m / 2, m - 1] {
        let (x, y) = (x.block(i..=i, ..)?.to_vec()?, y.block(i..=i, ..)?.to_vec()?);
        for (j, w) in &rows {
            let exact: f64 = x.iter().zip(w).map(|(x, &w)| x.to_f64() * f64::from(w)).sum();
            pairs.push((y[*j].to_f64(), exact));
        }
    }
    Ok(relative_error(pairs))
}
