//! What a layer's output must be.

use anyhow::{Result, ensure};
use ignis::linear::Format;

use super::case::{Activation, Case};
use super::routing::{Routing, Way};
use crate::operands::{Operand, Type, Value};

/// A value, and how far from it an honest computation in f32 may end.
#[derive(Clone, Copy)]
struct Bounded {
    value: f64,
    slack: f64,
}

/// A case's operands on the host. Those that come in pairs are the weights' and the gate's.
pub struct Data {
    pub x: Operand,
    pub y: Operand,
    pub biases: [Option<Operand>; 2],
    pub weights: [Option<Vec<f32>>; 2],
    pub routing: Option<Routing>,
}

impl Data {
    /// `rounding` is the type that the weights were rounded to first.
    pub fn judge(&self, case: &Case, rounding: Type, got: &Operand) -> Result<()> {
        let (m, n, k) = (case.y.rows, case.y.cols, case.x.cols);
        let x: Vec<_> = self.x.positions().map(|at| self.x.get(at).re).collect();
        let size = |i: usize| x[i * k..][..k].iter().map(|x| x.abs()).sum();
        let x_sizes: Vec<f64> = (0..case.x.rows).map(size).collect();
        let (experts, chosen) = case.mixture.map_or((1, 1), |it| (it.experts, it.chosen));
        let way = case.mixture.map(|mixture| mixture.way);
        // The reader rounds a code times any f32, where the kernel scales the exact sum of codes.
        let is_approximate = [Some(case.weights), case.gate].map(|it| {
            rounding == Type::F32 && it.is_some_and(|it| it.is_wild && it.scale == Type::F32)
        });
        for j in 0..n {
            let rows = [0, 1].map(|side| {
                let all = self.weights[side].as_ref()?;
                let of_expert =
                    |e| Row::new(&all[(e * n + j) * k..][..k], rounding, is_approximate[side]);
                Some((0..experts).map(of_expert).collect::<Vec<_>>())
            });
            let of_slot = |slot: usize| {
                let expert =
                    self.routing.as_ref().map_or(Some(0), |routing| routing.experts[slot])?;
                let i = if way == Some(Way::Routed) { slot / chosen } else { slot };
                let [own, gate] = [0, 1].map(|side| {
                    let bias =
                        self.biases[side].as_ref().map(|bias| bias.get([0, expert * n + j, 0]).re);
                    let sum = rows[side].as_ref()?[expert].times(&x[i * k..][..k], x_sizes[i]);
                    Some(bias.map_or(sum, |bias| sum.plus(Bounded::exact(bias))))
                });
                Some(match gate {
                    Some(gate) => gate.activated(case.activation, Activation::Silu).times(own?),
                    None => own?.activated(case.activation, Activation::Default),
                })
            };
            for i in 0..m {
                let mut want = match self.routing.as_ref().filter(|_| way == Some(Way::Combined)) {
                    Some(Routing { gates, .. }) => (i * chosen..(i + 1) * chosen)
                        .filter_map(|slot| {
                            Some(of_slot(slot)?.times(Bounded::exact(gates[slot].into())))
                        })
                        .fold(Bounded::exact(0.0), Bounded::plus),
                    None => of_slot(i).unwrap_or(Bounded::exact(0.0)),
                };
                if case.accumulates {
                    want = want.plus(Bounded::exact(self.y.get([0, i, j]).re));
                }
                let [least, most] =
                    [-want.slack, want.slack].map(|by| round(case.y.kind, want.value + by));
                let got = got.get([0, i, j]).re;
                let is_right =
                    if want.value.is_nan() { got.is_nan() } else { (least..=most).contains(&got) };
                ensure!(is_right, "y[{i}, {j}] is {got}, not {} ± {}", want.value, want.slack);
            }
        }
        Ok(())
    }
}

pub fn round(kind: Type, value: f64) -> f64 {
    kind.round(Value::from(value)).re
}

/// One row of weights.
struct Row {
    values: Vec<f64>,
    largest: f64,
    /// The largest power of two that divides them all, or 0 if they are only near the true weights.
    quantum: f64,
}

impl Row {
    fn new(weights: &[f32], rounding: Type, is_approximate: bool) -> Self {
        let values: Vec<_> = weights.iter().map(|&weight| round(rounding, weight.into())).collect();
        let mut quantum = 1.0;
        for value in &values {
            while (value / quantum).fract() != 0.0 {
                quantum /= 2.0;
            }
        }
        let quantum = if is_approximate { 0.0 } else { quantum };
        Self { largest: values.iter().fold(0.0, |most, it| it.abs().max(most)), quantum, values }
    }

    /// x is whole numbers, whose magnitudes add up to `x_size`.
    fn times(&self, x: &[f64], x_size: f64) -> Bounded {
        let (value, size) =
            (self.values.iter().zip(x).map(|(w, x)| w * x).sum(), self.largest * x_size);
        let is_exact = size <= self.quantum * f64::from(1 << 22);
        Bounded { value, slack: if is_exact { 0.0 } else { size / f64::from(1 << 20) } }
    }
}

impl Bounded {
    /// After one more operation in f32.
    fn rounded(value: f64, slack: f64) -> Self {
        let is_exact = slack == 0.0 && round(Type::F32, value) == value;
        Self {
            value,
            slack: if is_exact { 0.0 } else { slack + value.abs() * f64::from(f32::EPSILON) },
        }
    }

    fn exact(value: f64) -> Self {
        Self { value, slack: 0.0 }
    }

    fn plus(self, other: Self) -> Self {
        Self::rounded(self.value + other.value, self.slack + other.slack)
    }

    fn times(self, other: Self) -> Self {
        let slack = self.slack * (other.value.abs() + other.slack) + other.slack * self.value.abs();
        Self::rounded(self.value * other.value, slack)
    }

    fn activated(self, chosen: Activation, default: Activation) -> Self {
        let Self { value, slack } = self;
        let z = match if chosen == Activation::Default { default } else { chosen } {
            Activation::Default => return self,
            Activation::Relu => {
                return Self { value: if value < 0.0 { 0.0 } else { value }, slack };
            }
            Activation::Gelu => 1.595_769_121_6 * (value + 0.044_715 * value.powi(3)),
            Activation::Silu => value,
        };
        Self::rounded(value / (1.0 + (-z).exp()), 1.2 * slack + 1e-6 * value.abs().min(20.0))
    }
}

/// Checks that each weight is the nearest that its group's range allows.
pub fn check_rounding(
    format: Format,
    group: Option<usize>,
    dense: &Operand,
    weights: &[f32],
) -> Result<()> {
    let (values, k): (Vec<_>, _) =
        (dense.positions().map(|at| dense.get(at).re).collect(), dense.layout.cols.max(1));
    let group = group.unwrap_or(k);
    for (values, weights) in values.chunks(k).zip(weights.chunks(k)) {
        for (values, weights) in values.chunks(group).zip(weights.chunks(group)) {
            let [above, below] =
                [1.0, -1.0].map(|sign| values.iter().fold(0.0, |most, it| (it * sign).max(most)));
            for (value, &weight) in values.iter().zip(weights) {
                let step = match format {
                    Format::F16 => 2.0 * (round(Type::F16, *value) - value).abs(),
                    Format::Bf16 => 2.0 * (round(Type::Bf16, *value) - value).abs(),
                    Format::Int4 { .. } => (above + below) / 15.0,
                    Format::Int8 { .. } => above.max(below) / 127.0,
                    _ => (value.abs() / 8.0).max(above.max(below) / 448.0 / 512.0),
                };
                // The scale is rounded up to bf16, whose subnormal numbers are 2⁻¹³³ apart.
                let step = (1.008 * step).max(step + 2f64.powi(-133));
                let is_near = (f64::from(weight) - value).abs() <= step / 2.0;
                ensure!(is_near, "{value} became {weight}, with steps of {step}");
            }
        }
    }
    Ok(())
}
