//! Experts with hundreds of rows each, which on Hopper have a tiling that the random cases are too small for. Every
//! element is compared with the same layer run on a few tokens at a time, as those cases do run it.

use ignis::linear::{Format, Gguf, Input, Layer, Linear, NO_EXPERT, Source, Weights};
use ignis::prelude::*;

const EXPERTS: usize = 5;
const TOKENS: usize = 1500;
const CHOSEN: usize = 2;
const N: usize = 2050;

/// If `is_invariant`, they must be equal.
pub fn check<X: Input<f32>>(plain: Format, round: fn(f32) -> X, is_invariant: bool) {
    let stream = Stream::new(Device::new(0).unwrap()).unwrap();
    let (mut linear, mut random) = (Linear::new(&stream).unwrap(), fastrand::Rng::with_seed(9));
    linear.set_batch_invariant(is_invariant);
    let floats: Vec<_> = (0..100_003).map(|_| 2.0 * random.f32() - 1.0).collect();
    let values: Vec<X> = floats.iter().copied().map(round).collect();
    let values = DeviceBuffer::from_host(&stream, &values.repeat(50)).unwrap();
    let floats = DeviceBuffer::from_host(&stream, &floats).unwrap();
    // The last expert gets no rows, and the first the most.
    let choices = [NO_EXPERT, 0, 0, 0, 1, 1, 2, 3];
    let ids: Vec<_> = (0..TOKENS * CHOSEN).map(|_| choices[random.usize(..8)]).collect();
    let ids = DeviceBuffer::from_host(&stream, &ids).unwrap();
    // With the top two bits of each byte clear, they are finite as scales.
    let blocks: Vec<u8> = (0..5 << 20).map(|_| random.u8(..64)).collect();

    // A batch-invariant product has that tiling only if its teams of warps do not share k.
    let k = if is_invariant { 104 } else { 424 };
    let pack = |format: Option<Format>, start: usize| match format {
        Some(format) => {
            let dense = MatRef::new(values.slice(start..).unwrap(), EXPERTS * N, k).unwrap();
            Weights::quantize_experts(&stream, dense, EXPERTS, format).unwrap()
        }
        None => {
            let each = blocks[start..].chunks(N * 2 * 210).take(EXPERTS);
            let sources: Vec<_> =
                each.map(|it| Source::gguf(N, 512, Gguf::Q6K, it).unwrap()).collect();
            Weights::import_experts(&stream, &sources).unwrap()
        }
    };
    for format in [Some(plain), Some(Format::int4(128)), Some(Format::int8(32)), None] {
        let [weights, gate] = [1000, 3000].map(|start| pack(format, start));
        let x = MatRef::new(&values, TOKENS * CHOSEN, weights.cols()).unwrap();
        let run = |is_up: bool, step: usize| -> ignis::Result<Vec<f32>> {
            let rows = if is_up { TOKENS * CHOSEN } else { TOKENS };
            let mut y = Matrix::from_host(&stream, rows, N, &vec![0.5f32; rows * N])?;
            for first in (0..TOKENS).step_by(step) {
                let (tokens, slots) =
                    (first..first + step, CHOSEN * first..CHOSEN * (first + step));
                let (ids, gates) = (ids.slice(slots.clone())?, floats.slice(slots.clone())?);
                let [from, to] = if is_up { [tokens, slots] } else { [slots, tokens] };
                let x = x.block(from, ..)?;
                let layer = Layer::new(&x, &weights).bias(floats.slice(..EXPERTS * N)?);
                let layer = match is_up {
                    true => layer.gate(&gate).routed(ids),
                    false => layer.combined(ids, gates),
                };
                linear.run(layer.accumulate(), y.block_mut(to, ..)?)?;
            }
            Ok(y.to_vec()?)
        };
        for is_up in [true, false] {
            let [got, expected] = [TOKENS, 20].map(|step| run(is_up, step).unwrap());
            for (row, (got, expected)) in got.chunks(N).zip(expected.chunks(N)).enumerate() {
                let largest = expected.iter().fold(0.0f32, |most, it| it.abs().max(most));
                let slack = if is_invariant { 0.0 } else { 1e-5 * largest };
                let is_near = |(a, b): (&f32, &f32)| (a - b).abs() <= slack;
                assert!(got.iter().zip(expected).all(is_near), "row {row} of {weights:?}, {is_up}");
            }
        }
    }
}
