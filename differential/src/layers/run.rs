//! Asks ignis for a case's weights and product.

use anyhow::{Result, ensure};
use ignis::linear::{Float, Input, Layer, Linear, Weights};
use ignis::mem::resource::MIN_ALIGNMENT;
use ignis::prelude::*;

use super::case::{Activation, Case};
use super::judge::{Data, round};
use super::routing::{Routing, Way};
use super::weights::{make, matrix};
use crate::operands::{Layout, NAN, Operand, Placed, Type, integer};
use crate::products::INPUT_TYPE;
use crate::tester::{Tester, Verdict};

/// The manual lets more rows than this use weights that are rounded to x's type.
const MOST_EXACT_ROWS: usize = 192;

pub fn check(case: &Case, tester: &Tester) -> Result<Verdict> {
    match (case.x.kind, case.y.kind) {
        (Type::F16, Type::F16) => check_typed::<f16, f16>(case, tester),
        (Type::F16, _) => check_typed::<f16, f32>(case, tester),
        (_, Type::Bf16) => check_typed::<bf16, bf16>(case, tester),
        _ => check_typed::<bf16, f32>(case, tester),
    }
    .map(|()| Verdict::Right)
}

fn check_typed<X: Input<Y>, Y: Float>(case: &Case, tester: &Tester) -> Result<()> {
    INPUT_TYPE.set(case.x.kind);
    let (memory, random) = (&tester.memory, &mut fastrand::Rng::with_seed(case.data_seed));
    let (m, n, k) = (case.y.rows, case.y.cols, case.x.cols);
    let (weights, values) = make(case, case.weights, tester, random)?;
    let unpacked = weights.to_dense::<X>(&memory.stream)?.to_vec()?;
    let is_rounded = |(got, &value): (&X, &f32)| {
        case.x.kind.decode(bytemuck::bytes_of(got)).re == round(case.x.kind, value.into())
    };
    ensure!(
        unpacked.iter().zip(&values).all(is_rounded),
        "a weight was not rounded once to x's type"
    );
    let (gate, gate_values) =
        case.gate.map(|gate| make(case, gate, tester, random)).transpose()?.unzip();

    let (x_rows, slots, tokens) = (case.x.rows, m.max(case.x.rows), m.min(case.x.rows));
    let routing = case.mixture.map(|mixture| Routing::new(mixture, slots, random));
    let (numbers, gates) =
        routing.as_ref().map_or((&[][..], &[][..]), |it| (&it.numbers, &it.gates));
    let numbers = DeviceBuffer::from_host(&memory.stream, numbers)?;
    let gates = DeviceBuffer::from_host(&memory.stream, gates)?;

    let nan_at =
        (case.has_nan && x_rows * k > 0).then(|| [0, random.usize(..x_rows), random.usize(..k)]);
    let mut small = |layout: Layout, nan_at| {
        Operand::new(
            layout,
            |at| if Some(at) == nan_at { NAN } else { integer(random, layout.kind, 3) },
        )
    };
    let data = Data {
        x: small(case.x, nan_at),
        y: if case.accumulates { small(case.y, None) } else { Operand::new(case.y, |_| NAN) },
        biases: case.biases.map(|bias| bias.map(|bias| small(bias, None))),
        weights: [Some(values), gate_values],
        routing,
    };
    let place =
        |bias: &Option<Operand>| bias.as_ref().map(|bias| memory.place(bias, false)).transpose();
    let (x, biases) =
        (memory.place(&data.x, false)?, [place(&data.biases[0])?, place(&data.biases[1])?]);
    let mut y = memory.place(&data.y, false)?;

    let (got, peak) = tester.with_resource(|resource| {
        let mut linear = Linear::new_in(&memory.stream, resource)?;
        linear.set_batch_invariant(case.batch_invariant);
        linear.set_workspace_limit(case.workspace_limit.unwrap_or(linear.workspace_limit()));
        // Computes y in pieces of tokens that end at these.
        let mut run = |ends: &[usize], captured| {
            y.reset(&data.y)?;
            let starts = [0].into_iter().chain(ends.iter().copied());
            for (start, &end) in starts.zip(ends) {
                let of = |all: usize| start * all / tokens.max(1)..end * all / tokens.max(1);
                let (x, rows) = (matrix::<X>(&x)?.block(of(x_rows), ..)?, of(m));
                let layer = layer::<X, Y>(case, &x, (&weights, gate.as_ref()), &biases)?;
                let layer = match case.mixture.map(|mixture| mixture.way) {
                    None => layer,
                    Some(Way::Routed) => layer.routed(numbers.slice(of(slots))?),
                    Some(Way::Combined) => {
                        layer.combined(numbers.slice(of(slots))?, gates.slice(of(slots))?)
                    }
                    Some(Way::Grouped) => layer.grouped(&numbers),
                };
                let y =
                    MatMut::strided(y.slice_mut()?, m, n, case.y.stride)?.into_block(rows, ..)?;
                tester.queue(captured, || Ok(linear.run(layer, y)?))?;
            }
            memory.take(&mut y, &data.y)
        };
        let got = run(&[tokens], false)?;
        let report = linear.check_routing().err().map(|error| error.to_string());
        let fault = data.routing.as_ref().and_then(|it| it.fault.as_deref()).filter(|_| m * n > 0);
        let reported = report.as_deref().and_then(|report| report.split(',').next());
        ensure!(reported == fault && linear.check_routing().is_ok(), "{report:?}, not {fault:?}");
        ensure!(
            run(&[tokens], case.captured)?.is_identical_to(&got),
            "a second run gave other bits"
        );
        if case.batch_invariant && case.mixture.is_none_or(|it| it.way != Way::Grouped) {
            let first = tokens.min(1);
            let is_same =
                run(&[first, first.max(tokens / 3), tokens], false)?.is_identical_to(&got);
            ensure!(is_same, "rows gave other bits beside other rows");
        }
        Ok(got)
    })?;
    // One token's rows of x, with padding between groups, and of sums; or cuBLAS's least workspace.
    let for_token = case.mixture.map_or(1, |mixture| mixture.chosen) * (4 * k + 8 * n + 128);
    // A graph's arena rounds that up, and the `Linear` has two words of its own for routing faults.
    let for_token = for_token.next_multiple_of(MIN_ALIGNMENT) + 16;
    let floor = for_token.max(if m > MOST_EXACT_ROWS { 64 << 10 } else { 0 });
    let limit = case.workspace_limit.unwrap_or(256 << 20);
    ensure!(peak <= limit + floor, "the scratch had {peak} bytes");

    let may_round = m > MOST_EXACT_ROWS && !case.batch_invariant && case.mixture.is_none();
    match data.judge(case, Type::F32, &got) {
        Err(_) if may_round => data.judge(case, case.x.kind, &got),
        verdict => verdict,
    }
}

fn layer<'a, X: Input<Y>, Y: Float>(
    case: &Case,
    x: &'a MatRef<'_, X>,
    (weights, gate): (&'a Weights, Option<&'a Weights>),
    [bias, gate_bias]: &'a [Option<Placed>; 2],
) -> Result<Layer<'a, X, Y>> {
    let mut layer = Layer::new(x, weights);
    if let Some(gate) = gate {
        layer = layer.gate(gate);
    }
    if let Some(bias) = bias {
        layer = layer.bias(bias.slice()?);
    }
    if let Some(bias) = gate_bias {
        layer = layer.gate_bias(bias.slice()?);
    }
    if case.accumulates {
        layer = layer.accumulate();
    }
    Ok(match case.activation {
        Activation::Default => layer,
        Activation::Relu => layer.relu(),
        Activation::Gelu => layer.gelu(),
        Activation::Silu => layer.silu(),
    })
}
