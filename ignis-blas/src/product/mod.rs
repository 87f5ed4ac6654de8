//! Matrix products: describing one, choosing its route, and running it.

mod attempts;
mod cache;
mod calls;
mod gemm;
mod plan;
mod prepared;
mod problem;
mod route;

pub(crate) use cache::PlanCache;
pub use gemm::Gemm;
pub(crate) use gemm::Pointers;
pub use plan::{MatmulPlan, MatmulPlanBuilder};
pub(crate) use prepared::{Prepared, Setback, Settings};
pub(crate) use problem::{Operand, Problem};
pub use route::{Fallback, Route, RouteKind, Routing};
