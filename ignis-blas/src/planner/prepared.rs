//! A problem with its route chosen and all set-up done.

use std::sync::OnceLock;

use ignis_mem::Op;

use super::attempts::{Attempt, attempts};
use super::context::Context;
use super::settings::Settings;
use crate::base::element::{Element, Product};
use crate::base::error::{Error, Result, naming};
use crate::base::fallback::Fallback;
use crate::cublas::algorithm::Algorithm;
use crate::cublas::builder::ProductBuilder;
use crate::cublas::preferences::Preferences;
use crate::cublas::work::Work;
use crate::matrix::batch::BatchMut;
use crate::problem::demands::check_demands;
use crate::problem::inputs::Inputs;
use crate::problem::pointers::Pointers;
use crate::problem::product::Problem;
use crate::routes::choice::Choice;
use crate::routes::kind::{Route, RouteKind, Routing};
use crate::routes::provider::{Request, SetUpError};
use crate::routes::restage_bytes;

pub(crate) struct Prepared {
    pub(crate) problem: Problem,
    pub(crate) route: Route,
    pub(crate) work: Box<dyn Work>,
    /// The bytes of workspace that the work uses.
    pub(crate) workspace: usize,
    pub(super) preferences: Preferences,
    /// The work for runs with α = 0, set up on first use. It is the same on every route.
    without_factors: OnceLock<Box<Self>>,
    /// The work for [`Prepared::run_saving`], if there is any. Set up on first use.
    pub(super) saving: OnceLock<Option<Box<Self>>>,
}

/// The work of a product with an empty output.
struct Nothing;

impl Work for Nothing {
    fn workspace(&self) -> usize {
        0
    }

    unsafe fn run(&self, _: &mut Op<'_>, _: &Pointers) -> Result<()> {
        Ok(())
    }
}

impl Prepared {
    /// Takes the best route that can be set up.
    pub(crate) fn new(context: &Context, problem: &Problem, settings: Settings) -> Result<Self> {
        let tuned =
            context.read_tuning(|store| store.choice(context.card_name, problem, settings.routing));
        Self::with_choice(context, problem, settings, tuned)
    }

    /// The same, with `tuned` in place of the stored tuning result.
    pub(crate) fn with_choice(
        context: &Context,
        problem: &Problem,
        settings: Settings,
        tuned: Option<Choice>,
    ) -> Result<Self> {
        problem.check()?;
        if problem.d.shape.is_empty() {
            return Self::with(context, problem, settings, RouteKind::Empty, Box::new(Nothing));
        }
        check_demands(problem, context.card.arch)?;
        let mut fallback = None;
        let mut failure = None;
        for Attempt { route, choice, workspace_limit } in
            attempts(&context.card, problem, settings, tuned)
        {
            let preferences = settings.preferences.workspace_limit(workspace_limit);
            let request = Request { preferences, ..context.request(problem, settings) };
            let setback = match route.set_up(request, choice) {
                Ok(work) => {
                    let bytes = work.workspace();
                    match Self::with(context, problem, settings, route.kind(), work) {
                        Ok(prepared) => {
                            let route = Route {
                                tuned: choice != Choice::Default,
                                fallback,
                                ..prepared.route
                            };
                            #[cfg(feature = "tracing")]
                            tracing::debug!(%problem, %route, "route");
                            return Ok(Self { route, ..prepared });
                        }
                        Err(error) => {
                            failure.get_or_insert(error);
                            Fallback::NoScratch(bytes)
                        }
                    }
                }
                Err(SetUpError::Fallback(setback)) => setback,
                Err(SetUpError::Fatal(error)) => return Err(context.explain(error)),
            };
            if let Fallback::NoAlgorithm(demand) = &setback {
                failure.get_or_insert_with(|| Error::Unsupported(demand.to_string()));
            }
            if settings.routing == Routing::Strict {
                return Err(Error::Fallback(setback));
            }
            fallback.get_or_insert(setback);
        }
        Err(failure
            .unwrap_or_else(|| Error::Unsupported(format!("no route can compute {problem}"))))
    }

    /// Sets the problem up with `algorithm`, one of cuBLASLt's usable candidates for it.
    pub(crate) fn with_algorithm(
        context: &Context,
        problem: &Problem,
        settings: Settings,
        algorithm: &Algorithm,
    ) -> Result<Self> {
        let builder = ProductBuilder::new(context.library, settings.preferences);
        let work = builder.with_algorithm(algorithm.data).build(problem)?;
        Self::with(context, problem, settings, RouteKind::CublasLt, work)
    }

    /// Reserves the work's workspace.
    pub(super) fn with(
        context: &Context,
        problem: &Problem,
        settings: Settings,
        kind: RouteKind,
        work: Box<dyn Work>,
    ) -> Result<Self> {
        context.reserve(work.workspace(), settings.preferences.workspace_limit)?;
        Ok(Self {
            problem: *problem,
            route: Route { kind, tuned: false, fallback: None },
            workspace: work.workspace(),
            work,
            preferences: settings.preferences,
            without_factors: OnceLock::new(),
            saving: OnceLock::new(),
        })
    }

    #[cold]
    pub(super) fn without_factors(&self, context: &Context) -> Result<&Self> {
        if self.route.kind == RouteKind::Empty {
            return Ok(self);
        }
        if let Some(prepared) = self.without_factors.get() {
            return Ok(prepared);
        }
        let problem = self.problem.without_factors();
        let settings = Settings { preferences: self.preferences, ..Settings::default() };
        let work = restage_bytes::build(context.request(&problem, settings))?;
        let prepared = Self::with(context, &problem, settings, RouteKind::CublasLt, work)?;
        Ok(self.without_factors.get_or_init(|| Box::new(prepared)))
    }

    /// Uses `stand_in` for runs with α = 0.
    pub(super) fn with_stand_in(self, stand_in: Self) -> Self {
        Self { without_factors: Box::new(stand_in).into(), ..self }
    }

    /// `None` on any route but plain cuBLASLt.
    pub(crate) fn algorithm(&self) -> Option<&Algorithm> {
        self.work.algorithm()
    }

    /// Checks that the operands are what was prepared for, and queues the product. `context` is the
    /// one that it was prepared with.
    #[inline]
    pub(crate) fn run<A: Product<B, D>, B: Element, D: Element>(
        &self,
        context: &Context,
        inputs: &Inputs<'_, A, B, D>,
        out: BatchMut<'_, D>,
    ) -> Result<()> {
        self.run_checked(context, inputs, out).map_err(|error| self.explain(error))
    }

    /// As `run`, but returns cuBLASLt's refusal unchanged.
    #[inline]
    pub(super) fn run_checked<A: Product<B, D>, B: Element, D: Element>(
        &self,
        context: &Context,
        inputs: &Inputs<'_, A, B, D>,
        out: BatchMut<'_, D>,
    ) -> Result<()> {
        self.problem.check_covers(&inputs.problem(out.as_batch(), self.problem.precision)?)?;
        // SAFETY: `check_covers` has just passed.
        unsafe { self.run_unchecked(context, inputs, out) }
    }

    /// The algorithm, if `error` from a run says that cuBLASLt would not start it. The output is then
    /// untouched.
    pub(crate) fn refused_algorithm(&self, error: &Error) -> Option<&Algorithm> {
        self.algorithm().filter(|_| error.is_refusal())
    }

    #[cold]
    fn explain(&self, error: Error) -> Error {
        self.refused_algorithm(&error).map_or(error, |Algorithm { index, .. }| {
            let problem = self.problem;
            Error::Unsupported(format!(
                "cuBLASLt refused algorithm {index} for {problem}; select another, or tune the plan"
            ))
        })
    }

    /// # Safety
    /// The prepared problem covers that of `inputs` and `out`, as `Problem::check_covers` defines
    /// it.
    #[inline]
    pub(crate) unsafe fn run_unchecked<A: Product<B, D>, B: Element, D: Element>(
        &self,
        context: &Context,
        inputs: &Inputs<'_, A, B, D>,
        out: BatchMut<'_, D>,
    ) -> Result<()> {
        let this = if inputs.ignores_factors() { self.without_factors(context)? } else { self };
        // SAFETY: the caller's promise. Only `run_saving` reaches a problem that saves.
        unsafe { this.queue(context, inputs, out, None) }
    }

    /// # Safety
    /// As for `run_unchecked`. If the problem saves, `saved` is given, and is laid out as `out` is.
    #[inline]
    pub(super) unsafe fn queue<A: Product<B, D>, B: Element, D: Element>(
        &self,
        context: &Context,
        inputs: &Inputs<'_, A, B, D>,
        out: BatchMut<'_, D>,
        saved: Option<BatchMut<'_, D>>,
    ) -> Result<()> {
        let workspace = (self.workspace > 0).then(|| context.workspace());
        let reserved = workspace.as_ref().map_or(0, |workspace| workspace.len());
        assert!(reserved >= self.workspace, "the workspace was reserved, and only grows");
        context.enqueue(|op| {
            let workspace = workspace
                .as_ref()
                .map(|shared| context.admit_workspace(op, shared, self.workspace));
            let mut pointers =
                inputs.admit(op, out, workspace.transpose()?.unwrap_or(std::ptr::null_mut()))?;
            if let Some(saved) = saved {
                pointers.saved = op.write(saved.data).map_err(naming("the saved input"))?.cast();
            }
            // SAFETY: the operands are admitted and match the problem, and the workspace is large enough.
            unsafe { self.work.run(op, &pointers) }
        })
    }
}
