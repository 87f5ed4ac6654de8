//! Row-major matrices, and views of any buffer as one.

#[cfg(feature = "kernels")]
mod argument;
#[cfg(feature = "ndarray")]
mod array;
mod batch;
mod owned;
mod shape;
mod view;

pub use batch::{BatchMut, BatchRef};
pub use owned::{Matrix, SharedMatrix};
pub use shape::Shape;
pub use view::{AsMat, AsMatMut, MatMut, MatRef};
