//! Matrix products beside cuBLAS, cudarc and PyTorch.

pub mod aligned;
mod contest;
mod cublas;
mod cudarc_peer;
pub mod decode;
mod host;
mod operands;
pub mod sweep;
pub mod unaligned;

use std::collections::HashMap;

use crate::peers;
use operands::Size;

/// The microseconds of `torch.nn.functional.linear` for each size, run with this many calls a graph.
fn pytorch(sizes: &[(Size, usize)]) -> impl Fn(Size) -> Option<f64> + use<> {
    let key = |[m, n, k]: Size| format!("{m},{n},{k}");
    let mut command = peers::python("linear.py");
    command.args(sizes.iter().map(|&(size, calls)| format!("{},{calls}", key(size))));
    let times: HashMap<_, _> = peers::or_absent("PyTorch", peers::figures(&mut command));
    move |size| times.get(&key(size)).copied()
}

fn label([m, n, k]: Size) -> String {
    format!("{m}, {n}, {k}")
}

fn has(options: &[String], flag: &str) -> bool {
    options.iter().any(|option| option == flag)
}
