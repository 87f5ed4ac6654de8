//! What training adds to the products and routines.
//!
//! `elements` has the casts, the column sums and the 16-bit routines. `fused` has products with extras, with FP8
//! scales or with an FP8 output, and `batches` those of nested and unrelated matrices. `exact` is what they share.

mod batches;
mod elements;
mod exact;
mod fused;

use anyhow::Result;

use crate::dice::Dice;
use crate::tester::{Limits, Tester, Verdict};

#[derive(Debug)]
pub enum Case {
    Cast(elements::Cast),
    Vectors(elements::Vectors),
    Fused(Box<fused::Fused>),
    Batches(batches::Batches),
}

impl Case {
    pub fn draw(dice: &mut Dice, limits: Limits, only_elements: bool) -> Self {
        match dice.below(if only_elements || limits.wide.is_some() { 5 } else { 10 }) {
            0..=2 => Self::Cast(elements::Cast::draw(dice, limits)),
            3 | 4 => Self::Vectors(elements::Vectors::draw(dice, limits)),
            5..=7 => Self::Fused(fused::Fused::draw(dice, limits).into()),
            _ => Self::Batches(batches::Batches::draw(dice)),
        }
    }
}

pub fn check(case: &Case, tester: &Tester) -> Result<Verdict> {
    match case {
        Case::Cast(case) => case.check(tester),
        Case::Vectors(case) => case.check(tester),
        Case::Fused(case) => return case.check(tester),
        Case::Batches(case) => case.check(tester),
    }
    .map(|()| Verdict::Right)
}
