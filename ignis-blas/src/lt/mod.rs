//! Products on cuBLASLt.

mod algorithm;
mod demands;
mod descriptor;
mod empty_sum;
mod errata;
mod handle;
mod matmul;
mod preferences;

pub use algorithm::{Algorithm, AlgorithmData};
pub(crate) use demands::check_demands;
pub(crate) use handle::Handle;
pub(crate) use matmul::{Matmul, candidates, other_candidates};
pub use preferences::{Implementations, Preferences, Reductions};
