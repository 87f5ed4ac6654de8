//! From source to machine code, with no GPU.

pub(crate) mod c_names;
mod compiled;
mod failure;
mod job;
pub(crate) mod names;
pub(crate) mod nvrtc;
mod program;
pub(crate) mod report;
mod run;
pub(crate) mod text;
pub(crate) mod toolkit;

pub use compiled::Compiled;
pub(crate) use compiled::{KernelEntry, Output};
pub(crate) use job::Job;
pub use nvrtc::supported_archs;
pub use program::{CppStandard, Program};
pub use report::Resources;
pub(crate) use run::OwnFiles;
