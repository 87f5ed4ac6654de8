//! Measures ignis beside its peers, in one run on one card. `docs/performance.md` has the method.

mod alloc;
mod graphs;
mod launch;
mod llama;
mod overlap;
mod peers;
mod products;
mod table;
mod timing;
mod train;
mod upload;

use anyhow::{Result, bail};
use ignis_mem::Device;

/// A suite takes the device and the arguments after its name.
type Suite = fn(Device, &[String]) -> Result<()>;

const SUITES: &[(&str, Suite)] = &[
    ("alloc", alloc::run),
    ("overlap", overlap::run),
    ("upload", upload::run),
    ("graphs", graphs::run),
    ("launch", launch::run),
    ("gemm", products::aligned::run),
    ("decode", products::decode::run),
    ("quantized", products::quantized::run),
    ("experts", products::experts::run),
    ("unaligned", products::unaligned::run),
    ("sweep", products::sweep::run),
    ("train", train::run),
    ("epilogues", products::epilogues::run),
    ("llama", llama::run),
];

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (name, options) = arguments.split_first().map_or((None, &[][..]), |(a, b)| (Some(a), b));
    let chosen: Vec<_> =
        SUITES.iter().filter(|suite| name.is_none_or(|name| name == suite.0)).collect();
    if chosen.is_empty() {
        let names: Vec<_> = SUITES.iter().map(|suite| suite.0).collect();
        bail!("usage: ignis-bench [{}] [options]", names.join("|"));
    }

    let device = Device::new(0)?;
    println!("{}, CUDA {}", device.name()?, ignis_mem::runtime_version());
    let mut failed = Vec::new();
    for (name, run) in chosen {
        if let Err(error) = run(device, options) {
            eprintln!("{name}: {error:#}");
            failed.push(*name);
        }
    }
    if !failed.is_empty() {
        bail!("failed: {}", failed.join(", "));
    }
    Ok(())
}
