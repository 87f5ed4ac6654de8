//! The tuning results that a `Blas` holds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::gemv::Parameters;
use crate::product::Problem;
use crate::{AlgorithmData, RouteKind, cublas_version};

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
    pub(super) fn here(card: &str, problem: &Problem) -> Self {
        Self { card: card.into(), cublas: cublas_version(), problem: problem.to_string() }
    }
}

impl Store {
    pub(crate) fn choice(&self, card: &str, problem: &Problem) -> Option<Choice> {
        if self.results.is_empty() {
            return None;
        }
        self.results.get(&Key::here(card, problem)).map(|outcome| outcome.choice)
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
