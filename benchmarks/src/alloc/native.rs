//! Building RMM's and PyTorch's C++ peers on the machine that runs them.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::peers;

/// The folder that holds RMM's wheels, which `cargo xtask` fetches.
pub fn rmm(folder: &Path) -> Result<PathBuf> {
    let wheels = env::var_os("IGNIS_BENCH_RMM").map_or_else(|| peers::path("rmm"), PathBuf::from);
    ensure!(wheels.is_dir(), "RMM is not in {}: use cargo xtask bench or pack", wheels.display());
    let includes = ["librmm/include", "librmm/include/rapids", "rapids_logger/include"];
    let libraries = ["librmm/lib64/librmm.so", "rapids_logger/lib64/librapids_logger.so"];
    compile("alloc_rmm", folder, &wheels, &includes, &libraries)
}

pub fn torch(folder: &Path) -> Result<PathBuf> {
    // Importing it would take seconds.
    let find =
        "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])";
    let found = Command::new("python3").args(["-c", find]).output().context("starting python3")?;
    ensure!(found.status.success(), "python3 has no torch");
    let torch = PathBuf::from(String::from_utf8(found.stdout)?.trim());
    compile("alloc_torch", folder, &torch, &["include"], &["lib/libc10_cuda.so", "lib/libc10.so"])
}

/// `includes` and `libraries` lie under `root`.
fn compile(
    name: &str,
    folder: &Path,
    root: &Path,
    includes: &[&str],
    libraries: &[&str],
) -> Result<PathBuf> {
    let (binary, toolkit) = (folder.join(name), ignis_build::Toolkit::find()?);
    let cudart = ignis_build::internal::Library::Cudart.path(&toolkit).context("no libcudart")?;
    let mut compiler = Command::new("g++");
    compiler.args(["-std=c++20", "-O2", "-DNDEBUG", "-pthread", "-w", "-o"]).arg(&binary);
    compiler.arg(peers::path(&format!("{name}.cpp"))).arg("-Wl,--allow-shlib-undefined");
    for include in includes.iter().map(|dir| root.join(dir)).chain(toolkit.include_dirs().to_vec())
    {
        compiler.arg("-I").arg(include);
    }
    // Unlike a DT_RUNPATH, a DT_RPATH also finds what these libraries need of each other.
    compiler.arg("-Wl,--disable-new-dtags,--no-as-needed");
    for library in libraries.iter().map(|file| root.join(file)).chain([cudart]) {
        compiler.arg(&library).args(["-Xlinker", "-rpath", "-Xlinker"]).args(library.parent());
    }
    let output = compiler.output().context("starting g++")?;
    ensure!(output.status.success(), "g++: {}", String::from_utf8_lossy(&output.stderr));
    Ok(binary)
}
