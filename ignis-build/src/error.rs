//! Why no toolkit could be used, and what to do about it.

use std::fmt;
use std::path::PathBuf;

use crate::Version;
use crate::version::SUPPORTED;

/// Why no toolkit could be used. The text says what to do.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The search found no supported toolkit.
    #[non_exhaustive]
    NotFound {
        /// A line for each place, with what was there.
        searched: Vec<String>,
        /// A shell command that installs a toolkit.
        install: String,
    },
    /// A folder that was named holds no toolkit.
    #[non_exhaustive]
    NotAToolkit {
        /// The folder.
        dir: PathBuf,
        /// The environment variable that named it, if one did.
        variable: Option<&'static str>,
    },
    /// A folder that was named holds a version that has no bindings.
    #[non_exhaustive]
    Unsupported {
        /// The folder.
        dir: PathBuf,
        /// The version in it.
        version: Version,
    },
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotFound { searched, install } => {
                writeln!(f, "no CUDA toolkit was found. ignis looked in:")?;
                searched.iter().try_for_each(|place| writeln!(f, "  {place}"))?;
                write!(f, "Set CUDA_HOME to a toolkit, or install NVIDIA's wheels:\n  {install}")
            }
            Self::NotAToolkit { dir, variable: Some(variable) } => write!(
                f,
                "{variable} is {}, which holds no CUDA toolkit (no libcudart.so.N in its library \
                 folders). Set {variable} to a toolkit, or unset it to let ignis search.",
                dir.display()
            ),
            Self::NotAToolkit { dir, variable: None } => write!(
                f,
                "{} holds no CUDA toolkit (no libcudart.so.N in its library folders)",
                dir.display()
            ),
            Self::Unsupported { dir, version } => {
                let known: Vec<_> = SUPPORTED
                    .iter()
                    .map(|release| format!("{}.x from {}", release.oldest.major(), release.oldest))
                    .collect();
                write!(
                    f,
                    "{} holds CUDA {version}, but ignis supports {}. Set CUDA_HOME to one of those",
                    dir.display(),
                    known.join(" and ")
                )?;
                if *version > SUPPORTED[0].oldest {
                    write!(
                        f,
                        ", update ignis, or add CUDA {} to ignis-build/src/version.rs and run \
                         `cargo xtask bindgen --cuda {version}`",
                        version.major()
                    )?;
                }
                write!(f, ".")
            }
        }
    }
}

impl std::error::Error for Error {}
