//! Estimates a plan's time, from the instructions and bytes of the busiest multiprocessor.
//!
//! Times are in SM clock cycles. The constants were fitted to the timings of some thousands of
//! plans on Hopper. They only rank plans, so other cards use them too.
#![allow(clippy::cast_precision_loss, reason = "an estimate")]

use super::plan::{Plan, Problem};
use super::tiling::{Card, Tiling};
use crate::layout::{Code, Layout, Scale, UNIT_COLUMNS};

const CYCLES_A_SECOND: f64 = 1.7e9;
/// The bytes that a multiprocessor can read from the L2 cache in a cycle.
const L2_RATE: f64 = 54.0;
/// The cycles from requesting weights to their arrival, while memory is busy.
const LOAD_LATENCY: f64 = 2100.0;
/// The overhead of each contiguous copy, in bytes of memory traffic.
const RUN_BYTES: f64 = 200.0;
/// The kernel that adds up split-K partial sums: its fixed cycles, and the bytes that it moves per
/// cycle on each SM.
const FINISH: [f64; 2] = [3900.0, 22.0];

/// What one block does.
struct Work {
    /// How many of this product's blocks share its SM.
    together: f64,
    /// Its full tasks and then its partial ones, each as (count, tiles per task).
    tasks: [(usize, usize); 2],
    tiles: f64,
    units: usize,
    /// The matrices that the whole grid reads from memory.
    matrices: f64,
}

impl Work {
    fn new(problem: &Problem, Plan { tiling, runs, splits }: Plan) -> Self {
        let (tiles, products) = (problem.geometry.tiles().max(1), 1 + usize::from(problem.paired));
        let (pass, units) = (tiling.pass(), problem.geometry.units().div_ceil(splits));
        let Some(mixture) = problem.mixture else {
            let own = tiles.div_ceil(runs) * products;
            let tasks = [(own / pass, pass), (usize::from(own % pass > 0), own % pass)];
            return Self {
                together: 1.0,
                tasks,
                tiles: own as f64,
                units,
                matrices: products as f64,
            };
        };
        // As in `routed.cu`.
        let [used, batches] = mixture.batches(tiling.rows);
        let rounds = (batches * (tiles * products).div_ceil(pass)).div_ceil(runs);
        let in_batch = tiles.min(rounds * runs / batches);
        Self {
            together: tiling.resident as f64,
            tasks: [(0, pass), (rounds, tiles.div_ceil(in_batch) * products)],
            tiles: (rounds * tiles * products) as f64 / in_batch as f64,
            units,
            // An expert's later batches find most of its weights in the L2 cache.
            matrices: products as f64 * (used as f64 + 0.27 * (batches - used) as f64),
        }
    }

    fn over_tasks(&self, of_tiles: impl Fn(usize) -> usize) -> f64 {
        self.tasks.iter().map(|&(count, tiles)| (count * of_tiles(tiles)) as f64).sum()
    }
}

/// The cycles that one unit takes on a warp scheduler, and on its tensor core.
fn unit_cycles(layout: Layout, tiling: Tiling) -> [f64; 2] {
    let decoding = match layout.code {
        Code::Int4 => 163.0,
        Code::Int8 => 240.0,
        Code::E4m3 | Code::E2m1 => 269.0,
        Code::F16 | Code::Bf16 => 15.0,
    };
    let (eights, tiles) = (tiling.eights() as f64, tiling.tiles as f64);
    // Minimums are applied as scales are, to the sums of x. With `mma`, a warp's tiles share those.
    let minimums = f64::from(layout.scale == Scale::WithMinimum);
    let mmas = 1.0 + minimums / if tiling.by_warpgroup { 1.0 } else { tiles };
    let groups = if layout.scale == Scale::None { 0.0 } else { layout.groups as f64 };
    let (issuing, tensor) = match tiling.by_warpgroup {
        true => (22.0 + 8.0 * groups, 38.0 * eights),
        false => ((8.0 + 4.0 / tiles) * eights, 86.0 * eights),
    };
    let scaling = 4.0 * eights * groups * (1.0 + minimums);
    [decoding + scaling + issuing * mmas + 34.0 / tiles, tensor * mmas]
}

pub(super) fn cycles(problem: &Problem, card: &Card, plan: Plan) -> f64 {
    let (Plan { tiling, runs, splits }, geometry) = (plan, problem.geometry);
    let Tiling { rows, tiles, team, teams, depth, resident, x_warps, by_warpgroup } = tiling;
    let (work, [issuing, tensor]) =
        (Work::new(problem, plan), unit_cycles(geometry.layout, tiling));
    let (tasks, task_steps) = (work.over_tasks(|_| 1), work.units.div_ceil(teams) as f64);
    let (unit_bytes, x_bytes) =
        (geometry.layout.unit_bytes() as f64, (2 * rows * UNIT_COLUMNS) as f64);

    // The units that the busiest of the SM's four schedulers handles, and those that one warp
    // handles serially.
    let in_step = work.over_tasks(|own| match by_warpgroup {
        true => own.div_ceil(4) * teams,
        false => (own.min(team) * teams).div_ceil(4) * tiles,
    });
    let of_scheduler = work.together * in_step * work.units as f64 / teams as f64;
    let of_warp =
        task_steps * work.over_tasks(|own| if by_warpgroup { own.div_ceil(team) } else { tiles });
    let waiting = if by_warpgroup { tensor + 44.0 * geometry.layout.groups as f64 } else { 0.0 };

    let x_copies = if rows == 1 { teams.div_ceil(2) } else { rows.div_ceil(2 * x_warps) * teams };
    let all_units = work.matrices * (geometry.tiles() * geometry.units()) as f64;
    let limits = [
        of_scheduler * issuing,
        of_scheduler * tensor,
        of_warp * (0.6 * issuing + waiting) + tasks * task_steps * 328.0,
        tasks * task_steps / depth as f64 * LOAD_LATENCY,
        // The warps that copy.
        tasks * task_steps * (70.0 + 29.0 * x_copies as f64),
        work.tiles * task_steps * 48.0,
        work.together * work.units as f64 * (work.tiles * unit_bytes + tasks * x_bytes) / L2_RATE,
        all_units * (unit_bytes + RUN_BYTES / teams as f64) / card.bandwidth * CYCLES_A_SECOND,
    ];
    // These limits overlap, though not perfectly, so take their 4-norm.
    let streaming = limits.iter().map(|limit| limit.powi(4)).sum::<f64>().sqrt().sqrt();
    let rounds = rows.div_ceil(tiling.sum_rows()) as f64;
    let writing = tasks * (46.0 + rounds * (380.0 + 11.0 * (tiles * tiling.sum_rows()) as f64))
        / work.together;

    let chunks = if problem.mixture.is_some() { 1 } else { problem.rows.div_ceil(rows) };
    let blocks = if problem.mixture.is_some() { card.sms } else { runs * splits * chunks };
    // The next product's blocks double up on the multiprocessors that this one leaves idle.
    let crowding = if resident > 1 && !blocks.is_multiple_of(card.sms) { 1.1 } else { 1.0 };
    let first_slot = teams as f64 * (x_bytes + work.tiles.min(tiling.pass() as f64) * unit_bytes);
    let alone =
        if card.overlaps && resident == 1 && problem.mixture.is_none() { 580.0 } else { 0.0 };
    let starting = alone + 60.0 * tiling.warps() as f64 + 0.9 * first_slot / L2_RATE;
    let part_bytes = 8 * splits * (1 + usize::from(problem.paired)) * problem.rows * geometry.n;
    let finishing =
        if splits > 1 { FINISH[0] + (part_bytes / card.sms) as f64 / FINISH[1] } else { 0.0 };
    blocks.div_ceil(card.sms) as f64 * ((streaming + writing) * crowding + starting) + finishing
}
