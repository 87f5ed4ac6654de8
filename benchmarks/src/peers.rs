//! Runs the peers that are not Rust. Each prints one `name<TAB>number` line for each figure.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// A file of the `peers` folder: beside the binary in a pack, or else in the checkout.
pub fn path(file: &str) -> PathBuf {
    let packed = std::env::current_exe().ok().map(|binary| binary.with_file_name("peers"));
    let checkout = || Path::new(env!("CARGO_MANIFEST_DIR")).join("peers");
    packed.filter(|folder| folder.is_dir()).unwrap_or_else(checkout).join(file)
}

pub fn python(script: &str) -> Command {
    let mut command = Command::new("python3");
    command.arg(path(script));
    command
}

/// The figures that `command` prints.
pub fn figures(command: &mut Command) -> Result<HashMap<String, f64>> {
    let output = command.output().with_context(|| format!("starting {command:?}"))?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    let text = String::from_utf8_lossy(&output.stdout);
    let pairs = text.lines().filter_map(|line| line.split_once('\t'));
    pairs.map(|(name, value)| Ok((name.to_owned(), value.trim().parse()?))).collect()
}

/// A peer that is not installed is reported, and leaves its column empty.
pub fn or_absent(peer: &str, figures: Result<HashMap<String, f64>>) -> HashMap<String, f64> {
    figures.unwrap_or_else(|error| {
        eprintln!("{peer} did not run: {error:#}");
        HashMap::new()
    })
}
