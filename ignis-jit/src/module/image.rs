//! Checks a module's bytes before the driver, which takes no length, reads them.

use std::fmt;

use ignis_mem::Arch;

use crate::{Error, Result};

const ELF_MAGIC: &[u8] = b"\x7fELF";
const FATBIN_MAGIC: &[u8] = b"\x50\xed\x55\xba";
const ELF_MACHINE_CUDA: u64 = 190;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Cubin(Arch),
    Fatbin,
    Ptx,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cubin(arch) => write!(f, "a cubin for {arch}"),
            Self::Fatbin => f.write_str("a fatbin"),
            Self::Ptx => f.write_str("PTX"),
        }
    }
}

/// A whole module, aligned as its headers need and followed by a NUL.
pub(crate) struct Image {
    pub(super) words: Vec<u64>,
    pub(super) format: Format,
}

impl Image {
    pub(crate) fn new(bytes: &[u8]) -> Result<Self> {
        let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
        let format = identify(bytes).map_err(Error::InvalidImage)?;
        let mut words = vec![0u64; bytes.len() / 8 + 1];
        bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
        Ok(Self { words, format })
    }
}

fn identify(bytes: &[u8]) -> Result<Format, String> {
    if bytes.starts_with(ELF_MAGIC) {
        return cubin(&Fields { bytes, what: "cubin" }).map(Format::Cubin);
    }
    if bytes.starts_with(FATBIN_MAGIC) {
        let fields = Fields { bytes, what: "fatbin" };
        fields.reach(fields.read(6, 2)?, fields.read(8, 8)?)?;
        return Ok(Format::Fatbin);
    }
    let ends_at_nul = bytes.iter().skip_while(|&&byte| byte != 0).all(|&byte| byte == 0);
    if ends_at_nul && memchr::memmem::find(bytes, b".version").is_some() {
        return Ok(Format::Ptx);
    }
    Err(format!(
        "these {} bytes are no cubin, fatbin or PTX; for CUDA source use Program",
        bytes.len()
    ))
}

fn cubin(elf: &Fields<'_>) -> Result<Arch, String> {
    const SECTION_WITHOUT_BYTES: u64 = 8;
    const FIRST_PROCESSOR_SECTION: u64 = 0x7000_0000;
    elf.reach(0, 64)?;
    if elf.read(4, 1)? != 2 || elf.read(18, 2)? != ELF_MACHINE_CUDA {
        return Err("this ELF file is not a 64-bit cubin; make one with nvcc -cubin".into());
    }
    let (sections, entry, count) = (elf.read(40, 8)?, elf.read(58, 2)?, elf.read(60, 2)?);
    elf.reach(sections, entry * count)?;
    elf.reach(elf.read(32, 8)?, elf.read(54, 2)? * elf.read(56, 2)?)?;
    for header in (0..count).map(|index| sections + index * entry) {
        // Some of CUDA's own section types also describe memory and not bytes of the file.
        let kind = elf.read(header + 4, 4)?;
        if kind != SECTION_WITHOUT_BYTES && kind < FIRST_PROCESSOR_SECTION {
            elf.reach(elf.read(header + 24, 8)?, elf.read(header + 32, 8)?)?;
        }
    }
    // Version 8 of the ABI moved the architecture to the second byte of the flags.
    let number = elf.read(if elf.read(8, 1)? >= 8 { 49 } else { 48 }, 1)?;
    let number = u32::try_from(number).unwrap_or(0);
    Ok(Arch::new(number / 10, number % 10))
}

/// Little-endian fields of a file that may be cut short.
struct Fields<'a> {
    bytes: &'a [u8],
    what: &'static str,
}

impl Fields<'_> {
    fn reach(&self, start: u64, len: u64) -> Result<&[u8], String> {
        let end = start.saturating_add(len);
        let range = usize::try_from(start).ok().zip(usize::try_from(end).ok());
        range.and_then(|(start, end)| self.bytes.get(start..end)).ok_or_else(|| {
            let (what, has) = (self.what, self.bytes.len());
            format!("the {what} is cut short: it has {has} bytes, and needs at least {end}")
        })
    }

    fn read(&self, at: u64, len: u64) -> Result<u64, String> {
        Ok(self.reach(at, len)?.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Cache, Program, supported_archs};

    fn program() -> Program {
        let source = "__device__ float zeros[1 << 20];
            __global__ void k(int i) { __shared__ volatile float s[9999]; zeros[i] = s[i]; }";
        Program::new(source).cache(&Cache::off())
    }

    #[test]
    fn cubin_of_every_architecture_is_recognised() {
        for arch in supported_archs().unwrap() {
            let compiled = program().compile(arch).unwrap();
            assert_eq!(identify(compiled.image()), Ok(Format::Cubin(arch)));
        }
    }

    #[test]
    fn cubin_or_fatbin_cut_anywhere_is_refused() {
        let cubin = program().compile(Arch::new(9, 0).specific()).unwrap();
        for image in [cubin.image(), include_bytes!("../../tests/jit/scale.fatbin")] {
            assert!(identify(image).is_ok());
            for len in 4..image.len() {
                assert!(identify(&image[..len]).unwrap_err().contains("cut short"), "{len}");
            }
        }
    }

    #[test]
    fn ptx_is_recognised_and_other_things_are_not() {
        let ptx = program().ptx(true).compile(Arch::new(9, 0)).unwrap();
        assert_eq!(identify(ptx.image()), Ok(Format::Ptx));
        for bytes in [&b""[..], b"__global__ void k() {}", b".version\0more", &[0x7f; 100]] {
            assert!(identify(bytes).unwrap_err().contains("no cubin, fatbin or PTX"));
        }
    }
}
