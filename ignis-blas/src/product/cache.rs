use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;

use super::{Prepared, Problem};

const CAPACITY: NonZeroUsize = NonZeroUsize::new(1024).expect("it is not zero");

/// The problems used most recently, ready to run again.
pub(crate) struct PlanCache<P = Arc<Prepared>> {
    plans: LruCache<Problem, P>,
    /// The tuning store's revision when these were prepared.
    revision: u64,
}

impl<P> Default for PlanCache<P> {
    fn default() -> Self {
        Self { plans: LruCache::sparse(CAPACITY), revision: 0 }
    }
}

impl<P: Clone> PlanCache<P> {
    /// New tuning results outdate everything prepared before them.
    #[inline]
    pub(crate) fn follow(&mut self, revision: u64) {
        if self.revision != revision {
            self.clear();
            self.revision = revision;
        }
    }

    #[inline]
    pub(crate) fn get(&mut self, problem: &Problem) -> Option<P> {
        // Comparing costs less than hashing, and one problem is often run many times over.
        match self.plans.peek_mru() {
            Some((latest, plan)) if latest == problem => Some(plan.clone()),
            _ => self.plans.get(problem).cloned(),
        }
    }

    pub(crate) fn insert(&mut self, problem: Problem, plan: P) {
        self.plans.put(problem, plan);
    }

    pub(crate) fn clear(&mut self) {
        self.plans.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Shape;
    use crate::element::Type;

    fn problem(m: usize) -> Problem {
        Problem::plain(Type::F32, Type::F32, Shape::new(m, 2), Shape::new(2, 2), Shape::new(m, 2))
    }

    #[test]
    fn a_million_shapes_stay_within_the_bound_and_keep_the_one_in_use() {
        let mut cache = PlanCache::default();
        cache.insert(problem(0), 0);
        for m in 1..1_000_000 {
            cache.insert(problem(m), m);
            if m % 500 == 0 {
                assert_eq!(cache.get(&problem(0)), Some(0));
            }
        }
        assert_eq!(cache.plans.len(), CAPACITY.get());
    }

    #[test]
    fn new_tuning_results_empty_it() {
        let mut cache = PlanCache::default();
        cache.insert(problem(1), 1);
        cache.follow(1);
        assert_eq!(cache.get(&problem(1)), None);
    }
}
