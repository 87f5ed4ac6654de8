//! The order in which routes are tried.

use super::{Problem, RouteKind, Routing, Settings};
use crate::Preferences;
use crate::gemv::{Card, Decode};
use crate::restage::Restaging;
use crate::tuning::Choice;

/// One thing to try. They are tried in order until one can be set up.
pub(super) enum Attempt {
    Tuned(Choice),
    Gemv(Decode),
    Restage(Restaging),
    Lt(Preferences),
}

/// The attempts for a problem, best first: a pure function of the problem, the card and the tuning.
pub(super) fn attempts(
    card: &Card,
    problem: &Problem,
    settings: Settings,
    tuned: Option<Choice>,
) -> Vec<Attempt> {
    let Settings { routing, preferences, .. } = settings;
    let wanted = |kind, pays: bool| match routing {
        Routing::Prefer(preferred) => preferred == kind,
        Routing::Fastest | Routing::Strict => pays,
    };
    let mut attempts = Vec::new();
    attempts.extend(
        tuned
            .filter(|choice| choice.kind().is_some_and(|kind| wanted(kind, true)))
            .map(Attempt::Tuned),
    );
    let decode = Decode::of(problem).filter(|decode| wanted(RouteKind::Gemv, decode.pays(card)));
    attempts.extend(decode.map(Attempt::Gemv));
    let (restaging, last_resort) = match Restaging::of(problem, preferences.workspace_limit) {
        Some(restaging) if wanted(RouteKind::Restaged, restaging.pays(card)) => {
            (Some(restaging), None)
        }
        restaging => (None, restaging.filter(|_| routing != Routing::Prefer(RouteKind::CublasLt))),
    };
    attempts.extend(restaging.map(Attempt::Restage));
    attempts.push(Attempt::Lt(preferences));
    attempts.push(Attempt::Lt(preferences.workspace_limit(0)));
    attempts.extend(last_resort.map(Attempt::Restage));
    attempts
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Shape;
    use crate::element::Type;

    fn first(kind: Type, [m, n, k]: [usize; 3], routing: Routing) -> RouteKind {
        let problem =
            Problem::plain(kind, kind, Shape::new(m, k), Shape::new(n, k).t(), Shape::new(m, n));
        match attempts(
            &Card::H200,
            &problem,
            Settings { routing, ..Settings::default() },
            Some(Choice::Default),
        )[0]
        {
            Attempt::Gemv(_) => RouteKind::Gemv,
            Attempt::Restage(_) => RouteKind::Restaged,
            Attempt::Lt(_) => RouteKind::CublasLt,
            Attempt::Tuned(_) => panic!("a tuning result of `default` chooses nothing"),
        }
    }

    #[test]
    fn each_kind_of_problem_takes_its_route_unless_plain_cublaslt_is_forced() {
        for (kind, size, route) in [
            (Type::Bf16, [1, 5120, 5120], RouteKind::Gemv),
            (Type::F16, [4, 4096, 5120], RouteKind::Gemv),
            (Type::Bf16, [512, 32003, 1024], RouteKind::Restaged),
            (Type::Bf16, [512, 5120, 5120], RouteKind::CublasLt),
            (Type::F32, [1, 5121, 5120], RouteKind::CublasLt),
        ] {
            assert_eq!(first(kind, size, Routing::Fastest), route, "{size:?}");
            assert_eq!(
                first(kind, size, Routing::Prefer(RouteKind::CublasLt)),
                RouteKind::CublasLt
            );
        }
    }

    #[test]
    fn preferred_route_overrides_the_cost_model() {
        assert_eq!(first(Type::F16, [33; 3], Routing::Fastest), RouteKind::CublasLt);
        assert_eq!(
            first(Type::F16, [33; 3], Routing::Prefer(RouteKind::Restaged)),
            RouteKind::Restaged
        );
    }

    #[test]
    fn extreme_shapes_are_refused_or_routed_within_the_limit() {
        const SIZES: [usize; 14] = [
            0,
            1,
            2,
            7,
            8,
            17,
            4099,
            1 << 20,
            (1 << 29) - 1,
            1 << 30,
            (1 << 31) - 1,
            1 << 40,
            1 << 62,
            usize::MAX,
        ];
        let (mut random, card, mut routed) = (fastrand::Rng::with_seed(1), Card::H200, 0);
        for _ in 0..100_000 {
            let [m, n, k, count, limit] = [(); 5].map(|()| SIZES[random.usize(..SIZES.len())]);
            let count = if random.bool() { 1 } else { count };
            let [a, b, d] = [(m, k, true), (k, n, true), (m, n, false)].map(|(rows, cols, may)| {
                let transposed = may && random.bool();
                let (lines, line) = if transposed { (cols, rows) } else { (rows, cols) };
                let gap = if random.bool() { 0 } else { SIZES[random.usize(..SIZES.len())] };
                let shape = Shape::strided(lines, line, line.saturating_add(gap));
                let shape = if may && random.bool() { shape } else { shape.batched(count) };
                if transposed { shape.t() } else { shape }
            });
            let output = if random.bool() { Type::F32 } else { Type::F16 };
            let problem = Problem::plain(Type::F16, output, a, b, d);
            let checked =
                problem.check().and_then(|()| crate::lt::check_demands(&problem, card.arch));
            if checked.is_err() || d.is_empty() {
                continue;
            }
            routed += 1;
            let preferences = Preferences::default().workspace_limit(limit);
            let preferred = [RouteKind::Gemv, RouteKind::Restaged].map(Routing::Prefer);
            for routing in preferred.into_iter().chain([Routing::Fastest]) {
                let settings = Settings { routing, preferences, ..Settings::default() };
                for attempt in attempts(&card, &problem, settings, None) {
                    match attempt {
                        Attempt::Gemv(decode) => {
                            let model = decode.model(&card, limit, true);
                            assert!(decode.search(&card, limit).contains(&model), "{problem}");
                        }
                        Attempt::Restage(restaging) => {
                            assert!(restaging.scratch() <= limit, "{problem}");
                        }
                        Attempt::Tuned(_) | Attempt::Lt(_) => {}
                    }
                }
            }
        }
        assert!(routed > 5000, "{routed}");
    }
}
