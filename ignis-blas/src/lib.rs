//! Safe, row-major BLAS for CUDA.
//!
//! Shapes, strides and transposes come from [views](MatRef), and every extent is checked against its
//! buffer. [`Blas::gemm`] takes the fastest [`Route`] that ignis knows, and never lowers
//! [`Precision`] unless asked to. A [`MatmulPlan`] fixes one problem, to choose, tune and rerun it.
//!
//! ```no_run
//! use ignis_blas::{Blas, Matrix};
//! use ignis_mem::{Device, Stream};
//!
//! let stream = Stream::new(Device::new(0)?)?;
//! let blas = Blas::new(&stream)?;
//! let a = Matrix::from_host(&stream, 2, 3, &[1.0f32, 2., 3., 4., 5., 6.])?;
//! assert_eq!(blas.matmul(&a, a.t())?.to_vec()?, [14., 32., 32., 77.]);
//! # Ok::<(), ignis_blas::Error>(())
//! ```
//!
//! | feature | adds |
//! |---|---|
//! | `kernels` (default) | decode and restaging kernels, and `GemvPlan`; the program then needs `libcuda.so.1` to start |
//! | `float8`, `num-complex` | those crates' element types |
//! | `ndarray` | conversions between arrays and [`Matrix`] |
//! | `tracing` | an event for each route chosen and each tuning result |

mod blas;
mod context;
mod element;
mod epilogue;
mod error;
mod gemv;
mod kernels;
mod lowering;
mod lt;
mod matrix;
mod precision;
mod product;
mod restage;
mod routines;
mod tuning;

pub use blas::{Blas, cublas_version};
pub use element::{Element, Half, Product};
pub use epilogue::Epilogue;
pub use error::{Error, Result, Status};
#[cfg(feature = "float8")]
pub use float8::{F8E4M3, F8E5M2};
#[cfg(feature = "kernels")]
pub use gemv::GemvPlan;
pub use half::{bf16, f16};
/// Devices, streams and buffers.
pub use ignis_mem as mem;
pub use lt::{Algorithm, AlgorithmData, Implementations, Preferences, Reductions};
pub use matrix::{
    AsMat, AsMatMut, BatchMut, BatchRef, MatMut, MatRef, Matrix, Shape, SharedMatrix,
};
#[cfg(feature = "num-complex")]
pub use num_complex::Complex;
pub use precision::Precision;
pub use product::{Fallback, Gemm, MatmulPlan, MatmulPlanBuilder, Route, RouteKind, Routing};
pub use routines::{AsVec, AsVecMut, Diagonal, Field, Scalar, Side, Triangle, VecMut, VecRef};
pub use tuning::{Candidate, LoadReport, Progress, Skipped, Timing, TuneReport};
