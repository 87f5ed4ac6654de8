//! Column-major BLAS as cuBLAS defines it, with its demands on the arguments checked.
//!
//! `level1`, `level2` and `level3` have the functions. They check and claim their operands through a `Call`,
//! and leave the arithmetic to `formulas`.

#![allow(clippy::too_many_arguments, reason = "they are cuBLAS's")]

use std::cell::{Cell, RefCell};

use ignis_differential::{Type, Value};

use self::formulas::{Matrix, Places, read};
use crate::cublaslt::operated;
use crate::memory::{Grid, claim, is_on_the_stack, product, require, scaled};

thread_local! {
    /// The pointer mode of the handle that this thread used last.
    static SCALARS_ARE_ON_DEVICE: Cell<bool> = const { Cell::new(false) };
    /// The handle that this thread used last.
    static HANDLE: Cell<usize> = const { Cell::new(0) };
    /// The handles that have kept a part of a workspace, and so refuse another.
    pub static SPOILT: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

pub fn spoil_last_handle() {
    SPOILT.with_borrow_mut(|spoilt| spoilt.push(HANDLE.get()));
}

/// A handle, and the element type of the function that it was passed to.
#[derive(Clone, Copy)]
struct Call {
    stream: usize,
    kind: Type,
}

fn conj_if(conjugate: bool, value: Value) -> Value {
    if conjugate { value.conj() } else { value }
}

impl Call {
    /// A column of scalars or results, which must be where the pointer mode says.
    fn scalars(self, at: usize) -> Grid {
        require(is_on_the_stack(at) != SCALARS_ARE_ON_DEVICE.get(), "the pointer mode is wrong");
        Grid::column_major(self.kind, at, 0)
    }

    fn scalar(self, at: usize) -> Value {
        self.scalars(at).get(0, 0)
    }

    fn real_if(self, real: bool) -> Self {
        if real { self.real() } else { self }
    }

    fn real(self) -> Self {
        Self { kind: self.kind.real(), ..self }
    }

    fn matrix(self, start: usize, ld: usize, rows: usize, cols: usize) -> Grid {
        require(
            rows > 0 && cols > 0 && ld >= rows,
            "a size is 0, or a leading dimension too small",
        );
        Grid::column_major(self.kind, start, ld).claimed(self.stream, rows, cols).narrow(rows, cols)
    }

    fn dense(self, start: usize, ld: usize, n: usize) -> impl Places {
        let all = self.matrix(start, ld, n, n);
        move |i, j| all.at(i, j)
    }

    fn square(self, start: usize, ld: usize, n: usize) -> impl Matrix {
        read(self.dense(start, ld, n))
    }

    /// One column, of any span, for the routines on vectors alone.
    fn strided(self, start: usize, step: usize, len: usize) -> Grid {
        require(len > 0 && step as isize > 0, "a vector is empty, or its stride is not positive");
        Grid { kind: self.kind, start, steps: [step, 0] }.claimed(self.stream, len, 1)
    }

    /// The same where the increment may be negative. `start` is then the last element.
    fn signed(self, start: usize, step: usize, len: usize) -> Grid {
        if step as isize >= 0 {
            return self.strided(start, step, len);
        }
        Grid { steps: [step, 0], ..self.vector(start, step.wrapping_neg(), len).at(len - 1, 0) }
    }

    fn vector(self, start: usize, step: usize, len: usize) -> Grid {
        self.strided(start, step, len).narrow(len, 1)
    }

    /// `op(A)`, of so many rows and columns.
    fn general(self, op: u32, a: usize, ld: usize, rows: usize, cols: usize) -> impl Matrix {
        let (rows, cols) = if op == 0 { (rows, cols) } else { (cols, rows) };
        operated(self.matrix(a, ld, rows, cols), op as usize)
    }

    /// `C = α·A·B + β·C`.
    fn update(
        self,
        size: [usize; 3],
        [alpha, beta]: [usize; 2],
        a: impl Fn(usize, usize) -> Value,
        b: impl Fn(usize, usize) -> Value,
        c: Grid,
    ) {
        let (sum, alpha, beta) = (product(size, a, b), self.scalar(alpha), self.scalar(beta));
        c.assign(size[0], size[1], |i, j| {
            scaled(alpha, || sum(i, j)) + scaled(beta, || c.get(i, j))
        });
    }
}

/// Defines a function for each type. In the body, `$call` is the handle with that type, and `$flag` is
/// what follows the function's name, if anything.
macro_rules! typed {
    ($call:ident, $flag:ident; $([$($kind:ident $name:ident $($value:literal)?),*] $arguments:tt $body:block)*) => {$($(
        typed!(@one $call, $flag, $kind, $name, false $(|| $value)?, $arguments $body);
    )*)*};
    (@one $call:ident, $flag:ident, $kind:ident, $name:ident, $value:expr, ($($argument:ident: $type:ty),*) $body:block) => {
        stand_ins! {
            fn $name(stream: &usize, $($argument: $type),*) {
                #[allow(unused_variables, clippy::overly_complex_bool_expr, clippy::nonminimal_bool)]
                let ($call, $flag) = (Call { stream: *stream, kind: Type::$kind }, $value);
                $body
            }
        }
    };
}

mod formulas;
mod level1;
mod level2;
mod level3;

// A handle holds only its stream.
stand_ins! {
    fn cublasCreate_v2(handle: &mut *mut usize) {
        *handle = Box::into_raw(Box::new(0));
    }

    fn cublasSetStream_v2(handle: &mut usize, stream: usize) {
        *handle = stream;
    }

    fn cublasSetWorkspace_v2(stream: &usize, start: usize, bytes: usize) {
        HANDLE.set(std::ptr::from_ref(stream).addr());
        if SPOILT.with_borrow(|spoilt| spoilt.contains(&HANDLE.get())) {
            return ignis::blas::Status::CUBLAS_STATUS_INTERNAL_ERROR.0;
        }
        claim(*stream, start, bytes);
    }

    fn cublasSetMathMode(_: usize, _: u32) {}

    fn cublasSetAtomicsMode(_: usize, _: u32) {}

    fn cublasSetPointerMode_v2(_: usize, mode: u32) {
        SCALARS_ARE_ON_DEVICE.set(mode == 1);
    }
}
