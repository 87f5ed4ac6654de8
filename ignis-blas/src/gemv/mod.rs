//! Decode products: one to 16 rows times a weight matrix, limited by how fast the weights are read.

mod cost;
mod decode;
mod launch;
mod model;
mod parameters;
#[cfg(feature = "kernels")]
mod plan;
#[cfg(test)]
#[cfg(feature = "kernels")]
mod tests;

pub(crate) use decode::Decode;
pub(crate) use launch::Launch;
pub(crate) use model::Card;
pub(crate) use parameters::{Build, Parameters};
#[cfg(feature = "kernels")]
pub use plan::GemvPlan;
