//! Restaging: 16-bit products whose lines are not whole 16-byte vectors run several times slower than
//! they need. So the operands at fault are copied to zero-padded scratch, and cuBLASLt works there.

mod cost;
mod layout;
mod run;
mod steps;
#[cfg(test)]
mod tests;

pub(crate) use layout::Restaging;
pub(crate) use run::Staged;
