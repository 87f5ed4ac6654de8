//! From source to machine code, with no GPU.

mod c_names;
mod compiled;
mod job;
pub(crate) mod names;
mod nvrtc;
mod program;
mod report;
mod run;
pub(crate) mod text;
pub(crate) mod toolkit;

pub use compiled::Compiled;
pub use nvrtc::supported_archs;
pub use program::{CppStandard, Program};
pub use report::Resources;
