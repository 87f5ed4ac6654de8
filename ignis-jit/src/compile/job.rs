//! A program that has been read and checked: all that decides the compiler's output, except files.

use std::borrow::Cow;
use std::path::{self, Path, PathBuf};

use ignis_mem::Arch;

use super::program::Source;
use super::{CppStandard, Program, names, text};
use crate::{Error, Result};

pub(crate) struct Job<'a> {
    pub(crate) name: &'a str,
    pub(crate) source: Cow<'a, [u8]>,
    pub(crate) headers: Vec<(&'a str, Cow<'a, [u8]>)>,
    /// Absolute, and without the toolkit's.
    pub(crate) include_dirs: Vec<PathBuf>,
    /// Those that the builder's methods stand for.
    pub(crate) options: Vec<String>,
    /// `#define` lines. As options they would reach NVRTC's built-in header, where a macro such as
    /// `T` or `N` breaks the templates.
    pub(crate) defines: String,
    pub(crate) raw_options: &'a [String],
    pub(crate) kernels: &'a [String],
    pub(crate) variables: &'a [String],
    pub(crate) arch: Arch,
    pub(crate) ptx: bool,
}

impl<'a> Job<'a> {
    pub(crate) fn new(program: &'a Program, arch: Arch) -> Result<Self> {
        program.kernels.iter().chain(&program.variables).try_for_each(|n| names::check_name(n))?;
        check_file_name(&program.name)?;
        let mut dirs: Vec<&Path> = program.include_dirs.iter().map(PathBuf::as_path).collect();
        let source = match &program.source {
            Source::Text(bytes) => text::clean(&program.name, bytes)?,
            Source::File(path) => {
                dirs.insert(0, path.parent().unwrap_or(path));
                text::clean(&program.name, &text::read(path)?)?.into_owned().into()
            }
        };
        let header = |(name, bytes): &'a (String, Vec<u8>)| {
            check_file_name(name)?;
            Ok((name.as_str(), text::clean(name, bytes)?))
        };
        let absolute = |dir: &Path| {
            path::absolute(Path::new(".").join(dir)).map_err(|error| Error::io(dir, error))
        };
        Ok(Self {
            name: &program.name,
            source,
            headers: program.headers.iter().map(header).collect::<Result<_>>()?,
            include_dirs: dirs.into_iter().map(absolute).collect::<Result<_>>()?,
            options: options(program, arch)?,
            defines: (program.defines.iter().filter(|define| !configures_cuda(&define.0)))
                .map(|(name, value)| format!("#define {name} {value}\n"))
                .collect(),
            raw_options: &program.options,
            kernels: &program.kernels,
            variables: &program.variables,
            arch,
            ptx: program.ptx,
        })
    }
}

/// File names go between quotes in `#line` and `#include`.
fn check_file_name(name: &str) -> Result<()> {
    if name.is_empty() || name.contains(|c: char| c.is_control() || c == '"') {
        return Err(Error::InvalidProgram(format!(
            "{name:?} cannot name a source file: it is empty, or holds a quote or a control \
             character; choose another with Program::name"
        )));
    }
    Ok(())
}

/// Whether a macro may be meant for NVRTC's built-in header.
fn configures_cuda(name: &str) -> bool {
    name == "NDEBUG" || name.starts_with('_') || name.starts_with("CUDA")
}

fn options(program: &Program, arch: Arch) -> Result<Vec<String>> {
    for option in &program.options {
        if option.contains(['\n', '\r', '\0']) {
            return Err(Error::InvalidProgram(format!("the option {option:?} is not one line")));
        }
        if ["-arch", "--gpu-architecture"].iter().any(|flag| option.trim().starts_with(flag)) {
            return Err(Error::InvalidProgram(format!(
                "pass the architecture to Program::compile, not as the option {option}"
            )));
        }
    }
    let target = arch.to_string();
    let target = if program.ptx { target.replace("sm_", "compute_") } else { target };
    let mut options = vec![format!("--gpu-architecture={target}")];
    // NVRTC's own default is the same, so a raw option can still choose.
    match program.standard {
        CppStandard::Cpp14 => options.push("--std=c++14".into()),
        CppStandard::Cpp17 => {}
        CppStandard::Cpp20 => options.push("--std=c++20".into()),
    }
    options.extend(program.fast_math.then(|| "--use_fast_math".into()));
    options.extend(program.line_info.then(|| "--generate-line-info".into()));
    options.extend(program.max_registers.map(|count| format!("--maxrregcount={count}")));
    for (name, value) in &program.defines {
        names::check_define(name, value)?;
        options.extend(configures_cuda(name).then(|| format!("--define-macro={name}={value}")));
    }
    Ok(options)
}
