//! Launches and products on the simulated runtime: with a second device, and with calls that fail.
//!
//! The driver and cuBLAS are replaced too. They compute nothing, so only a GPU can check results.

#![cfg(test)]
#![cfg(all(feature = "blas", feature = "jit", feature = "sys"))]

ignis_testkit::simulate_cuda!();

mod algorithms;
mod faults;
mod lifetimes;
mod rig;
mod routes;
