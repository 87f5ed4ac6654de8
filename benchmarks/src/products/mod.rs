//! Matrix products beside cuBLAS, cudarc and PyTorch.
//!
//! `aligned`, `decode`, `unaligned`, `sweep`, `quantized` and `experts` are the suites. A `contest` checks and times
//! several ways on the same `operands`, with `cublas` and `cudarc_peer` as peers, and `between` as the kernel that
//! separates a model's products. `host` times the calls themselves, beside `cublaslt`'s. `epilogues` is a suite too,
//! with `fused` as its peer. `accuracy` measures a result's error.

mod accuracy;
pub mod aligned;
mod between;
mod contest;
mod cublas;
mod cublaslt;
mod cudarc_peer;
pub mod decode;
pub mod epilogues;
pub mod experts;
mod fused;
mod host;
mod operands;
pub mod quantized;
pub mod sweep;
pub mod unaligned;

use std::collections::HashMap;

use crate::peers;
use operands::Size;

/// The microseconds of `torch.nn.functional.linear` for each size, run with this many calls a graph.
fn pytorch(sizes: &[(Size, usize)]) -> impl Fn(Size) -> Option<f64> + use<> {
    timed_by("PyTorch", &["linear.py"], sizes)
}

/// The same for any peer, given its script and that one's first arguments.
fn timed_by(
    peer: &str,
    script: &[&str],
    sizes: &[(Size, usize)],
) -> impl Fn(Size) -> Option<f64> + use<> {
    let key = |[m, n, k]: Size| format!("{m},{n},{k}");
    let mut command = peers::python(script[0]);
    command.args(&script[1..]);
    command.args(sizes.iter().map(|&(size, calls)| format!("{},{calls}", key(size))));
    let times: HashMap<_, _> = peers::or_absent(peer, peers::figures(&mut command));
    move |size| times.get(&key(size)).copied()
}

fn label([m, n, k]: Size) -> String {
    format!("{m}, {n}, {k}")
}

fn has(options: &[String], flag: &str) -> bool {
    options.iter().any(|option| option == flag)
}
