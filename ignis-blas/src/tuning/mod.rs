//! Timing a problem's candidates, and keeping the results.

mod file;
mod report;
mod scratch;
mod search;
mod store;

pub use file::{LoadReport, Skipped};
pub use report::{Candidate, Progress, Timing, TuneReport};
pub(crate) use search::tune;
pub(crate) use store::{Choice, Store};
