//! The tuning results that a `Blas` holds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::gemv::Parameters;
use crate::product::Problem;
use crate::{AlgorithmData, RouteKind, Routing, cublas_version};

/// What tuning found best.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Choice {
    /// Nothing beat the untuned route.
    Default,
    Algorithm(#[serde(with = "as_text")] AlgorithmData),
    Kernel(Parameters),
}

impl Choice {
    pub(crate) fn kind(&self) -> Option<RouteKind> {
        match self {
            Self::Default => None,
            Self::Algorithm(_) => Some(RouteKind::CublasLt),
            Self::Kernel(_) => Some(RouteKind::Gemv),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub(super) card: String,
    pub(super) cublas: usize,
    pub(super) problem: String,
    /// The one route that competed. Its winner was never timed against the others.
    pub(super) only: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Outcome {
    pub(super) choice: Choice,
    /// For people to read.
    pub(super) microseconds: f64,
}

/// It also holds loaded results for other cards and versions, so that saving does not lose them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Store {
    pub(super) results: BTreeMap<Key, Outcome>,
}

impl Key {
    pub(super) fn here(card: &str, problem: &Problem, routing: Routing) -> Self {
        let only = match routing {
            Routing::Prefer(kind) => Some(kind.to_string()),
            Routing::Fastest | Routing::Strict => None,
        };
        Self { card: card.into(), cublas: cublas_version(), problem: problem.to_string(), only }
    }
}

impl Store {
    /// What tuning found under this routing, or else among all routes.
    pub(crate) fn choice(&self, card: &str, problem: &Problem, routing: Routing) -> Option<Choice> {
        if self.results.is_empty() {
            return None;
        }
        let under = |routing| self.results.get(&Key::here(card, problem, routing));
        under(routing).or_else(|| under(Routing::Fastest)).map(|outcome| outcome.choice)
    }
}

mod as_text {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    use crate::AlgorithmData;

    pub(super) fn serialize<S: Serializer>(data: &AlgorithmData, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(data)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<AlgorithmData, D::Error> {
        String::deserialize(from)?.parse().map_err(D::Error::custom)
    }
}
