//! Which way a product is computed, and why.

use std::fmt;
use std::sync::Arc;

/// How a [`Blas`](crate::Blas) chooses routes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Routing {
    /// The fastest route that ignis knows. If that cannot be taken, the next, with a [`Fallback`].
    #[default]
    Fastest,
    /// The fastest route, or [`Error::Fallback`](crate::Error::Fallback).
    Strict,
    /// Always this route where it can compute the product at all, whatever the cost model says, and
    /// cuBLASLt elsewhere. `Prefer(RouteKind::CublasLt)` forces plain cuBLASLt.
    Prefer(RouteKind),
}

/// A way to compute a product. Results on one route repeat bit for bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RouteKind {
    /// The output is empty, so nothing runs.
    Empty,
    /// One cuBLASLt call.
    CublasLt,
    /// ignis's kernels for one to 16 rows of f16 or bf16 times a weight matrix.
    Gemv,
    /// Unaligned f16 or bf16 operands are copied to aligned scratch, and cuBLASLt works there.
    Restaged,
}

/// Why the best route was not taken.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fallback {
    /// The crate was built without its `kernels` feature.
    NoKernels,
    /// A kernel could not be compiled or loaded; the text says why.
    NoCompiler(Arc<str>),
    /// The device had no memory to load a kernel into.
    NoRoomForKernel,
    /// The resource could not supply this many bytes of scratch.
    NoScratch(usize),
    /// cuBLASLt has no algorithm for the product; the text names the demand.
    NoAlgorithm(Arc<str>),
    /// cuBLASLt offered an algorithm, and then refused to run it.
    AlgorithmRefused,
    /// The tuning file's choice is not among today's candidates.
    StaleTuning,
}

/// The route of one product. It follows from the problem, the card and the tuning results alone.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Route {
    /// What runs.
    pub kind: RouteKind,
    /// Whether tuning chose it.
    pub tuned: bool,
    /// Why something better does not run, if that is so.
    pub fallback: Option<Fallback>,
}

/// Tuning files hold this text, so it must not change.
impl fmt::Display for RouteKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Empty => "empty",
            Self::CublasLt => "cuBLASLt",
            Self::Gemv => "gemv",
            Self::Restaged => "restaged",
        })
    }
}

impl fmt::Display for Fallback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoKernels => f.write_str("ignis-blas was built without its `kernels` feature"),
            Self::NoCompiler(why) => write!(f, "a kernel could not be built: {why}"),
            Self::NoRoomForKernel => f.write_str("the device had no memory left for a kernel"),
            Self::NoScratch(bytes) => {
                write!(f, "{} of scratch could not be had", ignis_mem::ByteSize(*bytes))
            }
            Self::NoAlgorithm(why) => f.write_str(why),
            Self::AlgorithmRefused => f.write_str("cuBLASLt refused the algorithm that it offered"),
            Self::StaleTuning => f.write_str("the tuned choice is no longer offered; tune again"),
        }
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.kind, if self.tuned { " (tuned)" } else { "" })?;
        self.fallback.as_ref().map_or(Ok(()), |fallback| write!(f, ", because {fallback}"))
    }
}
