//! What a caller passes for one product, and how it is admitted at the stream's gate.

use std::ptr;

use bytemuck::Zeroable;
use ignis_mem::{DeviceSlice, Op};

use super::operand::Operand;
use super::pointers::Pointers;
use super::product::{Problem, Scaling};
use crate::base::element::{Element, Sealed, Type};
use crate::base::epilogue::{Activation, Epilogue};
use crate::base::error::{Error, Result, ensure_shape, naming};
use crate::base::precision::Precision;
use crate::matrix::batch::{BatchMut, BatchRef};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Inputs<'a, A: Element, B: Element, D: Element> {
    pub(crate) a: BatchRef<'a, A>,
    pub(crate) b: BatchRef<'a, B>,
    pub(crate) c: Option<BatchRef<'a, D>>,
    pub(crate) alpha: AlignedScalar<A::Scalar>,
    pub(crate) beta: AlignedScalar<A::Scalar>,
    pub(crate) device_scalars: Option<[DeviceSlice<'a, A::Scalar>; 2]>,
    pub(crate) bias: Option<DeviceSlice<'a, D>>,
    pub(crate) activation: Activation,
    pub(crate) scales: Option<[DeviceSlice<'a, f32>; 2]>,
    pub(crate) scaling: Scaling,
}

/// cuBLASLt reads a host scalar as CUDA's type, and its complex numbers are aligned more than Rust's.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(16))]
pub(crate) struct AlignedScalar<T>(pub(crate) T);

impl<'a, A: Element, B: Element, D: Element> Inputs<'a, A, B, D> {
    /// The plain product `a·b`.
    #[inline]
    pub(crate) fn new(a: BatchRef<'a, A>, b: BatchRef<'a, B>) -> Self {
        Self {
            a,
            b,
            c: None,
            alpha: AlignedScalar(Sealed::unity()),
            beta: AlignedScalar(Zeroable::zeroed()),
            device_scalars: None,
            bias: None,
            activation: Activation::None,
            scales: None,
            scaling: Scaling::Whole,
        }
    }

    /// Whether α is known to be 0, so that A and B play no part.
    #[inline]
    pub(crate) fn ignores_factors(&self) -> bool {
        self.alpha.0 == Zeroable::zeroed() && self.device_scalars.is_none()
    }

    /// Whether β may be nonzero.
    #[inline]
    pub(crate) fn adds(&self) -> bool {
        self.device_scalars.is_some() || self.beta.0 != Zeroable::zeroed()
    }

    /// Whether the output may be read: C is the output itself, and β may be nonzero.
    #[cfg(feature = "kernels")]
    pub(crate) fn reads_output(&self) -> bool {
        self.c.is_none() && self.adds()
    }

    /// The problem for these inputs and `out`. This checks only what a `Problem` does not record;
    /// whoever prepares it calls [`Problem::check`].
    #[inline]
    pub(crate) fn problem(&self, out: BatchRef<'_, D>, precision: Precision) -> Result<Problem> {
        self.check_extras(out.shape.cols)?;
        let d = Operand::of(out);
        // Each block's sum is scaled outside the tensor cores, so cuBLASLt has no fast accumulation for blocks.
        let fp8_fast_accumulation =
            precision.fp8_fast_accumulation && self.scaling != Scaling::Blocks;
        let precision = Precision { fp8_fast_accumulation, ..precision };
        Ok(Problem {
            c: self.c.map_or(d, Operand::of),
            epilogue: Epilogue::new(self.bias.is_some(), self.activation),
            bias_aligned: self.bias.is_none_or(|bias| bias.as_raw().addr().is_multiple_of(16)),
            device_scalars: self.device_scalars.is_some(),
            // With k = 0 there is nothing to scale.
            scaling: if self.a.shape.cols == 0 { Scaling::Whole } else { self.scaling },
            ..Problem::new([Operand::of(self.a), Operand::of(self.b), d], precision)
        })
    }

    #[inline]
    fn check_extras(&self, cols: usize) -> Result<()> {
        if let Some(len) = self.bias.map(DeviceSlice::len) {
            ensure_shape!(
                len == cols,
                "the bias has {len} elements, the output has {cols} columns"
            );
        }
        if let Some([alpha, beta]) =
            self.device_scalars.map(|scalars| scalars.map(DeviceSlice::len))
        {
            ensure_shape!(
                alpha == 1 && beta == 1,
                "α and β are one element each, but have {alpha} and {beta}"
            );
        }
        if A::TYPE.is_complex() {
            for (name, scalar) in ["α", "β"].iter().zip(self.device_scalars.iter().flatten()) {
                let (start, bytes) = (scalar.as_raw(), size_of::<A::Scalar>());
                ensure_shape!(
                    start.addr().is_multiple_of(bytes),
                    "{name} starts at {start:p}, but cuBLAS needs a multiple of {bytes}"
                );
            }
        }
        if let Some(scales) = self.scales {
            self.check_scales(scales)?;
        }
        let is_switch =
            |scalar: A::Scalar| scalar == Zeroable::zeroed() || scalar == Sealed::unity();
        if A::TYPE == Type::I8 && !(is_switch(self.alpha.0) && is_switch(self.beta.0)) {
            let (alpha, beta) = (self.alpha.0, self.beta.0);
            return Err(Error::Unsupported(format!(
                "i8 products take α and β of 0 or 1, not {alpha:?} and {beta:?}"
            )));
        }
        Ok(())
    }

    fn check_scales(&self, scales: [DeviceSlice<'_, f32>; 2]) -> Result<()> {
        let ([a, b], size) = (
            scales.map(DeviceSlice::len),
            (self.a.shape.rows, self.b.shape.cols, self.a.shape.cols),
        );
        let [for_a, for_b] = self.scaling.lens(size);
        if self.scaling == Scaling::Whole {
            ensure_shape!(
                a == 1 && b == 1,
                "the scales are one element each, but have {a} and {b}"
            );
        } else {
            ensure_shape!(
                [a, b] == [for_a, for_b],
                "the scales of a and b have {a} and {b} elements, but need {for_a} and {for_b}"
            );
            for start in scales.iter().filter(|it| !it.is_empty()).map(|it| it.as_raw()) {
                ensure_shape!(
                    start.addr() % 16 == 0,
                    "scales start at {start:p}, but cuBLAS needs a multiple of 16"
                );
            }
        }
        if !A::TYPE.is_fp8() {
            return Err(Error::Unsupported(format!(
                "scales are for FP8 operands; scale {} with α",
                A::TYPE
            )));
        }
        Ok(())
    }

    /// Passes every operand through the gate.
    #[inline]
    pub(crate) fn admit<'env>(
        &'env self,
        op: &mut Op<'env>,
        out: BatchMut<'env, D>,
        workspace: *mut u8,
    ) -> Result<Pointers> {
        #[inline(always)]
        fn read<'env, T: Element>(
            op: &mut Op<'env>,
            name: &'static str,
            view: Option<DeviceSlice<'env, T>>,
        ) -> Result<*const u8> {
            let Some(view) = view else { return Ok(ptr::null()) };
            Ok(op.read(view).map_err(naming(name))?.cast())
        }
        let (a, b) = (read(op, "a", Some(self.a.data))?, read(op, "b", Some(self.b.data))?);
        let d = op.write(out.data).map_err(naming("the output"))?.cast::<u8>();
        let (alpha, beta) = match self.device_scalars {
            Some([alpha, beta]) => (read(op, "α", Some(alpha))?, read(op, "β", Some(beta))?),
            None => ((&raw const self.alpha).cast(), (&raw const self.beta).cast()),
        };
        Ok(Pointers {
            a,
            b,
            c: if self.c.is_some() { read(op, "c", self.c.map(|c| c.data))? } else { d },
            d,
            saved: ptr::null_mut(),
            bias: read(op, "the bias", self.bias)?,
            scales: [
                read(op, "a's scale", self.scales.map(|scales| scales[0]))?,
                read(op, "b's scale", self.scales.map(|scales| scales[1]))?,
            ],
            alpha,
            beta,
            workspace,
            adds: self.adds(),
            frozen: [self.a.data.is_frozen(), self.b.data.is_frozen()],
        })
    }
}
