//! The memory layout of packed weights. `kernels/layout.cuh` reads it.
//!
//! The rows are cut into *tiles* of 16, and each tile into *units* of 128 columns. A unit is contiguous, and
//! so are a tile's units. It holds, for its 16 rows:
//!
//! 1. a scale for each of its groups of columns;
//! 2. a byte for each group, if there are zero points or minimums;
//! 3. two f16 factors, if scales have two levels;
//! 4. the codes, as *vectors* of 512 bytes. A tile's last unit leaves out those past the last column.
//!
//! The codes are in the order of `mma`'s A operand. Lane `4g + t` has 16 bytes of each vector: two words of
//! row `g`, then two of row `g + 8`. Pair `p` of a lane's row is columns `8p + 2t` and the next. Pairs fill
//! the row's words from the lowest bits, with one column in each half of the word, so that a shift and a
//! mask make two 16-bit numbers. E2M1's bits are shuffled within their word: see `e2m1_bits`.

use std::fmt;

pub(crate) const TILE_ROWS: usize = 16;
pub(crate) const UNIT_COLUMNS: usize = 128;
const VECTOR_BYTES: usize = 512;
/// The columns of one `mma`, which must all have one scale.
pub(crate) const MIN_GROUP: usize = 16;
/// The most rows or columns, so that the kernels' indices fit 32 bits.
pub(crate) const MAX_EXTENT: usize = 1 << 30;
/// The most experts: a block of the sort has a thread for each.
pub(crate) const MAX_EXPERTS: usize = 1024;

/// The encoding of a quantized weight. The discriminants match `layout.cuh`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Code {
    /// Unsigned, minus a zero point, which is 8 if none is stored.
    Int4 = 0,
    Int8 = 1,
    E4m3 = 2,
    E2m1 = 3,
    F16 = 4,
    Bf16 = 5,
}

/// The encoding of a scale. The discriminants match `layout.cuh`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Scale {
    F16 = 0,
    Bf16 = 1,
    F32 = 2,
    /// A biased power of two.
    E8m0 = 3,
    /// A signed byte, times the first factor.
    TwoLevel = 4,
    /// As `TwoLevel`, with a minimum in place of a zero point: the group's byte times the second
    /// factor is subtracted from the weight.
    WithMinimum = 5,
    None = 6,
}

impl Code {
    pub(crate) fn bits(self) -> usize {
        match self {
            Self::Int4 | Self::E2m1 => 4,
            Self::Int8 | Self::E4m3 => 8,
            Self::F16 | Self::Bf16 => 16,
        }
    }
}

impl Scale {
    pub(crate) fn size(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::F16 | Self::Bf16 => 2,
            Self::E8m0 | Self::TwoLevel | Self::WithMinimum => 1,
            Self::None => 0,
        }
    }

    pub(crate) fn has_factors(self) -> bool {
        matches!(self, Self::TwoLevel | Self::WithMinimum)
    }
}

/// What a unit holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Layout {
    pub(crate) code: Code,
    pub(crate) scale: Scale,
    /// The groups in a unit: 1, 2, 4 or 8. A group that is wider than a unit has its scale repeated
    /// in each.
    pub(crate) groups: usize,
    pub(crate) has_zeros: bool,
}

impl Layout {
    /// The fewest groups per unit that let the scale change at each of these columns.
    pub(crate) fn groups_for(changes: impl IntoIterator<Item = usize>) -> usize {
        let all = changes.into_iter().fold(UNIT_COLUMNS, |all, column| all | column);
        UNIT_COLUMNS / (1 << all.trailing_zeros()).max(MIN_GROUP)
    }

    pub(crate) fn zeros_at(self) -> usize {
        TILE_ROWS * self.groups * self.scale.size()
    }

    pub(crate) fn factors_at(self) -> usize {
        self.zeros_at() + usize::from(self.has_zeros) * TILE_ROWS * self.groups
    }

    pub(crate) fn codes_at(self) -> usize {
        self.factors_at() + usize::from(self.scale.has_factors()) * TILE_ROWS * 4
    }

    pub(crate) fn unit_bytes(self) -> usize {
        self.bytes_for(UNIT_COLUMNS)
    }

    fn bytes_for(self, columns: usize) -> usize {
        self.codes_at()
            + (TILE_ROWS * columns * self.code.bits() / 8).next_multiple_of(VECTOR_BYTES)
    }
}

/// Prints as its C++ type in `layout.cuh`.
impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { code, scale, groups, has_zeros } = *self;
        write!(f, "Layout<{}, {}, {groups}, {has_zeros}>", code as u32, scale as u32)
    }
}

/// The layout and size of one packed matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Geometry {
    pub(crate) layout: Layout,
    pub(crate) n: usize,
    /// The number of packed columns, which includes any padding if they are reordered.
    pub(crate) k: usize,
}

impl Geometry {
    pub(crate) fn tiles(self) -> usize {
        self.n.div_ceil(TILE_ROWS)
    }

    pub(crate) fn units(self) -> usize {
        self.k.div_ceil(UNIT_COLUMNS)
    }

    pub(crate) fn tile_bytes(self) -> usize {
        let (whole, rest) = (self.k / UNIT_COLUMNS, self.k % UNIT_COLUMNS);
        whole * self.layout.unit_bytes() + if rest > 0 { self.layout.bytes_for(rest) } else { 0 }
    }

    /// The size, including room to read the last tile's last unit whole.
    pub(crate) fn bytes(self) -> usize {
        let whole_tile = self.units() * self.layout.unit_bytes();
        self.tiles().checked_sub(1).map_or(0, |others| others * self.tile_bytes() + whole_tile)
    }
}
