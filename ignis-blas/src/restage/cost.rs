//! Whether restaging pays.
//!
//! The rates were fitted to `cargo xtask bench sweep --routes 7 400` on an H200, so that no shape loses,
//! and are scaled by the card's multiprocessors and bandwidth.
//! Before Hopper the aligned kernels are much less ahead, so there restaging must gain more.

use super::Restaging;
use super::layout::Weights;
use crate::gemv::Card;
use crate::product::{Operand, Problem};

/// Multiply-adds a microsecond on one multiprocessor: with lines aligned to 16, 4 and 2 bytes.
const ALIGNED_RATE: f64 = 2.4e6;
const PAIRED_RATE: f64 = 0.8e6;
const SINGLE_RATE: f64 = 0.38e6;
/// Microseconds.
const PRODUCT_LAUNCH: f64 = 2.7;
const UNALIGNED_LAUNCH: f64 = 4.0;
const COPY_LAUNCH: f64 = 1.8;

impl Restaging {
    pub(crate) fn pays(&self, card: &Card) -> bool {
        // For a single row or column cuBLASLt has kernels that do not mind the alignment.
        let (m, n, _) = self.problem.size();
        m.min(n) > 1 && 1.1 * self.restaged_time(card) < direct_time(&self.problem, card)
    }

    fn restaged_time(&self, card: &Card) -> f64 {
        let [batches, down, across] = self.counts().map(|count| count as f64);
        let [a, b, d, _] = self.regions().map(|bytes| bytes as f64);
        let panels = batches * down * across;
        // `b` is staged for each column of panels, and `a` for each panel unless they are one row.
        let copied =
            batches * (a * if down > 1.0 { down * across } else { 1.0 } + b * across) + d * panels;
        let copies = f64::from(u8::from(a + b > 0.0) + u8::from(self.stage_d));
        let tail = if self.weights == Weights::StagedTail { 2.0 * PRODUCT_LAUNCH } else { 0.0 };
        let rate = if card.arch.major() >= 9 { ALIGNED_RATE } else { 1.2 * PAIRED_RATE };
        panels * (PRODUCT_LAUNCH + copies * COPY_LAUNCH)
            + tail
            + 2.0 * copied / (0.7e-6 * card.bandwidth)
            + work_time(&self.problem, card, rate, 0.8)
    }
}

fn direct_time(problem: &Problem, card: &Card) -> f64 {
    let paired = |operand: Operand| {
        let whole = |elements: usize| (elements * operand.kind.size()).is_multiple_of(4);
        operand.batch_alignment() >= 4
            && whole(operand.shape.stride)
            && whole(operand.shape.stored().1)
    };
    let all_paired = [problem.a, problem.b, problem.c, problem.d].into_iter().all(paired);
    let (rate, share) = if all_paired { (PAIRED_RATE, 0.6) } else { (SINGLE_RATE, 0.4) };
    UNALIGNED_LAUNCH + work_time(problem, card, rate, share)
}

/// The longer of the arithmetic, in whole tiles, and of moving the operands at a share of the bandwidth.
fn work_time(problem: &Problem, card: &Card, rate: f64, share: f64) -> f64 {
    let (m, n, k) = problem.size();
    let batches = problem.d.shape.batches as f64;
    let [tiled_m, tiled_n] = [m, n].map(|extent| extent.next_multiple_of(64) as f64);
    let [m, n, k] = [m, n, k].map(|extent| extent as f64);
    let bytes = 2.0 * k * (m + n) + m * n * problem.d.kind.size() as f64;
    batches
        * (tiled_m * tiled_n * k / (rate * card.sms as f64))
            .max(bytes / (share * 1e-6 * card.bandwidth))
}
