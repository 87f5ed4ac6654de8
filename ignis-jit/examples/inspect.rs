//! Prints the signature, registers and shared memory of kernels in a CUDA source file. Needs no GPU.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use ignis_jit::{CacheStatus, Program};
use ignis_mem::{Arch, Device};

/// Prints the signature, registers and shared memory of CUDA kernels. Needs no GPU.
#[derive(Parser)]
#[command(name = "inspect")]
struct Arguments {
    /// The source file
    file: PathBuf,
    /// The kernels, such as scale or 'reduce<float, 256>'
    #[arg(required = true)]
    names: Vec<String>,
    /// The architecture [default: the first GPU's, or else sm_90]
    #[arg(long)]
    arch: Option<Arch>,
    /// A folder to search for headers
    #[arg(short = 'I', value_name = "DIR")]
    include_dirs: Vec<PathBuf>,
    /// A macro to define
    #[arg(short = 'D', value_name = "NAME[=VALUE]")]
    defines: Vec<String>,
}

fn inspect(arguments: Arguments) -> Result<(), Box<dyn std::error::Error>> {
    let mut program = Program::from_file(arguments.file);
    program = arguments.names.into_iter().fold(program, Program::kernel);
    program = arguments.include_dirs.into_iter().fold(program, Program::include_dir);
    for define in &arguments.defines {
        let (name, value) = define.split_once('=').unwrap_or((define, "1"));
        program = program.define(name, value);
    }
    let arch = arguments.arch.or_else(|| Device::new(0).and_then(Device::arch).ok());
    let compiled = program.compile(arch.unwrap_or(Arch::new(9, 0)))?;

    if !compiled.log().is_empty() {
        eprintln!("{}", compiled.log());
    }
    let mut out = io::stdout();
    for signature in compiled.signatures() {
        let resources = compiled.resources(signature.name())?;
        writeln!(out, "{signature}\n  {}: {resources}", compiled.arch())?;
    }
    let status = compiled.cache_status();
    writeln!(out, "cache: {}", if status.is_hit() { "hit" } else { "miss" })?;
    if let CacheStatus::Bypassed(reason) = status {
        eprintln!("not cached: {reason}");
    }
    Ok(())
}

fn main() -> ExitCode {
    match inspect(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
