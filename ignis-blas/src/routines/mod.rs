//! The classic BLAS routines, on cuBLAS.
//!
//! Each method erases its operands' types and hands them to one runner, which lowers the routine and
//! makes the calls.

mod dispatch;
mod handle;
mod level1;
mod level2;
mod level3;
mod lines;
mod options;
mod run;
mod scalar;
mod vector;

pub(crate) use handle::Handle;
pub use options::{Diagonal, Side, Triangle};
pub use scalar::{Field, Scalar};
pub use vector::{AsVec, AsVecMut, VecMut, VecRef};
