//! Lowers each routine other than the products.

mod shapes;
#[cfg(test)]
mod tests;

use super::program::View;
use super::{Argument, Call, Function, OPERANDS, Operation, Program};
use crate::{Diagonal, Result, Shape, Side, Triangle};

/// A row-major routine. Its operands are those of the [`Blas`](crate::Blas) method, in order.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Routine {
    /// One that vectors alone take part in, so that it is cuBLAS's own.
    Vector(Function),
    Gemv,
    Ger {
        conjugate: bool,
    },
    Symv(Symmetry),
    Trv(Triangular),
    Symm(Side, Symmetry),
    Syrk(Symmetry),
    Trm(Side, Triangular),
    Geam,
    Transpose,
}

/// A symmetric or Hermitian matrix, given by one triangle. A real one is never called Hermitian.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Symmetry {
    pub(crate) triangle: Triangle,
    pub(crate) hermitian: bool,
}

/// A triangular matrix, and whether to solve with it or multiply by it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Triangular {
    pub(crate) triangle: Triangle,
    pub(crate) diagonal: Diagonal,
    pub(crate) solve: bool,
}

impl Routine {
    /// Checks the operands' shapes against each other, and gives the calls that do the work.
    pub(crate) fn lower(self, shapes: &[Shape]) -> Result<Program> {
        // The last operand, which is the output if there is one, fills the places that are left.
        let views: [View; OPERANDS] = std::array::from_fn(|index| {
            let slot = index.min(shapes.len() - 1);
            View { slot, shape: shapes[slot] }
        });
        shapes::check(self, views.map(|view| view.shape))?;
        let [first, second, out] = views;
        let mut program = Program::default();
        if out.shape.is_empty() {
            if self.reduces() {
                program.calls.push(Call::on(Function::ZeroResult, out));
            }
            return Ok(program);
        }
        let p = &mut program;
        let call = match self {
            Self::Vector(function) => {
                let x = p.vector(first);
                let y = if shapes.len() == 1 { x } else { p.vector(out) };
                Call { a: x.stored(), ..Call::on(function, y) }
            }
            Self::Gemv => gemv(p, first, second, out)?,
            Self::Ger { conjugate } => ger(p, conjugate, first, second, out),
            Self::Symv(symmetry) => symv(p, symmetry, first, second, out)?,
            Self::Trv(form) => trv(p, form, first, out)?,
            Self::Symm(side, symmetry) => symm(p, side, symmetry, first, second, out)?,
            Self::Syrk(symmetry) => syrk(p, symmetry, first, out)?,
            Self::Trm(side, form) => trm(p, side, form, first, out)?,
            Self::Geam => Call {
                a: p.transposable(first)?.transposed()?,
                b: p.transposable(second)?.transposed()?,
                ..Call::on(Function::Geam, out)
            },
            Self::Transpose => Call {
                a: p.transposable(View { shape: first.shape.t(), ..first })?.transposed()?,
                ..Call::on(Function::CopyMatrix, out)
            },
        };
        program.calls.push(call);
        Ok(program)
    }

    pub(crate) fn reduces(self) -> bool {
        use Function::{Asum, Dot, Dotc, Iamax, Nrm2};
        matches!(self, Self::Vector(Dot | Dotc | Nrm2 | Asum | Iamax))
    }
}

fn is_adjoint(a: View) -> bool {
    a.shape.transposed && a.shape.conjugated
}

/// Before CUDA 13.4, `gemv` indexes its output with 32 bits (NVIDIA's bug 6207926), so a strided one that
/// spans more is packed first. The tests' small vectors must take that path too.
const MAX_GEMV_SPAN: usize = if cfg!(test) { 8 } else { i32::MAX as usize };

fn gemv(program: &mut Program, a: View, x: View, y: View) -> Result<Call> {
    let (a, x) = if x.shape.is_empty() {
        (program.zeros(y.shape.rows), program.zeros(1))
    } else {
        (a, program.vector(x))
    };
    if is_adjoint(a) {
        // No operation gives A itself, but one gives Aᵀ, for yᵀ = xᵀ·Aᵀ.
        let k = x.shape.rows;
        return Ok(Call { k, a: x.stored(), b: a.transposed()?, ..Call::on(Function::Gemm, y) });
    }
    let (n, m) = a.shape.stored();
    let call = Call { m, n, a: a.itself()?, b: x.stored(), ..Call::on(Function::Gemv, y) };
    if call.c.ld == 1 || y.shape.rows.saturating_mul(call.c.ld) <= MAX_GEMV_SPAN {
        return Ok(call);
    }
    let packed = program.packed(y);
    program.calls.push(Call { c: packed.stored(), ..call });
    Ok(Call { a: packed.stored(), ..Call::on(Function::Copy, y) })
}

/// Aᵀ += α·y·xᵀ. cuBLAS's `gerc` would conjugate the wrong vector.
fn ger(program: &mut Program, conjugate: bool, x: View, mut y: View, a: View) -> Call {
    y.shape.conjugated ^= conjugate;
    let (x, y) = (program.vector(x), program.vector(y));
    Call { a: y.stored(), b: x.stored(), ..Call::on(Function::Ger, a) }
}

fn symv(program: &mut Program, symmetry: Symmetry, a: View, x: View, y: View) -> Result<Call> {
    let x = program.vector(x);
    if symmetry.hermitian && a.shape.transposed == a.shape.conjugated {
        // What is stored is the conjugate of A, which is Aᵀ.
        return symm(program, Side::Left, symmetry, a, x, y);
    }
    let a = program.plain_if(a.shape.conjugated && !symmetry.hermitian, a)?;
    let function = if symmetry.hermitian { Function::Hemv } else { Function::Symv };
    let triangle = a.stored_triangle(symmetry.triangle);
    Ok(Call { a: a.stored(), b: x.stored(), triangle, ..Call::on(function, y) })
}

/// Gives the last call. An adjoint is applied as the conjugate of Aᵀ's effect on the conjugate of x.
fn trv(program: &mut Program, form: Triangular, a: View, x: View) -> Result<Call> {
    let call = Call {
        a: if is_adjoint(a) { a.unconjugated() } else { a }.itself()?,
        triangle: a.stored_triangle(form.triangle),
        diagonal: form.diagonal,
        ..Call::on(if form.solve { Function::Trsv } else { Function::Trmv }, x)
    };
    if !is_adjoint(a) {
        return Ok(call);
    }
    let conjugate = Call::on(Function::Conjugate, x);
    program.calls.extend([conjugate, call]);
    Ok(conjugate)
}

/// Whether what is stored, once mirrored, is not the transpose of the view but its conjugate.
fn stores_conjugate(symmetry: Symmetry, a: View) -> bool {
    a.shape.conjugated != (symmetry.hermitian && a.shape.transposed)
}

fn symm(
    program: &mut Program,
    side: Side,
    symmetry: Symmetry,
    a: View,
    b: View,
    c: View,
) -> Result<Call> {
    let a = program.plain_if(stores_conjugate(symmetry, a), a)?;
    let b = program.plain_if(b.shape.transposed || b.shape.conjugated, b)?;
    Ok(Call {
        a: a.stored(),
        b: b.stored(),
        side: side.opposite(),
        triangle: a.stored_triangle(symmetry.triangle),
        ..Call::on(if symmetry.hermitian { Function::Hemm } else { Function::Symm }, c)
    })
}

fn syrk(program: &mut Program, symmetry: Symmetry, a: View, c: View) -> Result<Call> {
    let a = if a.shape.is_empty() {
        program.zeros(c.shape.rows)
    } else {
        program.plain_if(stores_conjugate(symmetry, a), a)?
    };
    let (function, mirror) = if symmetry.hermitian {
        (Function::Herk, Operation::ConjugateTranspose)
    } else {
        (Function::Syrk, Operation::Transpose)
    };
    let operation = if a.shape.transposed { Operation::None } else { mirror };
    Ok(Call {
        k: a.shape.cols,
        a: Argument { operation, ..a.stored() },
        triangle: c.stored_triangle(symmetry.triangle),
        ..Call::on(function, c)
    })
}

fn trm(program: &mut Program, side: Side, form: Triangular, a: View, b: View) -> Result<Call> {
    let a = program.transposable(a)?;
    Ok(Call {
        a: a.transposed()?,
        side: side.opposite(),
        triangle: a.stored_triangle(form.triangle),
        diagonal: form.diagonal,
        ..Call::on(if form.solve { Function::Trsm } else { Function::Trmm }, b)
    })
}
