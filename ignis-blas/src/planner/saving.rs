//! A product and its GELU in one cuBLASLt call, which also saves GELU's input.
#![cfg_attr(not(feature = "kernels"), allow(dead_code, reason = "only `Extras` saves"))]

use super::context::Context;
use super::prepared::Prepared;
use super::settings::Settings;
use crate::base::element::{Element, Product};
use crate::base::epilogue::{Activation, Epilogue};
use crate::base::error::Result;
use crate::matrix::batch::BatchMut;
use crate::problem::inputs::Inputs;
use crate::problem::operand::Operand;
use crate::problem::product::Problem;
use crate::routes::cublaslt::CublasLtRoute;
use crate::routes::kind::RouteKind;

impl Prepared {
    /// Queues `inputs`, which are this product with GELU, and writes GELU's input to `saved`. If that
    /// cannot be done in one fast call, it queues nothing and returns `false`.
    pub(crate) fn run_saving<A: Product<B, D>, B: Element, D: Element>(
        &self,
        context: &Context,
        inputs: &Inputs<'_, A, B, D>,
        saved: BatchMut<'_, D>,
        out: BatchMut<'_, D>,
    ) -> Result<bool> {
        let given = inputs.problem(out.as_batch(), self.problem.precision)?;
        if inputs.ignores_factors() || inputs.adds() || Operand::of(saved.as_batch()) != given.d {
            return Ok(false);
        }
        let saving = match self.saving.get() {
            Some(saving) => saving,
            None => {
                let saving = self.set_up_saving(context)?;
                self.saving.get_or_init(|| saving.map(Box::new))
            }
        };
        let Some(saving) = saving else { return Ok(false) };
        saving.problem.check_covers(&Problem { saves: true, ..given })?;
        // SAFETY: `check_covers` has just passed, and `saved` is laid out as the output is.
        match unsafe { saving.queue(context, inputs, out, Some(saved)) } {
            Err(error) if error.is_refusal() => Ok(false),
            ran => ran.map(|()| true),
        }
    }

    fn set_up_saving(&self, context: &Context) -> Result<Option<Self>> {
        // The fused call was timed only against cuBLASLt's first choice.
        if self.route.kind != RouteKind::CublasLt || self.route.tuned {
            return Ok(None);
        }
        let epilogue = Epilogue::new(self.problem.epilogue.has_bias(), Activation::Gelu);
        let problem = Problem { epilogue, saves: true, ..self.problem };
        // With no workspace, the outcome cannot depend on how much memory is free.
        let preferences = self.preferences.workspace_limit(0);
        let settings = Settings { preferences, ..Settings::default() };
        let work = CublasLtRoute::saving(context.request(&problem, settings))?;
        work.map(|it| Self::with(context, &problem, settings, RouteKind::CublasLt, it)).transpose()
    }
}
