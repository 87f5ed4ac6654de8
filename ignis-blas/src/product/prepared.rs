//! A problem with its route chosen and all set-up done.

use std::cell::RefCell;
use std::sync::Arc;

use super::attempts::{Attempt, attempts};
use super::{Fallback, Gemm, PlanCache, Problem, Route, RouteKind, Routing};
use crate::context::Context;
use crate::gemv::{self, Build, Decode};
use crate::lt::{self, Matmul};
use crate::restage::Staged;
use crate::tuning::Choice;
use crate::{Algorithm, BatchMut, Element, Error, Precision, Preferences, Product, Result};

/// What a caller can set.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Settings {
    pub(crate) precision: Precision,
    pub(crate) routing: Routing,
    pub(crate) preferences: Preferences,
    /// Whether to compile a kernel for the shape, as plans do, or use the fixed family.
    pub(crate) specialise: bool,
}

pub(crate) struct Prepared {
    pub(crate) problem: Problem,
    pub(crate) route: Route,
    work: Work,
    /// The bytes of workspace that the work uses.
    pub(crate) workspace: usize,
}

#[expect(clippy::large_enum_variant, reason = "the largest is the usual one")]
enum Work {
    Empty,
    Lt(Matmul),
    Gemv(gemv::Launch),
    Restaged(Staged),
}

impl Work {
    fn kind(&self) -> RouteKind {
        match self {
            Self::Empty => RouteKind::Empty,
            Self::Lt(_) => RouteKind::CublasLt,
            Self::Gemv(_) => RouteKind::Gemv,
            Self::Restaged(_) => RouteKind::Restaged,
        }
    }

    fn workspace(&self) -> usize {
        match self {
            Self::Empty => 0,
            Self::Lt(matmul) => matmul.workspace(),
            Self::Gemv(launch) => launch.workspace(),
            Self::Restaged(staged) => staged.workspace(),
        }
    }
}

/// Why an attempt failed: for a reason that another route may get round, or for good.
pub(crate) enum Setback {
    Fallback(Fallback),
    Fatal(Error),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        match error {
            Error::Unsupported(demand) => Self::Fallback(Fallback::NoAlgorithm(demand.into())),
            error => Self::Fatal(error),
        }
    }
}

impl From<Fallback> for Setback {
    fn from(fallback: Fallback) -> Self {
        Self::Fallback(fallback)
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
            return Ok(Self::with(problem, Work::Empty));
        }
        lt::check_demands(problem, context.card.arch)?;
        let mut fallback = None;
        let mut failure = None;
        for attempt in attempts(&context.card, problem, settings, tuned) {
            let tuned = matches!(attempt, Attempt::Tuned(_));
            let setback = match set_up(context, problem, settings, attempt) {
                Ok(work) => match context.reserve(work.workspace()) {
                    Ok(()) => {
                        let route = Route { kind: work.kind(), tuned, fallback };
                        #[cfg(feature = "tracing")]
                        tracing::debug!(%problem, %route, "route");
                        return Ok(Self { route, ..Self::with(problem, work) });
                    }
                    Err(error) => {
                        failure.get_or_insert(error);
                        Fallback::NoScratch(work.workspace())
                    }
                },
                Err(Setback::Fallback(setback)) => setback,
                Err(Setback::Fatal(error)) => return Err(context.explain(error)),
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

    /// With one of cuBLASLt's usable candidates for the problem.
    pub(crate) fn with_algorithm(
        context: &Context,
        problem: &Problem,
        algorithm: Algorithm,
    ) -> Result<Self> {
        let work = Work::Lt(Matmul::new(context.lt, problem, algorithm)?);
        context.reserve(work.workspace())?;
        Ok(Self::with(problem, work))
    }

    fn with(problem: &Problem, work: Work) -> Self {
        Self {
            problem: *problem,
            route: Route { kind: work.kind(), tuned: false, fallback: None },
            workspace: work.workspace(),
            work,
        }
    }

    /// The cached one for `problem`, or a new one.
    #[inline]
    pub(crate) fn cached(
        cache: &RefCell<PlanCache>,
        context: &Context,
        problem: &Problem,
        settings: Settings,
    ) -> Result<Arc<Self>> {
        if let Some(prepared) = cache.borrow_mut().get(problem) {
            return Ok(prepared);
        }
        // The cache is not borrowed here: the resource may call back into the caller's code.
        let prepared = Arc::new(Self::new(context, problem, settings)?);
        // Memory may be free next time.
        if !matches!(
            prepared.route.fallback,
            Some(Fallback::NoScratch(_) | Fallback::NoRoomForKernel)
        ) {
            cache.borrow_mut().insert(*problem, prepared.clone());
        }
        Ok(prepared)
    }

    /// `None` on any route but plain cuBLASLt.
    pub(crate) fn algorithm(&self) -> Option<&Algorithm> {
        match &self.work {
            Work::Lt(matmul) => Some(&matmul.algorithm),
            Work::Empty | Work::Gemv(_) | Work::Restaged(_) => None,
        }
    }

    /// Checks that the operands are what was prepared for, and queues the product. `context` is the
    /// one that it was prepared with.
    #[inline]
    pub(crate) fn run<A: Product<B, D>, B: Element, D: Element>(
        &self,
        context: &Context,
        gemm: &Gemm<'_, A, B, D>,
        out: BatchMut<'_, D>,
    ) -> Result<()> {
        self.problem.check_covers(&gemm.problem(out.as_batch(), self.problem.precision)?)?;
        // SAFETY: that was the check.
        unsafe { self.run_unchecked(context, gemm, out) }.map_err(|error| self.explain(error))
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
    /// The prepared problem covers that of `gemm` and `out`.
    #[inline]
    pub(crate) unsafe fn run_unchecked<A: Product<B, D>, B: Element, D: Element>(
        &self,
        context: &Context,
        gemm: &Gemm<'_, A, B, D>,
        out: BatchMut<'_, D>,
    ) -> Result<()> {
        let workspace = (self.workspace > 0).then(|| context.workspace());
        let reserved = workspace.as_ref().map_or(0, |workspace| workspace.len());
        assert!(reserved >= self.workspace, "the workspace was reserved, and only grows");
        context.enqueue(|op| {
            let pointers = gemm.admit(op, out, workspace.as_deref())?;
            match &self.work {
                Work::Empty => Ok(()),
                // SAFETY: the operands are admitted and match the problem, and the workspace is large enough.
                Work::Lt(matmul) => unsafe { matmul.run(op, &pointers) },
                // SAFETY: as above.
                Work::Gemv(launch) => unsafe { launch.run(op, &pointers) },
                // SAFETY: as above.
                Work::Restaged(staged) => unsafe { staged.run(op, &pointers) },
            }
        })
    }
}

fn set_up(
    context: &Context,
    problem: &Problem,
    settings: Settings,
    attempt: Attempt,
) -> Result<Work, Setback> {
    let (card, preferences) = (&context.card, settings.preferences);
    let gemv = |decode, parameters, for_product| {
        let build = if settings.specialise { Build::ForPlan } else { for_product };
        gemv::Launch::new(context.stream.device(), card, decode, parameters, build).map(Work::Gemv)
    };
    Ok(match attempt {
        Attempt::Lt(preferences) => Work::Lt(Matmul::best(context.lt, problem, preferences)?),
        Attempt::Restage(restaging) => {
            Work::Restaged(Staged::new(context, &restaging, preferences)?)
        }
        Attempt::Gemv(decode) => {
            let parameters = decode.model(card, preferences.workspace_limit, settings.specialise);
            gemv(decode, parameters, Build::Family)?
        }
        // Saved data is never trusted: it only selects from what would be offered today.
        Attempt::Tuned(Choice::Algorithm(data)) => {
            let offered = lt::candidates(context.lt, problem, preferences)?;
            let algorithm = offered
                .into_iter()
                .find(|offer| offer.is_usable() && offer.data.is_same_algorithm(&data));
            Work::Lt(Matmul::new(context.lt, problem, algorithm.ok_or(Fallback::StaleTuning)?)?)
        }
        Attempt::Tuned(Choice::Kernel(parameters)) => {
            let searched = |decode: &Decode| {
                decode.search(card, preferences.workspace_limit).contains(&parameters)
            };
            let decode = Decode::of(problem).filter(searched).ok_or(Fallback::StaleTuning)?;
            gemv(decode, parameters, Build::Tuned)?
        }
        Attempt::Tuned(Choice::Default) => return Err(Fallback::StaleTuning.into()),
    })
}
