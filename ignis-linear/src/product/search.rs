//! Chooses a tiling and a grid: of all that fit, the one that the model finds fastest.

use super::model;
use super::plan::{Mixture, Plan, Problem};
use super::tiling::{Card, ROW_CLASSES, Tiling};
use crate::layout::Scale;

const MAX_SPLITS: usize = 12;
/// From this many rows for each expert the largest tiling is the fastest: for plain weights, and for quantized ones.
const MANY_ROWS: [usize; 2] = [48, 96];
/// The number of rows that the summation order of batch-invariant products is chosen for.
const INVARIANT_ROWS: usize = 16;
/// More teams would leave no room in shared memory for many rows.
const INVARIANT_TEAMS: usize = 4;

impl Problem {
    /// `None` if no tiling fits the card.
    pub(super) fn plan(&self, card: &Card) -> Option<Plan> {
        if !self.invariant {
            return self.fastest(card, |_| true);
        }
        // Fix the summation order (teams and splits) at a typical size. A tiling for one row with
        // the same teams always exists, and can serve any number of rows.
        let mixture = self.mixture.map(|it| Mixture { slots: it.experts, ..it });
        let typical = Self { rows: INVARIANT_ROWS, mixture, ..*self };
        let order = typical.fastest(card, |plan| plan.tiling.teams <= INVARIANT_TEAMS)?;
        self.fastest(card, |plan| {
            (plan.tiling.teams, plan.splits) == (order.tiling.teams, order.splits)
        })
    }

    fn fastest(&self, card: &Card, is_allowed: impl Fn(&Plan) -> bool) -> Option<Plan> {
        if let Some(largest) = self.largest(card).filter(&is_allowed) {
            return Some(largest);
        }
        let timed = self
            .candidates(card)
            .filter(is_allowed)
            .map(|plan| (model::cycles(self, card, plan), plan));
        timed.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, plan)| plan)
    }

    /// The plan for experts with enough rows to fill the largest tiling, and enough tasks to fill the card.
    fn largest(&self, card: &Card) -> Option<Plan> {
        let (mixture, tiling) = (self.mixture?, Tiling::largest(card, self.geometry.layout)?);
        let [used, batches] = mixture.batches(tiling.rows);
        let tiles = self.geometry.tiles() * (1 + usize::from(self.paired));
        let many = MANY_ROWS[usize::from(self.geometry.layout.scale != Scale::None)];
        let is_full = mixture.slots >= many * used && batches * tiles >= card.sms * tiling.pass();
        is_full.then_some(Plan { tiling, runs: card.sms, splits: 1 })
    }

    pub(super) fn candidates(&self, card: &Card) -> impl Iterator<Item = Plan> {
        let classes = ROW_CLASSES.into_iter().filter(|&class| class <= self.rows);
        let tilings = classes.flat_map(|rows| Tiling::all(card, self.geometry.layout, rows));
        let most_splits = self.most_splits.min(self.geometry.units()).clamp(1, MAX_SPLITS);
        // With experts, a tiling of many rows needs all of an SM's shared memory.
        let suits = |tiling: &Tiling| {
            (!self.paired || tiling.pass().is_multiple_of(2))
                && (self.mixture.is_none() || tiling.rows <= 16 || tiling.resident == 1)
        };
        tilings.filter(suits).flat_map(move |tiling| {
            // One block for each multiprocessor, even if some have no tiles: with fewer, blocks of the
            // next product would double up on the idle ones.
            let chunks = self.rows.div_ceil(tiling.rows);
            (1..=most_splits).map(move |splits| {
                // An expert's weights cannot be prefetched before the routing is known, so two
                // resident blocks hide each other's start-up instead.
                let runs = match self.mixture {
                    Some(_) => card.sms * tiling.resident,
                    None => (card.sms / (splits * chunks)).max(1),
                };
                Plan { tiling, runs, splits }
            })
        })
    }
}
