//! Building and launching the kernels that this crate ships.
//!
//! Without the `kernels` feature no [`Kernel`] can exist, and asking for one gives the fallback.

#[cfg(not(feature = "kernels"))]
mod absent;
#[cfg(feature = "kernels")]
mod compiled;

#[cfg(not(feature = "kernels"))]
pub(crate) use absent::Kernel;
#[cfg(feature = "kernels")]
pub(crate) use compiled::Kernel;
#[cfg(test)]
#[cfg(feature = "kernels")]
pub(crate) use compiled::PRETENDED_ARCH;

/// A kernel's source and the macros that it is compiled with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Source {
    /// The kernel's name.
    pub(crate) name: &'static str,
    pub(crate) text: &'static str,
    pub(crate) defines: Vec<(&'static str, usize)>,
    /// Whether it stays loaded for the life of the process.
    pub(crate) shared: bool,
}

/// The size of a launch. Every kernel here takes one struct.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "kernels"), expect(dead_code))]
pub(crate) struct Grid {
    pub(crate) blocks: (u32, u32),
    pub(crate) threads: u32,
}

/// The architectures that ignis supports and this NVRTC knows.
#[cfg(test)]
#[cfg(feature = "kernels")]
pub(crate) fn supported_archs() -> Vec<ignis_mem::Arch> {
    let known = ignis_jit::supported_archs().unwrap();
    let archs = [(7, 5), (8, 0), (9, 0), (10, 0), (12, 0)]
        .map(|(major, minor)| ignis_mem::Arch::new(major, minor));
    let archs: Vec<_> = archs.into_iter().filter(|arch| known.contains(arch)).collect();
    assert!(archs.len() >= 3, "NVRTC knows only {known:?}");
    archs
}

#[cfg(test)]
#[cfg(feature = "kernels")]
impl Source {
    pub(crate) fn assert_compiles(&self, arch: ignis_mem::Arch) {
        if let Err(error) = self.program().compile(arch) {
            panic!("{:?} for {arch}: {error}", self.defines);
        }
    }

    pub(crate) fn assert_compiles_everywhere(&self) {
        supported_archs().into_iter().for_each(|arch| self.assert_compiles(arch));
    }
}
