//! Every size, alignment, offset and constant of the bindings, as Rust and the C compiler see it.
//!
//! The build script lists them from the bindings, so nothing is named here.

/// One number, from both compilers.
#[derive(Debug)]
pub struct Fact {
    /// The C expression.
    pub expression: &'static str,
    /// Its value in the bindings.
    pub rust: i64,
    /// Its value in the toolkit's headers.
    pub c: i64,
}

/// The facts of one library, or why its headers could not be compiled.
pub type Facts = Result<Vec<Fact>, &'static str>;

/// For each crate, a module with `facts()` and `functions()`, the address of each function.
/// `LATER_MINOR` says that the toolkit is newer than the one that the bindings came from.
#[allow(missing_docs, clippy::all, clippy::pedantic, clippy::restriction)]
pub mod generated {
    include!(concat!(env!("OUT_DIR"), "/facts.rs"));
}
