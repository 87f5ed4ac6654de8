//! From a seed to a verdict, or to the simplest case that still fails.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::dice::Dice;
use crate::tester::{Tester, Verdict};
use crate::{layers, products, routines, training};

/// A case that failed.
#[derive(Debug)]
pub struct Failure {
    /// What went wrong.
    pub fault: String,
    /// The case, with every option.
    pub case: String,
    rolls: Vec<usize>,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, in {}", self.fault, self.case)
    }
}

/// Which operations are called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Search {
    /// Two products for each routine, and a few of training's calls and layers, many of which compile a kernel.
    All,
    /// `Blas::run`, and the plans.
    Products,
    /// The classic BLAS routines.
    Routines,
    /// Casts, 16-bit routines, products with extras or scales, and nested batches.
    Training,
    /// The casts and 16-bit routines alone, which call no product.
    Elements,
    /// Quantized weights and their products.
    Layers,
}

impl Search {
    /// Runs the case of one seed.
    ///
    /// # Errors
    /// If it fails.
    pub fn check(self, tester: &Tester, seed: u64) -> Result<Verdict, Failure> {
        self.run(tester, Dice::new(seed))
    }

    fn run(self, tester: &Tester, mut dice: Dice) -> Result<Verdict, Failure> {
        let is_routine = dice.chance(1, 3) && self == Self::All || self == Self::Routines;
        let is_layer = self == Self::Layers || self == Self::All && dice.chance(1, 64);
        let is_training = matches!(self, Self::Training | Self::Elements)
            || self == Self::All && dice.chance(1, 16);
        let (outcome, case): (_, Box<dyn fmt::Debug>) = if is_layer {
            let case = layers::Case::draw(&mut dice, tester.limits);
            (layers::check(&case, tester), Box::new(case))
        } else if is_training {
            let case = training::Case::draw(&mut dice, tester.limits, self == Self::Elements);
            (training::check(&case, tester), Box::new(case))
        } else if is_routine {
            let case = routines::Case::draw(&mut dice, tester.limits);
            (routines::check(&case, tester), Box::new(case))
        } else {
            let case = products::Case::draw(&mut dice, tester.limits);
            (products::check(&case, tester), Box::new(case))
        };
        outcome.map_err(|error| Failure {
            fault: format!("{error:#}"),
            case: format!("{case:?}"),
            rolls: dice.into_rolls(),
        })
    }

    /// Simplifies one choice after another while the case still fails, for `patience` at most.
    pub fn shrink(self, tester: &Tester, mut failure: Failure, patience: Duration) -> Failure {
        let deadline = Instant::now() + patience;
        // One choice may become simpler only once a later one has, so it goes round until none does.
        let (mut index, mut unchanged) = (0, 0);
        while unchanged < failure.rolls.len() && Instant::now() < deadline && tester.is_alive() {
            index %= failure.rolls.len();
            let roll = failure.rolls[index];
            let lowered = [0, roll / 2].into_iter().filter(|&lower| lower < roll);
            let still_failing = lowered.into_iter().find_map(|lower| {
                let mut rolls = failure.rolls.clone();
                rolls[index] = lower;
                self.run(tester, Dice::replay(rolls)).err()
            });
            match still_failing {
                Some(simpler) => (failure, unchanged) = (simpler, 0),
                None => (index, unchanged) = (index + 1, unchanged + 1),
            }
        }
        failure
    }
}
