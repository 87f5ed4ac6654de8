//! Column-major BLAS as cuBLAS defines it, with its demands on the arguments asserted.

use num_complex::Complex64 as C;

use super::definition::{Case, conj_if, holds, scaled, substitute};
use crate::lowering::{Argument, Call, Function, OPERANDS, Operation, Program};
use crate::{Diagonal, Side};

/// The case after the program has run on it.
pub(super) fn run(program: &Program, case: &Case) -> Case {
    let mut slots: Vec<_> = case.operands.iter().map(|x| x.memory[x.start..].to_vec()).collect();
    slots.resize(OPERANDS, Vec::new());
    slots.extend(program.scratch.iter().map(|&len| vec![C::from(f64::NAN); len]));
    let mut after = case.clone();
    for call in &program.calls {
        let before = Reader { call: *call, slots: slots.clone() };
        after.result = before.run(case.alpha, case.beta, &mut slots);
    }
    for (operand, slot) in after.operands.iter_mut().zip(&slots) {
        operand.memory[operand.start..].copy_from_slice(slot);
    }
    after.result -= f64::from(case.name == "iamax");
    after
}

/// One call, and the memory as it was before it.
struct Reader {
    call: Call,
    slots: Vec<Vec<C>>,
}

impl Reader {
    fn stored(&self, x: Argument, i: usize, j: usize) -> C {
        assert!(i < x.ld, "a leading dimension is too small in {:?}", self.call);
        self.slots[x.slot][j * x.ld + i]
    }

    /// An element of a vector.
    fn element(&self, x: Argument, index: usize) -> C {
        self.stored(x, 0, index)
    }

    fn operated(x: Argument, i: usize, j: usize, stored: impl Fn(usize, usize) -> C) -> C {
        match x.operation {
            Operation::None => stored(i, j),
            operation => conj_if(operation == Operation::ConjugateTranspose, stored(j, i)),
        }
    }

    fn general(&self, x: Argument, i: usize, j: usize) -> C {
        Self::operated(x, i, j, |i, j| self.stored(x, i, j))
    }

    /// An element of the symmetric, Hermitian or triangular `op(a)`.
    fn square(&self, i: usize, j: usize) -> C {
        use Function::{Hemm, Hemv, Symm, Symv};
        let Call { function, a, triangle, diagonal, .. } = self.call;
        if matches!(function, Symv | Symm | Hemv | Hemm) {
            assert_eq!(a.operation, Operation::None);
        }
        Self::operated(a, i, j, |i, j| match (function, holds(triangle, i, j)) {
            (Hemv | Hemm, _) if i == j => self.stored(a, i, i).re.into(),
            (Hemv | Hemm, false) => self.stored(a, j, i).conj(),
            (Symv | Symm, false) => self.stored(a, j, i),
            (_, false) => C::ZERO,
            _ if i == j && diagonal == Diagonal::Unit => C::ONE,
            _ => self.stored(a, i, j),
        })
    }

    fn product(&self, b: Argument, i: usize, j: usize) -> C {
        match self.call.side {
            Side::Left => (0..self.call.m).map(|p| self.square(i, p) * self.stored(b, p, j)).sum(),
            Side::Right => (0..self.call.n).map(|p| self.stored(b, i, p) * self.square(p, j)).sum(),
        }
    }

    fn solved(&self, len: usize, flip: bool, b: impl Fn(usize) -> C) -> Vec<C> {
        let mut x: Vec<_> = (0..len).map(b).collect();
        substitute(&|i, j| if flip { self.square(j, i) } else { self.square(i, j) }, &mut x);
        x
    }

    /// Writes the call's output, or returns its reduction.
    fn run(&self, alpha: C, beta: C, slots: &mut [Vec<C>]) -> C {
        use Function::*;
        let Call { function, m, n, k, a, b, c, side, triangle, .. } = self.call;
        let sized = m > 0 && n > 0 && (k > 0 || !matches!(function, Gemm | Syrk | Herk));
        assert!(sized || function == ZeroResult, "{:?}", self.call);
        let mut write = |out: Argument, rows, cols, value: &dyn Fn(usize, usize, C) -> C| {
            for (i, j) in (0..rows).flat_map(|i| (0..cols).map(move |j| (i, j))) {
                slots[out.slot][j * out.ld + i] = value(i, j, self.stored(out, i, j));
            }
        };
        let (x, y) = (|e| self.element(a, e), |e| self.element(c, e));
        let times = |v, e| (0..n).map(|p| self.square(e, p) * self.element(v, p)).sum::<C>();
        match function {
            ZeroResult => {}
            Dot | Dotc => return (0..n).map(|e| conj_if(function == Dotc, x(e)) * y(e)).sum(),
            Nrm2 => return (0..n).map(|e| x(e).norm_sqr()).sum::<f64>().sqrt().into(),
            Asum => return (0..n).map(|e| x(e).l1_norm()).sum::<f64>().into(),
            Iamax => {
                let larger = |best, e| if x(e).l1_norm() > x(best).l1_norm() { e } else { best };
                return C::from((0..n).fold(0, larger) as f64 + 1.0);
            }
            Zero => write(Argument { ld: 1, ..c }, 1, n, &|_, _, _| C::ZERO),
            Conjugate => write(c, 1, n, &|_, _, old| old.conj()),
            Axpy => write(c, 1, n, &|_, e, old| alpha * x(e) + old),
            Scal => write(c, 1, n, &|_, _, old| alpha * old),
            Copy => write(c, 1, n, &|_, e, _| x(e)),
            Swap => {
                write(a, 1, n, &|_, e, _| y(e));
                write(c, 1, n, &|_, e, _| x(e));
            }
            Rot => {
                write(a, 1, n, &|_, e, _| alpha * x(e) + beta * y(e));
                write(c, 1, n, &|_, e, _| alpha * y(e) - beta.conj() * x(e));
            }
            Gemv => {
                let (rows, cols) = if a.operation == Operation::None { (m, n) } else { (n, m) };
                write(c, 1, rows, &|_, e, old| {
                    let sum: C =
                        (0..cols).map(|p| self.general(a, e, p) * self.element(b, p)).sum();
                    alpha * sum + scaled(beta, old)
                });
            }
            Ger => write(c, m, n, &|i, j, old| alpha * x(i) * self.element(b, j) + old),
            Symv | Hemv => write(c, 1, n, &|_, e, old| alpha * times(b, e) + scaled(beta, old)),
            Trmv => write(c, 1, n, &|_, e, _| times(c, e)),
            Trsv => write(c, 1, n, &|_, e, _| self.solved(n, false, y)[e]),
            Gemm => write(c, m, n, &|i, j, old| {
                let sum: C = (0..k).map(|p| self.general(a, i, p) * self.general(b, p, j)).sum();
                alpha * sum + scaled(beta, old)
            }),
            Symm | Hemm => {
                write(c, m, n, &|i, j, old| alpha * self.product(b, i, j) + scaled(beta, old));
            }
            Syrk | Herk => write(c, n, n, &|i, j, old| {
                let hermitian = function == Herk;
                let refused =
                    if hermitian { Operation::Transpose } else { Operation::ConjugateTranspose };
                assert_ne!(a.operation, refused);
                let term = |p| self.general(a, i, p) * conj_if(hermitian, self.general(a, j, p));
                match alpha * (0..k).map(term).sum::<C>() + scaled(beta, old) {
                    _ if !holds(triangle, i, j) => old,
                    new if hermitian && i == j => new.re.into(),
                    new => new,
                }
            }),
            Trmm => write(c, m, n, &|i, j, _| alpha * self.product(c, i, j)),
            Trsm => write(c, m, n, &|i, j, _| match side {
                Side::Left => alpha * self.solved(m, false, |p| self.stored(c, p, j))[i],
                Side::Right => alpha * self.solved(n, true, |p| self.stored(c, i, p))[j],
            }),
            Geam => {
                write(c, m, n, &|i, j, _| {
                    alpha * self.general(a, i, j) + beta * self.general(b, i, j)
                });
            }
            CopyMatrix => write(c, m, n, &|i, j, _| self.general(a, i, j)),
        }
        C::ZERO
    }
}
