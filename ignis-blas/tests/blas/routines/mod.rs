//! The routines other than the products.

mod definition;
mod sweep;
mod usage;

use ignis_blas::{Diagonal, Side, Triangle};
