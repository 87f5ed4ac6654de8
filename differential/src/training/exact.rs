//! Rounding by its definition, and comparing.

use anyhow::{Result, ensure};

use crate::dice::{Dice, fit};
use crate::operands::{Operand, Placed, Style, Type};
use crate::tester::{Limits, Tester};

/// Runs `$body` with `$T` as the Rust type of `$kind`, which is one of those listed.
macro_rules! with_type {
    ($kind:expr, $T:ident in [$($name:ident $type:ty),*], $body:expr) => {
        match $kind {
            $(Type::$name => {
                type $T = $type;
                $body
            })*
            other => anyhow::bail!("{other:?} was drawn"),
        }
    };
    ($kind:expr, $T:ident, $body:expr) => {
        with_type!($kind, $T in [F32 f32, F64 f64, F16 f16, Bf16 bf16, E4m3 F8E4M3, E5m2 F8E5M2], $body)
    };
}
pub(super) use with_type;

/// The nearest element, with ties to even. FP8 saturates.
pub fn nearest(kind: Type, x: f64) -> f64 {
    let (mantissa, least_exponent, largest) = match kind {
        Type::E4m3 => (3, -6, 448.0),
        Type::E5m2 => (2, -14, 57344.0),
        Type::F16 => (10, -14, 65504.0),
        Type::Bf16 => (7, -126, 255.0 * 2f64.powi(120)),
        Type::F32 => (23, -126, f32::MAX.into()),
        _ => return x,
    };
    let exponent = i32::try_from(x.abs().to_bits() >> 52).unwrap_or(0) - 1023;
    let unit = 2f64.powi(exponent.clamp(least_exponent, 200) - mantissa);
    match (x / unit).round_ties_even() * unit {
        beyond if beyond.abs() > largest => {
            if kind.is_fp8() { largest } else { f64::INFINITY }.copysign(x)
        }
        rounded => rounded,
    }
}

/// Batches, rows and columns: often past one tile of the kernel, and sometimes empty.
pub fn draw_size(dice: &mut Dice, limits: Limits) -> [usize; 3] {
    let batches = dice.pick(&[1, 1, 1, 1, 2, 3, 7, 0]);
    let [rows, cols] = [(); 2].map(|()| match dice.below(3) {
        0 => dice.extent(),
        1 => 8 * (1 + dice.below(40)),
        _ => 1 + dice.below(300),
    });
    let least = usize::from(limits.wide.is_some());
    let budget = dice.budget(limits.elements).max(100_000);
    fit([batches, rows, cols], budget, |size| size.iter().map(|extent| extent.max(&1)).product())
        .map(|it| it.max(least))
}

pub fn draw_style(dice: &mut Dice) -> Style {
    Style { unaligned: dice.pick(&[0, 0, 0, 1, 4]), overlapping: false }
}

/// Checks the guards of `placed`, and that each element is within the bounds that `right` gives. NaN asks for NaN.
pub fn compare(
    tester: &Tester,
    (name, placed, before): (&str, &mut Placed, &Operand),
    right: impl Fn([usize; 3]) -> [f64; 2],
) -> Result<Operand> {
    let after = tester.memory.take(placed, before)?;
    for at in after.positions() {
        let (got, [least, most]) = (after.get(at).re, right(at));
        let is_right = if least.is_nan() { got.is_nan() } else { least <= got && got <= most };
        ensure!(is_right, "{name} has {got} at {at:?}, and not {least} to {most}");
    }
    Ok(after)
}

/// Bounds on the sum of each column of all the matrices, added in any order in the type `kind`.
pub fn column_sums(of: &Operand, kind: Type) -> Vec<[f64; 2]> {
    let mut columns = vec![Vec::new(); of.layout.cols];
    of.positions().for_each(|at| columns[at[2]].push(of.get(at).re));
    let bounds = |column: Vec<f64>| {
        let (sum, size) = (sum_by_halves(&column), column.iter().map(|x| x.abs()).sum::<f64>());
        let is_whole = column.iter().all(|x| x.fract() == 0.0);
        let error = if is_whole && size < 1e7 {
            0.0
        } else {
            size * if kind == Type::F64 { 1e-13 } else { 1e-5 }
        };
        [sum - error, sum + error]
    };
    columns.into_iter().map(bounds).collect()
}

/// A running sum of many equal terms would drift further than the result under test may.
fn sum_by_halves(terms: &[f64]) -> f64 {
    let (first, second) = terms.split_at(terms.len() / 2);
    if first.is_empty() { terms.iter().sum() } else { sum_by_halves(first) + sum_by_halves(second) }
}

/// The largest size, or NaN if there is one.
pub fn largest(values: impl Iterator<Item = f64>) -> f64 {
    nearest(Type::F32, values.map(f64::abs).max_by(f64::total_cmp).unwrap_or(0.0))
}
