//! Tests of ignis-jit through its public API.

#![allow(clippy::unwrap_used)]

mod arguments;
mod cache;
mod compile;
mod graph;
mod launch;
mod module;
mod processes;
mod sources;
mod staleness;
mod support;
