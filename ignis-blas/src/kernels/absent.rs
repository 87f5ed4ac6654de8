use bytemuck::Pod;
use ignis_mem::{Device, Op};

use super::{Grid, Source};
use crate::{Fallback, Result};

pub(crate) enum Kernel {}

impl Kernel {
    pub(crate) fn build(_: Device, _: &Source) -> Result<Self, Fallback> {
        Err(Fallback::NoKernels)
    }

    /// # Safety
    /// It cannot be called.
    pub(crate) unsafe fn launch(&self, _: &mut Op<'_>, _: Grid, _: impl Pod) -> Result<()> {
        match *self {}
    }
}
