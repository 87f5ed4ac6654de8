//! The products that a [`Blas`] offers directly.

use std::sync::Arc;

use ignis_mem::DeviceBuffer;

use super::blas::Blas;
use super::gemm::Gemm;
use crate::base::element::{Element, Product, Sealed};
use crate::base::error::{Result, ensure_shape};
use crate::matrix::batch::{BatchMut, BatchRef};
use crate::matrix::owned::Matrix;
use crate::matrix::shape::Shape;
use crate::matrix::view::{AsMat, AsMatMut};
use crate::planner::prepared::Prepared;
use crate::problem::product::Problem;
use crate::routes::kind::Route;

impl Blas {
    /// `C = α·A·B + β·C`. With β = 0, C is not read.
    ///
    /// The first call with a new shape chooses a route, which later calls reuse. [`Blas::run`] also
    /// takes batches, a separate C, a bias and an activation.
    ///
    /// The output cannot also be an input:
    ///
    /// ```compile_fail,E0502
    /// # use ignis_blas::*;
    /// # fn square(blas: &Blas, mut a: Matrix<f32>) -> Result<()> {
    /// blas.gemm(1.0, &a, &a, 0.0, &mut a)
    /// # }
    /// ```
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape); [`Error::Operand`](crate::Error::Operand) for another stream's
    /// buffer; [`Error::Unsupported`](crate::Error::Unsupported) for
    /// what the card cannot do.
    #[doc(alias = "cublasGemmEx", alias = "cublasSgemm", alias = "cublasLtMatmul")]
    #[inline]
    pub fn gemm<A: Product<B, C>, B: Element, C: Element>(
        &self,
        alpha: A::Scalar,
        a: impl AsMat<Element = A>,
        b: impl AsMat<Element = B>,
        beta: A::Scalar,
        mut c: impl AsMatMut<Element = C>,
    ) -> Result<()> {
        self.run(Gemm::new(&a, &b).alpha(alpha).beta(beta), &mut c)
    }

    /// `out = activation(α·A·B + β·C + bias)`, for one matrix or a batch.
    ///
    /// # Errors
    /// As [`Blas::gemm`].
    #[doc(alias = "cublasGemmStridedBatchedEx")]
    #[inline]
    pub fn run<'o, A: Product<B, D>, B: Element, D: Element>(
        &self,
        gemm: Gemm<'_, A, B, D>,
        out: impl Into<BatchMut<'o, D>>,
    ) -> Result<()> {
        let (inputs, mut out) = (&gemm.inputs, out.into());
        let prepared = self.prepare(&inputs.problem(out.as_batch(), self.precision())?)?;
        // SAFETY: `prepared` was set up for exactly this problem.
        let prepared =
            match unsafe { prepared.run_unchecked(&self.context, inputs, (&mut out).into()) } {
                Ok(()) => prepared,
                Err(error) => prepared.run_another(
                    error,
                    (&self.plans, &self.context, self.settings),
                    inputs,
                    out,
                )?,
            };
        self.last_route.replace(Some(prepared.route.clone()));
        Ok(())
    }

    /// `A·B`, in a new matrix.
    ///
    /// # Errors
    /// As [`Blas::gemm`], or if there is no memory for the result.
    pub fn matmul<T: Product>(
        &self,
        a: impl AsMat<Element = T>,
        b: impl AsMat<Element = T>,
    ) -> Result<Matrix<T>> {
        self.matmul_scaled(Sealed::unity(), a, b)
    }

    /// `α·A·B`, in a new matrix.
    ///
    /// # Errors
    /// As [`Blas::matmul`].
    pub fn matmul_scaled<T: Product>(
        &self,
        alpha: T::Scalar,
        a: impl AsMat<Element = T>,
        b: impl AsMat<Element = T>,
    ) -> Result<Matrix<T>> {
        let (a, b) = (a.as_mat(), b.as_mat());
        ensure_shape!(b.rows() == a.cols(), "b has {} rows, a has {} columns", b.rows(), a.cols());
        let len = Shape::new(a.rows(), b.cols()).span()?;
        // SAFETY: with β = 0 the product writes every element and reads none.
        let buffer =
            unsafe { DeviceBuffer::uninit_in(self.stream(), len, self.context.resource.clone()) }?;
        let mut c = Matrix::from_buffer(buffer, a.rows(), b.cols())?;
        self.run(Gemm::new(a, b).alpha(alpha), &mut c)?;
        Ok(c)
    }

    /// `A·B` for row-major host data: `a` is m × k and `b` is k × n. Waits for the result.
    ///
    /// # Errors
    /// If a slice has the wrong length, or as [`Blas::matmul`].
    pub fn matmul_host<T: Product>(
        &self,
        a: &[T],
        b: &[T],
        m: usize,
        n: usize,
        k: usize,
    ) -> Result<Vec<T>> {
        for (name, len, shape) in
            [("a", a.len(), Shape::new(m, k)), ("b", b.len(), Shape::new(k, n))]
        {
            let needed = shape.span()?;
            ensure_shape!(len == needed, "{name} has {len} elements, but {shape} needs {needed}");
        }
        let upload = |rows, cols, host| {
            Matrix::from_host_in(self.stream(), rows, cols, host, self.context.resource.clone())
        };
        self.matmul(upload(m, k, a)?, upload(k, n, b)?)?.to_vec()
    }

    /// The route that [`Blas::run`] takes for these operands. It sets the route up, but runs nothing.
    ///
    /// # Errors
    /// As [`Blas::gemm`].
    pub fn route<'o, A: Product<B, D>, B: Element, D: Element>(
        &self,
        gemm: Gemm<'_, A, B, D>,
        out: impl Into<BatchRef<'o, D>>,
    ) -> Result<Route> {
        Ok(self.prepare(&gemm.inputs.problem(out.into(), self.precision())?)?.route.clone())
    }

    /// The route of the last product that this `Blas` ran. Runs of plans do not count.
    pub fn last_route(&self) -> Option<Route> {
        self.last_route.borrow().clone()
    }

    #[inline]
    pub(super) fn prepare(&self, problem: &Problem) -> Result<Arc<Prepared>> {
        self.plans.borrow_mut().follow(self.context.tuning_revision());
        Prepared::cached(&self.plans, &self.context, problem, self.settings)
    }
}
