//! The workloads, as lists of steps that every side plays alike.

use fastrand::Rng;

const MIB: i32 = 1 << 20;
const MOST_LIVE: i64 = 16 << 30;

/// A positive size allocates into the slot, and a negative one frees it.
#[derive(Clone, Copy)]
pub struct Step {
    pub slot: u32,
    pub size: i32,
}

pub struct Script {
    pub name: &'static str,
    /// Each runs on a thread and a stream of its own.
    pub lanes: Vec<Vec<Step>>,
}

pub fn workloads() -> Vec<Script> {
    let pair = [Step { slot: 0, size: MIB }, Step { slot: 0, size: -MIB }].repeat(10_000);
    vec![
        Script { name: "pair", lanes: vec![pair] },
        Script { name: "10k, 1 MiB", lanes: vec![random(10_000, MIB, 0)] },
        Script { name: "100k, 1 MiB", lanes: vec![random(100_000, MIB, 0)] },
        Script { name: "100k, 64 MiB", lanes: vec![random(100_000, 64 * MIB, 0)] },
        Script { name: "8 threads", lanes: (0..8).map(|n| random(20_000, MIB, n)).collect() },
    ]
}

/// Makes `count` blocks of up to `largest` bytes, and frees them all in random order.
fn random(count: u32, largest: i32, seed: u64) -> Vec<Step> {
    let mut random = Rng::with_seed(seed);
    let (mut steps, mut live, mut vacant) = (Vec::new(), Vec::new(), Vec::new());
    let (mut made, mut slots, mut bytes) = (0, 0.., 0);
    while made < count || !live.is_empty() {
        if made < count && bytes < MOST_LIVE && (live.is_empty() || random.f64() < 0.53) {
            let slot = vacant.pop().or_else(|| slots.next()).unwrap_or_default();
            live.push(Step { slot, size: random.i32(1..=largest) });
            steps.extend(live.last());
            made += 1;
        } else {
            let Step { slot, size } = live.swap_remove(random.usize(..live.len()));
            steps.push(Step { slot, size: -size });
            vacant.push(slot);
        }
        bytes += steps.last().map_or(0, |step| i64::from(step.size));
    }
    steps
}

/// Holds a number of blocks of up to 64 KiB live, and replaces them at random.
pub struct Steady {
    random: Rng,
    sizes: Vec<i32>,
}

impl Steady {
    pub fn new(live: usize) -> Self {
        let mut random = Rng::with_seed(0);
        Self { sizes: (0..live).map(|_| random.i32(1..=MIB / 16)).collect(), random }
    }

    /// Allocates (`sign` 1) or frees (-1) every block.
    pub fn all(&self, sign: i32) -> Vec<Step> {
        (0..).zip(&self.sizes).map(|(slot, size)| Step { slot, size: sign * size }).collect()
    }

    pub fn churn(&mut self, replacements: usize) -> Vec<Step> {
        let slots = u32::try_from(self.sizes.len()).unwrap_or(u32::MAX);
        let replace = |_| {
            let (slot, size) = (self.random.u32(..slots), self.random.i32(1..=MIB / 16));
            let old = std::mem::replace(&mut self.sizes[slot as usize], size);
            [Step { slot, size: -old }, Step { slot, size }]
        };
        (0..replacements).flat_map(replace).collect()
    }
}

impl Script {
    /// The form that `peers/alloc.hpp` reads.
    pub fn to_bytes(&self) -> Vec<u8> {
        let words = self.lanes.iter().flat_map(|lane| {
            let count = u32::try_from(lane.len()).unwrap_or(u32::MAX).to_ne_bytes();
            let steps = lane.iter().flat_map(|s| [s.slot.to_ne_bytes(), s.size.to_ne_bytes()]);
            std::iter::once(count).chain(steps)
        });
        words.flatten().collect()
    }
}
