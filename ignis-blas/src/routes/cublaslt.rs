//! The route that hands the operands to cuBLASLt where they lie.

use super::choice::{Candidate, Choice};
use super::kind::RouteKind;
use super::profile::Profile;
use super::provider::{Offer, Provider, Request, SetUpError};
use crate::base::card::Card;
use crate::base::error::Result;
use crate::base::fallback::Fallback;
use crate::cublas::builder::ProductBuilder;
use crate::cublas::work::Work;
use crate::problem::demands::unmet_layout;
use crate::problem::product::Problem;

pub(crate) struct CublasLtRoute;

impl CublasLtRoute {
    /// The call for a problem that saves, where it beats a product and a pass over its output.
    pub(crate) fn saving(request: Request<'_>) -> Result<Option<Box<dyn Work>>> {
        if request.problem.size().2 >= Profile::of(request.card).saves_below_k {
            return Ok(None);
        }
        ProductBuilder::new(request.library, request.preferences).saving(request.problem)
    }
}

impl Provider for CublasLtRoute {
    fn kind(&self) -> RouteKind {
        RouteKind::CublasLt
    }

    fn offer(&self, card: &Card, problem: &Problem, _: usize) -> Option<Offer> {
        unmet_layout(problem, card.arch).is_none().then_some(Offer::Baseline)
    }

    fn candidates(
        &self,
        request: Request<'_>,
        untuned: &dyn Work,
    ) -> Result<Vec<(Candidate, Choice)>> {
        if unmet_layout(request.problem, request.card.arch).is_some() {
            return Ok(Vec::new());
        }
        let builder = ProductBuilder::new(request.library, request.preferences);
        let others = builder.other_algorithms(request.problem, untuned.algorithm())?.into_iter();
        Ok(others.map(|it| (Candidate::Algorithm(it.index), Choice::Algorithm(it.data))).collect())
    }

    fn set_up(&self, request: Request<'_>, choice: Choice) -> Result<Box<dyn Work>, SetUpError> {
        if unmet_layout(request.problem, request.card.arch).is_some() {
            // Only a tuning file can choose this route for such a problem.
            return Err(Fallback::StaleTuning.into());
        }
        let builder = ProductBuilder::new(request.library, request.preferences);
        let Choice::Algorithm(wanted) = choice else { return Ok(builder.build(request.problem)?) };
        let work = builder.with_algorithm(wanted).build(request.problem)?;
        let is_offered = work.algorithm().is_some_and(|it| it.data.is_same_algorithm(&wanted));
        if is_offered { Ok(work) } else { Err(Fallback::StaleTuning.into()) }
    }
}
