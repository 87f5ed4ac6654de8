use std::fmt;
use std::str::FromStr;

use crate::Error;

/// A GPU architecture to compile for, such as `sm_90` or `sm_90a`.
///
/// ```
/// use ignis_mem::Arch;
/// assert_eq!("sm_90a".parse::<Arch>()?, Arch::new(9, 0).specific());
/// assert!(Arch::new(12, 0) > Arch::new(9, 0));
/// # Ok::<(), ignis_mem::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arch {
    major: u32,
    minor: u32,
    suffix: Option<char>,
}

impl Arch {
    /// The architecture of compute capability `major.minor`.
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor, suffix: None }
    }

    /// With the instructions of exactly this chip (`sm_90a`). Such code runs on no other.
    #[must_use]
    pub const fn specific(self) -> Self {
        Self { suffix: Some('a'), ..self }
    }

    /// With the instructions of this chip's family (`sm_100f`, from CUDA 12.9).
    #[must_use]
    pub const fn family(self) -> Self {
        Self { suffix: Some('f'), ..self }
    }

    /// Without the suffix that [`Arch::specific`] or [`Arch::family`] added.
    #[must_use]
    pub const fn base(self) -> Self {
        Self::new(self.major, self.minor)
    }

    /// The 9 of `sm_90`.
    pub const fn major(self) -> u32 {
        self.major
    }

    /// The 0 of `sm_90`.
    pub const fn minor(self) -> u32 {
        self.minor
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = self.suffix.map(String::from).unwrap_or_default();
        f.pad(&format!("sm_{}{}{suffix}", self.major, self.minor))
    }
}

impl FromStr for Arch {
    type Err = Error;

    /// Reads `sm_90`, `sm_90a`, `90` or `9.0`.
    fn from_str(text: &str) -> Result<Self, Error> {
        let lower = text.trim().to_ascii_lowercase();
        let name = lower.strip_prefix("sm_").unwrap_or(&lower);
        let number = name.strip_suffix(['a', 'f']).unwrap_or(name);
        let parsed = match number.split_once('.') {
            Some((major, minor)) => major.parse::<u32>().ok().zip(minor.parse::<u32>().ok()),
            None => number.parse::<u32>().ok().map(|both| (both / 10, both % 10)),
        };
        match parsed {
            Some((major @ 1..100, minor @ 0..10)) => {
                Ok(Self { major, minor, suffix: name[number.len()..].chars().next() })
            }
            _ => Err(Error::InvalidArgument(format!(
                "{text:?} is not a GPU architecture; write it like sm_90 or sm_90a"
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Arch;

    #[test]
    fn reads_the_usual_spellings() {
        for (text, name) in
            [("sm_90", "sm_90"), ("SM_90A", "sm_90a"), ("8.6", "sm_86"), ("100f", "sm_100f")]
        {
            assert_eq!(text.parse::<Arch>().unwrap().to_string(), name);
        }
    }

    #[test]
    fn refuses_what_is_no_architecture() {
        for text in ["", "sm_", "9", "sm_90b", "9.10", "hopper", "sm_99999999999"] {
            assert!(text.parse::<Arch>().is_err(), "{text}");
        }
    }
}
