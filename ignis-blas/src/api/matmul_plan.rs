//! A product fixed in advance.

use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

use super::blas::Blas;
use super::gemm::Gemm;
use crate::base::element::{Element, Product};
use crate::base::epilogue::Epilogue;
use crate::base::error::{Error, Result, check};
use crate::base::precision::Precision;
use crate::cublas::algorithm::{Algorithm, AlgorithmData};
use crate::cublas::builder::ProductBuilder;
use crate::cublas::preferences::Preferences;
use crate::matrix::batch::BatchMut;
use crate::matrix::shape::Shape;
use crate::matrix::view::{AsMat, AsMatMut};
use crate::planner::context::Context;
use crate::planner::prepared::Prepared;
use crate::planner::settings::Settings;
use crate::planner::tuning::report::{Progress, TuneReport};
use crate::planner::tuning::search::tune;
use crate::problem::demands::unmet_layout;
use crate::problem::operand::Operand;
use crate::problem::product::Problem;
use crate::routes::kind::{Route, Routing};

/// One product's shapes, types and route, set up once. Running it creates and allocates nothing,
/// with two exceptions: the first run with α = 0 sets up the work for `β·C` and the epilogue alone,
/// and the first run with extras sets up what they need.
///
/// The plan is bound to the stream of the [`Blas`] that built it, and shares its workspace and
/// tuning results. It may outlive that `Blas`, and move to another thread.
///
/// ```no_run
/// # use ignis_blas::*;
/// # fn layer(blas: &Blas, x: &Matrix<bf16>, w: &Matrix<bf16>, y: &mut Matrix<bf16>) -> Result<()> {
/// let mut plan = MatmulPlan::<bf16>::builder(Shape::new(512, 1024), Shape::new(4096, 1024).t()).build(blas)?;
/// plan.tune()?;
/// plan.gemm(1.0, x, w.t(), 0.0, y)
/// # }
/// ```
pub struct MatmulPlan<A, B = A, D = A> {
    context: Arc<Context>,
    settings: Settings,
    prepared: Prepared,
    /// The same product without its activation, for runs whose extras apply that instead. Set up on
    /// first use.
    #[cfg_attr(not(feature = "kernels"), expect(dead_code))]
    without_activation: OnceLock<Prepared>,
    elements: PhantomData<fn(A, B) -> D>,
}

/// The problem and the settings of a new [`MatmulPlan`]. What is not set comes from the [`Blas`].
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct MatmulPlanBuilder<A, B = A, D = A> {
    a: Shape,
    b: Shape,
    c: Option<Shape>,
    d: Shape,
    epilogue: Epilogue,
    device_scalars: bool,
    alignment: usize,
    precision: Option<Precision>,
    routing: Option<Routing>,
    preferences: Option<Preferences>,
    elements: PhantomData<fn(A, B) -> D>,
}

impl<A: Product<B, D>, B: Element, D: Element> MatmulPlanBuilder<A, B, D> {
    /// The output's shape. By default it has no gaps, and as many matrices as the operands.
    pub fn output(self, d: Shape) -> Self {
        Self { d, ..self }
    }

    /// The shape of a separate C for [`Gemm::plus`], where it differs from the output's.
    pub fn addend(self, c: Shape) -> Self {
        Self { c: Some(c), ..self }
    }

    /// The epilogue to fuse. Every run must use the same one.
    pub fn epilogue(self, epilogue: Epilogue) -> Self {
        Self { epilogue, ..self }
    }

    /// Plans for [`Gemm::device_scalars`].
    pub fn device_scalars(self) -> Self {
        Self { device_scalars: true, ..self }
    }

    /// The alignment of every operand's first element, in bytes: a power of two. The default, 256,
    /// holds for whole buffers. A run with a less aligned operand is refused.
    pub fn alignment(self, alignment: usize) -> Self {
        Self { alignment, ..self }
    }

    /// The reduced-precision modes that the plan may use.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision: Some(precision), ..self }
    }

    /// How the plan chooses its route.
    pub fn routing(self, routing: Routing) -> Self {
        Self { routing: Some(routing), ..self }
    }

    /// The limits on its algorithms.
    pub fn preferences(self, preferences: Preferences) -> Self {
        Self { preferences: Some(preferences), ..self }
    }

    /// Chooses the route, compiles what it needs and reserves its workspace.
    ///
    /// # Errors
    /// [`Error::Shape`], [`Error::Unsupported`], or no memory for the workspace.
    pub fn build(self, blas: &Blas) -> Result<MatmulPlan<A, B, D>> {
        if !self.alignment.is_power_of_two() {
            let message = format!("an alignment of {} is not a power of two", self.alignment);
            return Err(ignis_mem::Error::InvalidArgument(message).into());
        }
        let settings = Settings {
            precision: self.precision.unwrap_or(blas.precision()),
            routing: self.routing.unwrap_or(blas.routing()),
            preferences: self.preferences.unwrap_or(blas.preferences()),
            specialise: true,
        };
        let [a, b, c, d] = [
            (A::TYPE, self.a),
            (B::TYPE, self.b),
            (D::TYPE, self.c.unwrap_or(self.d)),
            (D::TYPE, self.d),
        ]
        .map(|(kind, shape)| Operand::new(kind, shape, 0));
        let Self { epilogue, device_scalars, .. } = self;
        let problem =
            Problem { c, epilogue, device_scalars, ..Problem::new([a, b, d], settings.precision) };
        let prepared = Prepared::new(&blas.context, &problem.aligned_to(self.alignment), settings)?;
        Ok(MatmulPlan {
            context: blas.context.clone(),
            settings,
            prepared,
            without_activation: OnceLock::new(),
            elements: PhantomData,
        })
    }
}

impl<A: Product<B, D>, B: Element, D: Element> MatmulPlan<A, B, D> {
    /// A plan for dense, untransposed matrices: m × k times k × n.
    ///
    /// # Errors
    /// As [`MatmulPlanBuilder::build`].
    pub fn new(blas: &Blas, m: usize, n: usize, k: usize) -> Result<Self> {
        Self::builder(Shape::new(m, k), Shape::new(k, n)).build(blas)
    }

    /// Starts a plan for operands of these shapes.
    pub fn builder(a: Shape, b: Shape) -> MatmulPlanBuilder<A, B, D> {
        MatmulPlanBuilder {
            a,
            b,
            c: None,
            d: Shape::new(a.rows, b.cols).batched(if a.batches == 1 {
                b.batches
            } else {
                a.batches
            }),
            epilogue: Epilogue::None,
            device_scalars: false,
            alignment: 256,
            precision: None,
            routing: None,
            preferences: None,
            elements: PhantomData,
        }
    }

    /// `C = α·A·B + β·C`.
    ///
    /// # Errors
    /// [`Error::PlanMismatch`] for operands of another shape or less alignment; [`Error::Operand`]; no
    /// memory for the scratch of the first run with α = 0.
    #[inline]
    pub fn gemm(
        &self,
        alpha: A::Scalar,
        a: impl AsMat<Element = A>,
        b: impl AsMat<Element = B>,
        beta: A::Scalar,
        mut c: impl AsMatMut<Element = D>,
    ) -> Result<()> {
        self.run(Gemm::new(&a, &b).alpha(alpha).beta(beta), &mut c)
    }

    /// `out = activation(α·A·B + β·C + bias)`.
    ///
    /// # Errors
    /// As [`MatmulPlan::gemm`].
    #[inline]
    pub fn run<'o>(&self, gemm: Gemm<'_, A, B, D>, out: impl Into<BatchMut<'o, D>>) -> Result<()> {
        self.prepared.run(&self.context, &gemm.inputs, out.into())
    }

    /// [`MatmulPlan::run`] with further operands. The plan's epilogue is that of `gemm`.
    ///
    /// # Errors
    /// As [`MatmulPlan::gemm`] and [`Blas::run_with`].
    #[cfg(feature = "kernels")]
    pub fn run_with<'o>(
        &self,
        gemm: Gemm<'_, A, B, D>,
        mut extras: super::extras::Extras<'_, D>,
        out: impl Into<BatchMut<'o, D>>,
    ) -> Result<()>
    where
        D: crate::base::element::Float,
    {
        let (inputs, mut out, planned) = (gemm.inputs, out.into(), &self.prepared.problem);
        planned.check_covers(&inputs.problem(out.as_batch(), planned.precision)?)?;
        if let Some(saved) = extras.only_saved(inputs.activation)
            && self.plain()?.run_saving(&self.context, &inputs, saved, (&mut out).into())?
        {
            return Ok(());
        }
        extras.run(&self.context, inputs, out, |inputs, out| {
            let is_planned = inputs.activation == planned.epilogue.activation();
            if is_planned { &self.prepared } else { self.plain()? }.run(&self.context, &inputs, out)
        })
    }

    #[cfg(feature = "kernels")]
    fn plain(&self) -> Result<&Prepared> {
        if let Some(prepared) = self.without_activation.get() {
            return Ok(prepared);
        }
        let problem = self.prepared.problem.without_activation();
        let prepared = Prepared::new(&self.context, &problem, self.settings)?;
        Ok(self.without_activation.get_or_init(|| prepared))
    }

    /// The route that the plan takes.
    pub fn route(&self) -> &Route {
        &self.prepared.route
    }

    /// The bytes of the shared workspace that the plan uses.
    pub fn workspace_size(&self) -> usize {
        self.prepared.workspace
    }

    /// The algorithm that runs, if the route is plain cuBLASLt. After a fallback for lack of
    /// scratch, its index does not refer to [`MatmulPlan::algorithms`].
    pub fn algorithm(&self) -> Option<&Algorithm> {
        self.prepared.algorithm()
    }

    /// Up to 32 of cuBLASLt's candidates for the problem, in the heuristic's order, best first. If
    /// the problem takes several cuBLASLt calls, these are the candidates for the first that
    /// multiplies.
    ///
    /// # Errors
    /// If the heuristic fails.
    #[doc(alias = "cublasLtMatmulAlgoGetHeuristic")]
    pub fn algorithms(&self) -> Result<Vec<Algorithm>> {
        let problem = &self.prepared.problem;
        if problem.d.shape.is_empty() || unmet_layout(problem, self.context.card.arch).is_some() {
            return Ok(Vec::new());
        }
        ProductBuilder::new(self.context.library, self.settings.preferences)
            .algorithms(&self.prepared.problem)
    }

    /// Runs the algorithm at `index` of [`MatmulPlan::algorithms`] from now on, on plain cuBLASLt.
    ///
    /// # Errors
    /// [`Error::NoSuchAlgorithm`]; one that is not [usable](Algorithm::is_usable); or no memory for its
    /// workspace. The plan is then unchanged.
    pub fn select(&mut self, index: usize) -> Result<()> {
        self.select_where(|algorithm| algorithm.index == index, format!("algorithm {index}"))
    }

    /// Runs the candidate whose data equals a saved value from now on, on plain cuBLASLt.
    ///
    /// # Errors
    /// As [`MatmulPlan::select`].
    pub fn select_saved(&mut self, data: AlgorithmData) -> Result<()> {
        self.select_where(
            |algorithm| algorithm.data.is_same_algorithm(&data),
            "the saved algorithm".into(),
        )
    }

    fn select_where(
        &mut self,
        is_wanted: impl Fn(&Algorithm) -> bool,
        wanted: String,
    ) -> Result<()> {
        let offered = self.algorithms()?;
        let count = offered.len();
        let algorithm =
            offered.into_iter().find(is_wanted).ok_or(Error::NoSuchAlgorithm { wanted, count })?;
        check("cublasLtMatmulAlgoGetHeuristic", algorithm.status)?;
        if let Some(erratum) = algorithm.erratum {
            return Err(Error::Unsupported(format!("{erratum}; select another algorithm")));
        }
        self.prepared = Prepared::with_algorithm(
            &self.context,
            &self.prepared.problem,
            self.settings,
            &algorithm,
        )?;
        Ok(())
    }

    /// Times every candidate on scratch data with a cold L2 cache, checks its result, and switches to
    /// the fastest if its gain is above the noise. It blocks, and never touches your buffers.
    /// It captures graphs, so other threads' work on the stream may be refused meanwhile.
    ///
    /// Later products and plans of the same [`Blas`] reuse the result, and [`Blas::save_tuning`]
    /// saves it. With [`Routing::Prefer`] only the preferred route is timed, so the result is
    /// reused only under the same preference.
    ///
    /// # Errors
    /// No memory for the scratch data; a failed stream; during a capture or a fork. The plan is then
    /// unchanged.
    pub fn tune(&mut self) -> Result<TuneReport> {
        self.tune_with(|_| ())
    }

    /// [`MatmulPlan::tune`], calling `progress` after each step.
    ///
    /// # Errors
    /// As [`MatmulPlan::tune`].
    pub fn tune_with(&mut self, progress: impl FnMut(Progress)) -> Result<TuneReport> {
        let (prepared, report) =
            tune::<A, B, D>(&self.context, &self.prepared.problem, self.settings, progress)?;
        self.prepared = prepared;
        Ok(report)
    }
}

impl<A, B, D> fmt::Debug for MatmulPlan<A, B, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Prepared { problem, route, .. } = &self.prepared;
        write!(f, "MatmulPlan({problem}; {route}; {})", self.context.stream.id())
    }
}
