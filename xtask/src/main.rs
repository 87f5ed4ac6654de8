//! The workspace's commands: `cargo xtask --help` lists them.

mod bindings;
mod fetch;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use ignis_build::Version;

/// Sets up, tests and packs ignis.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Fetch NVIDIA's wheels into the cache, and print a folder usable as CUDA_HOME
    Toolkit {
        /// The version to fetch [default: the newest major that the driver supports]
        #[arg(long, value_name = "X.Y", value_parser = fetch::parse_version)]
        cuda: Option<Version>,
    },
    /// Regenerate the bindings, and list the symbols added, removed and changed
    Bindgen {
        /// Write nothing, and fail on a difference
        #[arg(long)]
        check: bool,
        /// Generate from this version [default: the oldest supported minor of each major]
        #[arg(long, value_name = "X.Y", value_parser = fetch::parse_version)]
        cuda: Option<Version>,
        /// Generate from the toolkit in this folder
        #[arg(long, value_name = "DIR", conflicts_with = "cuda")]
        toolkit: Option<PathBuf>,
    },
}

fn main() -> ExitCode {
    match run(Task::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(task: Task) -> Result<()> {
    match task {
        Task::Toolkit { cuda } => {
            println!("{}", fetch::toolkit(cuda)?.root().display());
            Ok(())
        }
        Task::Bindgen { check, cuda, toolkit } => bindings::run(check, cuda, toolkit),
    }
}

/// The root of the checkout. `cargo run` names it, which stays right if the checkout has moved.
fn workspace_root() -> PathBuf {
    let manifest = std::env::var_os("CARGO_MANIFEST_DIR");
    let xtask = manifest.as_deref().map_or(Path::new(env!("CARGO_MANIFEST_DIR")), Path::new);
    xtask.parent().unwrap_or(xtask).to_owned()
}
