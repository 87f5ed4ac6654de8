//! Turns a problem into work that can be run repeatedly.
//!
//! `attempts` orders the routes for a problem, and `prepared` sets up the first that succeeds, which
//! `cache` keeps. `retry` finds another algorithm if cuBLASLt refuses its own choice at the first run.
//! `saving` adds a prepared product's form that saves GELU's input.
//! `context` holds what a `Blas` shares with its plans: the workspace, and the `results` that
//! `tuning` has found. `settings` is what a caller can choose.

mod attempts;
pub(crate) mod cache;
pub(crate) mod context;
pub(crate) mod prepared;
pub(crate) mod results;
mod retry;
mod saving;
pub(crate) mod settings;
pub(crate) mod tuning;
