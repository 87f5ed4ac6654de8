//! The configurations of the product's thread block. `kernels/task.cuh` defines the terms.

use ignis_mem::Properties;

use crate::element::Float;
use crate::kernels::{Instance, has_dependent_launch, has_warpgroup_mma};
use crate::layout::{Layout, Scale, TILE_ROWS, UNIT_COLUMNS};

/// The numbers of rows that a block can be compiled for.
pub(super) const ROW_CLASSES: [usize; 6] = [1, 8, 16, 32, 64, 128];
/// The rows of [`Tiling::largest`]. An expert's rows scatter round their mean, which is often a multiple of 128,
/// and a few rows too many would cost another pass over its weights.
const LARGEST_ROWS: usize = 144;
/// Pairs of (warps that multiply, tiles per warp).
const ARRANGEMENTS: [(usize, usize); 9] =
    [(16, 1), (16, 2), (12, 1), (12, 2), (8, 1), (8, 2), (8, 4), (4, 1), (4, 2)];
/// The shared memory that the driver reserves for each block.
const RESERVED_SHARED: usize = 1024;
const MAX_DEPTH: usize = 12;
/// The shared memory that the sums may take, unless eight rows of them need more.
const SUM_BYTES: usize = 18 << 10;

/// What the choice of a kernel depends on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Card {
    pub(super) sms: usize,
    shared_per_sm: usize,
    shared_per_block: usize,
    /// Memory bandwidth, in bytes per second.
    pub(super) bandwidth: f64,
    /// Whether the card has programmatic dependent launch, so that a kernel can start before the
    /// previous one ends.
    pub(super) overlaps: bool,
    has_warpgroups: bool,
}

impl Card {
    /// `None` before sm_80, which the fused kernel needs.
    pub(super) fn new(properties: &Properties) -> Option<Self> {
        (properties.arch.major() >= 8).then(|| Self {
            sms: properties.sm_count as usize,
            shared_per_sm: properties.shared_memory_per_sm,
            shared_per_block: properties.max_shared_memory_per_block,
            bandwidth: properties.memory_bandwidth,
            overlaps: has_dependent_launch(properties.arch),
            has_warpgroups: has_warpgroup_mma(properties.arch),
        })
    }

    #[cfg(test)]
    pub(super) fn like(
        arch: ignis_mem::Arch,
        sms: usize,
        shared_kib: usize,
        bandwidth: f64,
    ) -> Self {
        let shared_per_sm = shared_kib << 10;
        Self {
            sms,
            shared_per_sm,
            shared_per_block: shared_per_sm - RESERVED_SHARED,
            bandwidth,
            overlaps: has_dependent_launch(arch),
            has_warpgroups: has_warpgroup_mma(arch),
        }
    }

    fn shared_for(&self, resident: usize) -> usize {
        (self.shared_per_sm / resident - RESERVED_SHARED).min(self.shared_per_block)
    }
}

/// `Tiling` in `task.cuh`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Tiling {
    /// The rows of x in a task.
    pub(super) rows: usize,
    /// The tiles of each warp.
    pub(super) tiles: usize,
    pub(super) team: usize,
    pub(super) teams: usize,
    /// The number of slots in the ring.
    pub(super) depth: usize,
    /// The blocks that fit on a multiprocessor. With two, the next product starts beside this one.
    pub(super) resident: usize,
    /// The warps that copy x.
    pub(super) x_warps: usize,
    /// Whether it uses `wgmma` rather than `mma`.
    pub(super) by_warpgroup: bool,
}

impl Tiling {
    /// Every tiling that fits the card, with `rows` rows to a block.
    pub(super) fn all(card: &Card, layout: Layout, rows: usize) -> Vec<Self> {
        let mut all = Vec::new();
        for resident in (1..=1 + usize::from(card.overlaps)).rev() {
            for (warps, tiles) in ARRANGEMENTS {
                for team in (1..=warps).filter(|team| warps % team == 0) {
                    let has_warpgroups = card.has_warpgroups && team % 4 == 0 && rows > 1;
                    for by_warpgroup in [false, true] {
                        let teams = warps / team;
                        let bare = Self {
                            rows,
                            tiles,
                            team,
                            teams,
                            depth: 0,
                            resident,
                            x_warps: 1,
                            by_warpgroup,
                        };
                        if !by_warpgroup || has_warpgroups {
                            all.extend(bare.fitted(card, layout));
                        }
                    }
                }
            }
        }
        all
    }

    /// The tiling for experts with many rows, on Hopper. Its warps that copy give registers to those that multiply,
    /// which even so have none for the sums of minimums.
    pub(super) fn largest(card: &Card, layout: Layout) -> Option<Self> {
        let bare = Self {
            rows: LARGEST_ROWS,
            tiles: if layout.scale == Scale::None { 2 } else { 1 },
            team: 8,
            teams: 1,
            depth: 0,
            resident: 1,
            x_warps: 3,
            by_warpgroup: true,
        };
        (card.has_warpgroups && layout.scale != Scale::WithMinimum)
            .then(|| Self { depth: bare.most_depth(card, layout), ..bare })
    }

    /// The ring slots that fit beside a tiling that has none yet. Fewer can be faster after an ordinary
    /// launch, but in a model the whole ring fills while the dependent kernels before the product run.
    fn most_depth(self, card: &Card, layout: Layout) -> usize {
        let room = card.shared_for(self.resident).saturating_sub(self.shared_bytes(layout));
        MAX_DEPTH.min(room / self.slot_bytes(layout))
    }

    /// This tiling with as many ring slots and x-copying warps as fit, or `None` if it does not
    /// fit.
    fn fitted(self, card: &Card, layout: Layout) -> Option<Self> {
        let depth = self.most_depth(card, layout);
        let each =
            (1..=(1 + self.rows / 8).min(3)).rev().map(|x_warps| Self { depth, x_warps, ..self });
        each.filter(|_| depth >= 2).find(|it| it.registers(layout) <= it.most_registers())
    }

    /// The tiles that a block multiplies in one pass over k.
    pub(super) fn pass(self) -> usize {
        self.tiles * self.team
    }

    /// The warps that multiply.
    pub(super) fn warps(self) -> usize {
        self.team * self.teams
    }

    /// `mma` takes eight rows of x at a time.
    pub(super) fn eights(self) -> usize {
        self.rows.div_ceil(8)
    }

    pub(super) fn threads(self) -> usize {
        32 * (self.warps() + self.x_warps + 1)
    }

    /// The halves of a unit in a ring slot. The largest tiling of plain weights takes one, or only two
    /// slots would fit.
    fn halves(self) -> usize {
        if self.rows == LARGEST_ROWS && self.tiles == 2 { 1 } else { 2 }
    }

    /// The bytes of one ring slot, including its two barriers.
    fn slot_bytes(self, layout: Layout) -> usize {
        let unit = self.pass() * layout.unit_bytes() + self.rows * 2 * UNIT_COLUMNS;
        self.teams * unit * self.halves() / 2 + 16
    }

    fn sum_row_bytes(self) -> usize {
        self.teams * (self.pass() * TILE_ROWS + 4) * 4
    }

    /// The rows whose sums are added up at one time. It divides `rows`.
    pub(super) fn sum_rows(self) -> usize {
        let fit = (SUM_BYTES / self.resident / self.sum_row_bytes()).max(8);
        1 << self.rows.trailing_zeros().min(fit.ilog2())
    }

    /// The ring, the sums, and each row's routing slot.
    pub(super) fn shared_bytes(self, layout: Layout) -> usize {
        self.depth * self.slot_bytes(layout)
            + self.sum_rows() * self.sum_row_bytes()
            + 4 * self.rows
    }

    /// The register budget of a thread. Each of an SM's four partitions has 512 registers per lane,
    /// and allocates them in multiples of 8.
    fn most_registers(self) -> usize {
        (512 / (self.resident * self.threads() / 32).div_ceil(4) / 8 * 8).min(255)
    }

    /// An estimate of the registers that a thread needs to spill a few words at most. A test checks
    /// it.
    fn registers(self, layout: Layout) -> usize {
        let (sides, sums) = (layout.codes_at().div_ceil(32), 4 * self.eights());
        let for_minimums = if layout.scale == Scale::WithMinimum { sums + 4 } else { 0 };
        // The compiler starts later groups before it has scaled earlier ones.
        let for_scaling =
            if layout.scale == Scale::None { 0 } else { sums * layout.groups.div_ceil(2) };
        let multiplying = match self.by_warpgroup {
            true => self.tiles * sums + for_scaling.min(sums) + 32 / layout.groups + sides,
            false => self.tiles * (sums + for_scaling + 4 + sides + 2 * layout.groups) + sums,
        };
        30 + (multiplying + for_minimums).max(self.rows / self.x_warps)
    }

    pub(super) fn instance<X: Float>(self, layout: Layout, is_routed: bool) -> Instance {
        let Self { rows, tiles, team, teams, depth, resident, x_warps, by_warpgroup } = self;
        let (kernel, text) = match is_routed {
            true => ("routed", include_str!("experts/routed.cu")),
            false => ("fused", include_str!("fused.cu")),
        };
        let (halves, sum_rows) = (self.halves(), self.sum_rows());
        let tiling = format!(
            "Tiling<{rows}, {tiles}, {team}, {teams}, {depth}, {halves}, {resident}, {sum_rows}, {x_warps}, {by_warpgroup}>"
        );
        Instance { text, name: format!("{kernel}<{}, {layout}, {tiling}>", X::NAME) }
    }
}
