//! The operands of one product.

use std::ptr;

use bytemuck::Zeroable;
use ignis_mem::{DeviceBuffer, DeviceSlice, Op};

use super::{Operand, Problem};
use crate::element::{Sealed, Type};
use crate::epilogue::Activation;
use crate::error::{ensure_shape, operand};
use crate::{BatchMut, BatchRef, Element, Epilogue, Error, Precision, Product, Result};

/// The inputs of `D = activation(α·A·B + β·C + bias)`, for [`Blas::run`](crate::Blas::run) or a plan.
///
/// By default α is 1 and β is 0, and C is the output itself. Operands may be batches; a single matrix
/// is repeated for every matrix of the output.
///
/// ```no_run
/// # use ignis_blas::*;
/// # fn layer(blas: &Blas, x: &Matrix<bf16>, w: &SharedMatrix<bf16>, bias: &Matrix<bf16>, y: &mut Matrix<bf16>) -> Result<()> {
/// blas.run(Gemm::new(x, w.t()).bias(bias).gelu(), y)
/// # }
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Gemm<'a, A: Element, B: Element = A, D: Element = A> {
    pub(crate) a: BatchRef<'a, A>,
    pub(crate) b: BatchRef<'a, B>,
    c: Option<BatchRef<'a, D>>,
    alpha: Aligned<A::Scalar>,
    beta: Aligned<A::Scalar>,
    device_scalars: Option<[DeviceSlice<'a, A::Scalar>; 2]>,
    bias: Option<DeviceSlice<'a, D>>,
    activation: Activation,
    scales: Option<[DeviceSlice<'a, f32>; 2]>,
}

/// cuBLASLt reads a host scalar as CUDA's type, and its complex numbers are aligned more than Rust's.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(16))]
struct Aligned<T>(T);

/// A product's operands as addresses. Those that it does not have are null.
#[derive(Clone, Copy)]
pub(crate) struct Pointers {
    pub(crate) a: *const u8,
    pub(crate) b: *const u8,
    pub(crate) c: *const u8,
    pub(crate) d: *mut u8,
    pub(crate) bias: *const u8,
    pub(crate) scales: [*const u8; 2],
    /// On the host, unless the problem has device scalars.
    pub(crate) alpha: *const u8,
    pub(crate) beta: *const u8,
    pub(crate) workspace: *mut u8,
    /// Whether β may differ from 0, so that `c` is read.
    pub(crate) adds: bool,
    /// Whether `a` and `b` are frozen.
    pub(crate) frozen: [bool; 2],
}

impl<'a, A: Product<B, D>, B: Element, D: Element> Gemm<'a, A, B, D> {
    /// The product `a·b`.
    pub fn new(a: impl Into<BatchRef<'a, A>>, b: impl Into<BatchRef<'a, B>>) -> Self {
        Self {
            a: a.into(),
            b: b.into(),
            c: None,
            alpha: Aligned(Sealed::unity()),
            beta: Aligned(Zeroable::zeroed()),
            device_scalars: None,
            bias: None,
            activation: Activation::None,
            scales: None,
        }
    }

    /// Scales the product by α.
    pub fn alpha(self, alpha: A::Scalar) -> Self {
        Self { alpha: Aligned(alpha), ..self }
    }

    /// Adds β times what the output holds. With 0 the output is not read, so NaN in it does not spread.
    pub fn beta(self, beta: A::Scalar) -> Self {
        Self { beta: Aligned(beta), ..self }
    }

    /// Adds β times a separate matrix, and leaves that as it is.
    pub fn plus(self, beta: A::Scalar, c: impl Into<BatchRef<'a, D>>) -> Self {
        Self { beta: Aligned(beta), c: Some(c.into()), ..self }
    }

    /// Reads α and β from the device when the product runs, in place of the values given here. Each
    /// is one element.
    pub fn device_scalars(
        self,
        alpha: impl Into<DeviceSlice<'a, A::Scalar>>,
        beta: impl Into<DeviceSlice<'a, A::Scalar>>,
    ) -> Self {
        Self { device_scalars: Some([alpha.into(), beta.into()]), ..self }
    }

    /// Adds `bias` to every row. It has one value for each column.
    pub fn bias(self, bias: impl Into<DeviceSlice<'a, D>>) -> Self {
        Self { bias: Some(bias.into()), ..self }
    }

    /// Applies `max(x, 0)` last.
    pub fn relu(self) -> Self {
        Self { activation: Activation::Relu, ..self }
    }

    /// Applies GELU, in its tanh form, last.
    pub fn gelu(self) -> Self {
        Self { activation: Activation::Gelu, ..self }
    }

    /// For FP8 operands: the factor that each stands for, one `f32` each on the device.
    pub fn scales(
        self,
        a: impl Into<DeviceSlice<'a, f32>>,
        b: impl Into<DeviceSlice<'a, f32>>,
    ) -> Self {
        Self { scales: Some([a.into(), b.into()]), ..self }
    }

    pub(crate) fn activated(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    /// The problem of writing this to `out`. [`Problem::check`] is left to whoever prepares it; what a
    /// problem does not record is checked here.
    #[inline]
    pub(crate) fn problem(&self, out: BatchRef<'_, D>, precision: Precision) -> Result<Problem> {
        fn of<T: Element>(view: BatchRef<'_, T>) -> Operand {
            Operand::new(T::TYPE, view.shape, view.data.as_raw().addr())
        }
        self.check_extras(out.shape.cols)?;
        let d = of(out);
        Ok(Problem {
            c: self.c.map_or(d, of),
            epilogue: Epilogue::new(self.bias.is_some(), self.activation),
            bias_aligned: self.bias.is_none_or(|bias| bias.as_raw().addr().is_multiple_of(16)),
            device_scalars: self.device_scalars.is_some(),
            ..Problem::new([of(self.a), of(self.b), d], precision)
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
        if let Some([a, b]) = self.scales.map(|scales| scales.map(DeviceSlice::len)) {
            ensure_shape!(
                a == 1 && b == 1,
                "the scales are one element each, but have {a} and {b}"
            );
            if !A::TYPE.is_fp8() {
                return Err(Error::Unsupported(format!(
                    "scales are for FP8 operands; scale {} with α",
                    A::TYPE
                )));
            }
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

    /// Passes every operand through the gate.
    #[inline]
    pub(crate) fn admit<'env>(
        &'env self,
        op: &mut Op<'env>,
        out: BatchMut<'env, D>,
        workspace: Option<&'env DeviceBuffer<u8>>,
    ) -> Result<Pointers> {
        #[inline(always)]
        fn read<'env, T: Element>(
            op: &mut Op<'env>,
            name: &'static str,
            view: Option<DeviceSlice<'env, T>>,
        ) -> Result<*const u8> {
            let Some(view) = view else { return Ok(ptr::null()) };
            Ok(op.read(view).map_err(operand(name))?.cast())
        }
        let (a, b) = (read(op, "a", Some(self.a.data))?, read(op, "b", Some(self.b.data))?);
        let d = op.write(out.data).map_err(operand("the output"))?.cast::<u8>();
        let (alpha, beta) = match self.device_scalars {
            Some([alpha, beta]) => (read(op, "α", Some(alpha))?, read(op, "β", Some(beta))?),
            None => ((&raw const self.alpha).cast(), (&raw const self.beta).cast()),
        };
        Ok(Pointers {
            a,
            b,
            c: if self.c.is_some() { read(op, "c", self.c.map(|c| c.data))? } else { d },
            d,
            bias: read(op, "the bias", self.bias)?,
            scales: [
                read(op, "a's scale", self.scales.map(|scales| scales[0]))?,
                read(op, "b's scale", self.scales.map(|scales| scales[1]))?,
            ],
            alpha,
            beta,
            workspace: match workspace {
                Some(workspace) => op.read(workspace)?.cast_mut(),
                None => ptr::null_mut(),
            },
            adds: self.device_scalars.is_some() || self.beta.0 != Zeroable::zeroed(),
            frozen: [self.a.data.is_frozen(), self.b.data.is_frozen()],
        })
    }
}
