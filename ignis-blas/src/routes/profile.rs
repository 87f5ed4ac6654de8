//! The numbers that were fitted to a card.
//!
//! Hopper's come from `cargo xtask bench sweep --routes`, with and without `--decode`, on an H200.
//! No other card has been measured. On other cards a route is taken only where, on Hopper, it wins
//! by a wide margin even without dependent launch. To fit a card, add its profile to
//! [`Profile::of`].

use std::ops::RangeInclusive;

use crate::base::card::Card;

const KIB: usize = 1024;
const ANY: RangeInclusive<usize> = 0..=usize::MAX;

pub(super) struct Profile {
    pub(super) size_limits: SizeLimits,
    /// Most lanes are idle if k is below the first number or, for weights stored as [k, n], if n is
    /// below the second.
    pub(super) short_line: [usize; 2],
    /// Up to this many outputs per SM, launch time hides those idle lanes.
    pub(super) outputs_of_short_lines: usize,
    /// The decodes on which ignis's kernels beat cuBLASLt.
    pub(super) decode_wins: &'static [Region],
    pub(super) restaging: Rates,
    /// cuBLASLt's kernels that save GELU's input spare a pass over the output, but multiply more
    /// slowly. They win below this k. With 0 here, `cargo xtask bench epilogues` times both ways.
    pub(super) saves_below_k: usize,
}

/// The bytes of weights per SM at which the best kernel changes.
pub(super) struct SizeLimits {
    /// Up to here a kernel is so short that its successors should not start early.
    pub(super) tiny: usize,
    /// Up to here two kernels' weights fit in the registers together.
    pub(super) in_registers: usize,
    /// Up to here one wave of threads with few registers covers the weights in two passes.
    pub(super) two_passes: usize,
    /// Up to here one wave of persistent blocks does best.
    pub(super) one_wave: usize,
}

/// A set of decodes.
pub(super) struct Region {
    pub(super) aligned: bool,
    pub(super) w_by_k: bool,
    pub(super) rows: RangeInclusive<usize>,
    pub(super) k: RangeInclusive<usize>,
    /// The bytes of weights per SM, and the outputs of one row per SM.
    pub(super) bytes_per_sm: RangeInclusive<usize>,
    pub(super) outputs: RangeInclusive<usize>,
    /// The least `Decode::fill`: the fraction of the kernel's loads that fetch real weights.
    pub(super) fill: f64,
    pub(super) only_odd_k: bool,
    /// Excludes shapes where a few blocks spill into a second wave.
    pub(super) only_whole_waves: bool,
}

/// How long cuBLASLt and the copy kernel take.
pub(super) struct Rates {
    /// cuBLASLt's multiply-adds per microsecond per SM, and the fraction of the bandwidth that it
    /// reaches, with lines aligned to 16, 4 and 2 bytes.
    pub(super) aligned: (f64, f64),
    pub(super) paired: (f64, f64),
    pub(super) single: (f64, f64),
    /// The fraction of the bandwidth that the copy kernel reaches.
    pub(super) copying: f64,
    /// Launch costs, in microseconds.
    pub(super) product_launch: f64,
    pub(super) unaligned_launch: f64,
    pub(super) copy_launch: f64,
    /// Copying weights of up to this many bytes takes no longer than the two launches of a separate tail.
    pub(super) cheap_copy: usize,
    /// The speed-up that the model must predict for restaging to be chosen.
    pub(super) margin: f64,
}

impl Profile {
    pub(super) fn of(card: &Card) -> &'static Self {
        if card.arch.major() == 9 { &HOPPER } else { &UNMEASURED }
    }
}

const ALIGNED: Region = Region {
    aligned: true,
    w_by_k: false,
    rows: ANY,
    k: ANY,
    bytes_per_sm: ANY,
    outputs: ANY,
    fill: 0.0,
    only_odd_k: false,
    only_whole_waves: false,
};
const UNALIGNED: Region = Region { aligned: false, ..ALIGNED };
const UNALIGNED_BY_K: Region = Region { w_by_k: true, ..UNALIGNED };

const fn at_least(least: usize) -> RangeInclusive<usize> {
    least..=usize::MAX
}

const SIZE_LIMITS: SizeLimits = SizeLimits {
    tiny: 32 * KIB,
    in_registers: 80 * KIB,
    two_passes: 180 * KIB,
    one_wave: 700 * KIB,
};

const RATES: Rates = Rates {
    aligned: (2.4e6, 0.8),
    paired: (0.8e6, 0.6),
    single: (0.38e6, 0.4),
    copying: 0.7,
    product_launch: 2.7,
    unaligned_launch: 4.0,
    copy_launch: 1.8,
    cheap_copy: 12 << 20,
    margin: 1.1,
};

const HOPPER: Profile = Profile {
    size_limits: SIZE_LIMITS,
    short_line: [256, 64],
    outputs_of_short_lines: 80,
    decode_wins: &[
        Region { bytes_per_sm: 0..=SIZE_LIMITS.in_registers, ..ALIGNED },
        // The dot kernel can keep three times as many loads in flight as saturate memory; the
        // tensor kernel cannot.
        Region { rows: 1..=1, fill: 0.35, ..ALIGNED },
        Region { rows: 2..=8, fill: 0.8, only_whole_waves: true, ..ALIGNED },
        // Each tile reads all of x, which with so many rows is as much traffic as the weights.
        Region {
            rows: 9..=16,
            fill: 0.8,
            bytes_per_sm: 0..=2 * SIZE_LIMITS.two_passes,
            outputs: 9..=80,
            ..ALIGNED
        },
        // This kernel's tiles are wide and few, and storing one takes longer with each row.
        Region { w_by_k: true, rows: 1..=8, bytes_per_sm: 0..=56 * KIB, ..ALIGNED },
        Region { w_by_k: true, rows: 9..=16, bytes_per_sm: 0..=16 * KIB, ..ALIGNED },
        // The unaligned kernels keep few loads in flight, and each wave of blocks waits for the
        // scalar loads at the ends of the lines. So they win on launch time, by splitting k, or on
        // a k long enough to hide that wait.
        Region { rows: 1..=1, outputs: 0..=16, ..UNALIGNED },
        Region { rows: 1..=1, k: at_least(4096), fill: 0.75, ..UNALIGNED },
        Region { outputs: 0..=3, ..UNALIGNED },
        Region { rows: 2..=8, outputs: 0..=16, k: 0..=2048, ..UNALIGNED },
        Region { rows: 9..=16, outputs: 0..=16, k: 0..=1024, ..UNALIGNED },
        // An odd k slows cuBLASLt more.
        Region {
            rows: 2..=16,
            outputs: at_least(32),
            k: at_least(2048),
            only_odd_k: true,
            ..UNALIGNED
        },
        // Between 45 and 90 outputs, k is not split and there are too few tiles to fill the card.
        Region { rows: 1..=1, k: at_least(4096), outputs: 0..=45, ..UNALIGNED_BY_K },
        Region { rows: 1..=1, k: at_least(4096), outputs: at_least(90), ..UNALIGNED_BY_K },
        Region { rows: 2..=8, k: at_least(256), outputs: 0..=45, ..UNALIGNED_BY_K },
        Region { rows: 2..=4, k: at_least(512), outputs: at_least(90), ..UNALIGNED_BY_K },
        Region { rows: 9..=16, k: at_least(512), outputs: 0..=24, ..UNALIGNED_BY_K },
    ],
    restaging: RATES,
    saves_below_k: 2048,
};

const UNMEASURED: Profile = Profile {
    decode_wins: &[
        Region { rows: 1..=1, bytes_per_sm: 0..=SIZE_LIMITS.in_registers, ..ALIGNED },
        Region { rows: 1..=1, bytes_per_sm: 0..=SIZE_LIMITS.two_passes, fill: 0.8, ..ALIGNED },
    ],
    // Before Hopper the aligned kernels are much less ahead of the others.
    restaging: Rates { aligned: (0.96e6, 0.8), copy_launch: 4.0, margin: 1.5, ..RATES },
    saves_below_k: 0,
    ..HOPPER
};
