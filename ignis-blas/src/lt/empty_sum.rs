//! Products with k = 0, for which cuBLASLt has no algorithm in several types. They run on zeros
//! instead, so that β, the bias and the activation still apply.

use crate::Shape;
use crate::product::{Operand, Problem};

/// The least k that every type accepts.
const DEPTH: usize = 16;

/// The problem that cuBLASLt is given, and the bytes of zeros that serve as both of its operands.
pub(super) fn stand_in(problem: &Problem) -> (Problem, usize) {
    let (m, n, 0) = problem.size() else { return (*problem, 0) };
    let a = Operand::new(problem.a.kind, Shape::new(m, DEPTH), 0);
    let b = Operand::new(problem.b.kind, Shape::new(n, DEPTH).t(), 0);
    (Problem { a, b, ..*problem }, (m.max(n) * DEPTH * a.kind.size()).next_multiple_of(256))
}
