//! The extra operands that training adds to a product. The elementwise kernel applies them after
//! the product, unless cuBLASLt saves GELU's input itself.

use ignis_mem::{DeviceBuffer, DeviceSlice, DeviceSliceMut};

use super::blas::Blas;
use super::gemm::Gemm;
use super::routines::passes::ReadyPass;
use super::routines::raw::RawOperand;
use crate::base::element::{Element, Float, Product, Sealed};
use crate::base::epilogue::Activation;
use crate::base::error::{Result, ensure_shape};
use crate::elementwise::array::Array;
use crate::elementwise::pass::Pass;
use crate::matrix::batch::{BatchMut, BatchRef};
use crate::matrix::shape::Shape;
use crate::matrix::vector::AsVecMut;
use crate::matrix::view::AsMat;
use crate::planner::context::Context;
use crate::problem::inputs::Inputs;
use crate::problem::operand::Operand;

/// Further operands of a product, for [`Blas::run_with`] or a plan.
///
/// With all of them set, `z = α·A·B + β·C + bias + biases` is saved, the output is `activation(z)`
/// times a derivative, and its columns are summed. The product is rounded to the output's type
/// before `biases` or the derivative apply.
///
/// ```no_run
/// # use ignis_blas::*;
/// # fn step(blas: &Blas, [x, w1, b1, w2, dy]: [&Matrix<bf16>; 5], [z, h, dz]: [&mut Matrix<bf16>; 3], db1: &mut Matrix<f32>) -> Result<()> {
/// blas.run_with(Gemm::new(x, w1.t()).bias(b1).gelu(), Extras::new().save(&mut *z), h)?;
/// blas.run_with(Gemm::new(dy, w2), Extras::new().dgelu(&*z).bias_gradient(db1), dz)
/// # }
/// ```
#[derive(Debug)]
#[must_use]
pub struct Extras<'a, D: Float> {
    biases: Option<RawOperand<'a>>,
    saved: Option<BatchMut<'a, D>>,
    derivative: Option<(Activation, BatchRef<'a, D>)>,
    bias_gradient: Option<RawOperand<'a>>,
}

impl<D: Float> Default for Extras<'_, D> {
    fn default() -> Self {
        Self { biases: None, saved: None, derivative: None, bias_gradient: None }
    }
}

impl<'a, D: Float> Extras<'a, D> {
    /// No extra operands.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds row `i` of `biases` to every row of matrix `i` of the batch, before the activation. A
    /// single row is broadcast to all matrices.
    pub fn biases(self, biases: &'a impl AsMat<Element = D>) -> Self {
        Self { biases: Some(RawOperand::mat("the biases", biases)), ..self }
    }

    /// Also writes the activation's input, which the backward pass needs.
    #[doc(alias = "CUBLASLT_EPILOGUE_GELU_AUX", alias = "CUBLASLT_EPILOGUE_RELU_AUX")]
    pub fn save(self, input: impl Into<BatchMut<'a, D>>) -> Self {
        Self { saved: Some(input.into()), ..self }
    }

    /// Makes the output 0 wherever `input`, ReLU's input in the forward pass, is 0 or less.
    #[doc(alias = "CUBLASLT_EPILOGUE_DRELU")]
    pub fn drelu(self, input: impl Into<BatchRef<'a, D>>) -> Self {
        Self { derivative: Some((Activation::Relu, input.into())), ..self }
    }

    /// Multiplies the output by GELU's derivative at `input`, its input in the forward pass.
    #[doc(alias = "CUBLASLT_EPILOGUE_DGELU")]
    pub fn dgelu(self, input: impl Into<BatchRef<'a, D>>) -> Self {
        Self { derivative: Some((Activation::Gelu, input.into())), ..self }
    }

    /// Also writes the output's [`Blas::column_sums`].
    #[doc(alias = "CUBLASLT_EPILOGUE_DGELU_BGRAD", alias = "CUBLASLT_EPILOGUE_DRELU_BGRAD")]
    pub fn bias_gradient(self, sums: &'a mut impl AsVecMut<Element = D::Scalar>) -> Self {
        Self { bias_gradient: Some(RawOperand::vec_mut("the bias's gradient", sums)), ..self }
    }

    fn check(&self, out: Shape) -> Result<()> {
        let like_output = [
            ("the saved input", self.saved.as_ref().map(|it| it.shape)),
            ("the activation's input", self.derivative.map(|it| it.1.shape)),
        ];
        for (name, shape) in
            like_output.into_iter().filter_map(|(name, shape)| Some((name, shape?)))
        {
            ensure_shape!(
                (shape.batches, shape.rows, shape.cols) == (out.batches, out.rows, out.cols),
                "{name} is {shape}, the output is {out}"
            );
        }
        if let Some(RawOperand { shape, .. }) = self.biases {
            ensure_shape!(
                shape.cols == out.cols && (shape.rows == 1 || shape.rows == out.batches),
                "the biases are {shape}, and the output has {} matrices of {} columns",
                out.batches,
                out.cols
            );
        }
        self.bias_gradient.map_or(Ok(()), |sums| sums.check_len(out.cols))
    }

    /// The saved matrix, if it is the only extra operand and is for GELU.
    pub(super) fn only_saved(&mut self, activation: Activation) -> Option<BatchMut<'_, D>> {
        let is_alone =
            self.biases.is_none() && self.derivative.is_none() && self.bias_gradient.is_none();
        self.saved.as_mut().filter(|_| is_alone && activation == Activation::Gelu).map(Into::into)
    }

    /// Runs `multiply`, and then the elementwise pass. `multiply` must queue the product, or fail
    /// with nothing queued.
    pub(super) fn run<A: Product<B, D>, B: Element>(
        mut self,
        context: &Context,
        mut inputs: Inputs<'_, A, B, D>,
        mut out: BatchMut<'_, D>,
        multiply: impl FnOnce(Inputs<'_, A, B, D>, BatchMut<'_, D>) -> Result<()>,
    ) -> Result<()> {
        self.check(out.shape)?;
        let before_activation = self.saved.is_some() || self.biases.is_some();
        if !before_activation && self.derivative.is_none() && self.bias_gradient.is_none() {
            return multiply(inputs, out);
        }
        let activation = match before_activation {
            true => std::mem::replace(&mut inputs.activation, Activation::None),
            false => Activation::None,
        };
        // Writing the product straight to the saved matrix spares the pass one write.
        let layout = |it: &BatchMut<'_, D>| Operand::of(it.as_batch());
        let goes_to_saved = !inputs.reads_output()
            && self.biases.is_none()
            && self.saved.as_ref().is_some_and(|saved| layout(saved) == layout(&out));

        self.pass(context, out.as_batch(), activation, goes_to_saved)?.check()?;
        multiply(
            inputs,
            self.saved.as_mut().filter(|_| goes_to_saved).map_or((&mut out).into(), Into::into),
        )?;
        self.pass(context, out.as_batch(), activation, goes_to_saved)?.queue()
    }

    /// The pass that follows the product. The product is in the saved matrix if `is_saved`, and
    /// otherwise in `out`, which must come from an exclusive borrow.
    fn pass<'p>(
        &'p self,
        context: &'p Context,
        out: BatchRef<'p, D>,
        activation: Activation,
        is_saved: bool,
    ) -> Result<ReadyPass<'p>> {
        let array = |operand: Option<RawOperand<'_>>| operand.map(|it| it.array(D::TYPE));
        let (output, biases) = (RawOperand::batch("the output", out), self.biases);
        let saved =
            self.saved.as_ref().map(|it| RawOperand::batch("the saved input", it.as_batch()));
        let input = self.derivative.map(|it| RawOperand::batch("the activation's input", it.1));
        let pass = Pass {
            addend: array(biases).map(Array::row_for_each_matrix),
            saved: array(saved).filter(|_| !is_saved),
            activation,
            derivative: self.derivative.map(|it| it.0).zip(array(input)),
            to: array(saved.or(biases).or(input).and(Some(output))),
            ..Pass::over(output.size(), saved.filter(|_| is_saved).unwrap_or(output).array(D::TYPE))
        };
        let sums = self.bias_gradient.map(|sums| (sums, D::Scalar::TYPE));
        let operands = [Some(output), saved, input, biases].into_iter().flatten();
        // SAFETY: `operands` covers all that the pass accesses, and the output, the saved matrix
        // and the sums are borrowed exclusively.
        unsafe { ReadyPass::new((context, "a product with extras"), pass, sums, operands) }
    }
}

impl Blas {
    /// [`Blas::run`] with further operands.
    ///
    /// # Errors
    /// As [`Blas::gemm`], or if the kernel that follows the product cannot be built.
    pub fn run_with<'o, A: Product<B, D>, B: Element, D: Float>(
        &self,
        gemm: Gemm<'_, A, B, D>,
        mut extras: Extras<'_, D>,
        out: impl Into<BatchMut<'o, D>>,
    ) -> Result<()> {
        let (inputs, mut out) = (gemm.inputs, out.into());
        if let Some(saved) = extras.only_saved(inputs.activation) {
            let problem = inputs.problem(out.as_batch(), self.precision())?;
            let plain = self.prepare(&problem.without_activation())?;
            if plain.run_saving(&self.context, &inputs, saved, (&mut out).into())? {
                self.last_route.replace(Some(plain.route.clone()));
                return Ok(());
            }
        }
        extras.run(&self.context, inputs, out, |inputs, out| self.run(Gemm { inputs }, out))
    }

    /// A product with an FP8 output: [`Blas::run`] into scratch of type `D`, followed by
    /// [`Blas::cast_scaled`] into `out`.
    ///
    /// `D` is also the type of C and the bias. A nonzero β needs a separate C, given with
    /// [`Gemm::plus`].
    ///
    /// # Errors
    /// As [`Blas::run`] and [`Blas::cast_scaled`], or if there is no memory for the scratch.
    #[doc(
        alias = "CUBLASLT_MATMUL_DESC_D_SCALE_POINTER",
        alias = "CUBLASLT_MATMUL_DESC_AMAX_D_POINTER"
    )]
    pub fn run_scaled<'o, 's, A: Product<B, D>, B: Element, D: Float, T: Float>(
        &self,
        gemm: Gemm<'_, A, B, D>,
        out: impl Into<BatchMut<'o, T>>,
        scale: impl Into<DeviceSlice<'s, f32>>,
        largest: Option<DeviceSliceMut<'_, f32>>,
    ) -> Result<()> {
        ensure_shape!(
            !gemm.inputs.reads_output(),
            "β cannot add an output of another type; give C with Gemm::plus"
        );
        let out = out.into();
        let shape = Shape::new(out.shape.rows, out.shape.cols).batched(out.shape.batches);
        // SAFETY: the product writes every element of the buffer, and reads none.
        let mut wide = unsafe {
            DeviceBuffer::<D>::uninit_in(
                self.stream(),
                shape.span()?,
                self.context.resource.clone(),
            )
        }?;
        let (mut out, scale, mut largest) = (out, Some(scale.into()), largest);
        self.ready_cast(
            BatchRef::new(&wide, shape)?,
            (&mut out).into(),
            scale,
            largest.as_mut().map(Into::into),
        )?
        .check()?;
        self.run(gemm, BatchMut::new(&mut wide, shape)?)?;
        self.ready_cast(BatchRef::new(&wide, shape)?, out, scale, largest)?.queue()
    }
}
