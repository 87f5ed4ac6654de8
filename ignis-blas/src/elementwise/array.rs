//! An operand of a pass.

use bytemuck::{Pod, Zeroable};

use crate::base::element::Type;
use crate::matrix::shape::Shape;

/// How elements are read and written. `numbers.cuh` uses these numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Copied as raw bits, and never interpreted.
    Bits8 = 1,
    Bits16,
    E4m3,
    E5m2,
    F16,
    Bf16,
    F32,
    F64,
}

/// A batch of matrices at an address. It borrows nothing: whoever launches the pass admits its memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Array {
    pub(crate) start: usize,
    pub(super) kind: Kind,
    pub(super) size: usize,
    /// The byte strides between matrices, rows and columns.
    pub(super) steps: [isize; 3],
}

/// `Array` in `elementwise.cu`.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct RawArray {
    start: usize,
    steps: [isize; 3],
}

impl Array {
    /// A single matrix or a single row gets a stride of 0, and so is broadcast. `kind` must not be
    /// complex.
    pub(crate) fn new(kind: Type, start: usize, shape: Shape) -> Self {
        let (shape, size) = (shape.normalised(), kind.size());
        let (down, across) = shape.steps();
        // A stride that is applied lies within an allocation, so it fits in an `isize`.
        let step = |elements: usize, extent| {
            if extent > 1 && !shape.is_empty() { (elements * size).cast_signed() } else { 0 }
        };
        let steps = [
            step(shape.batch_stride, shape.batches),
            step(down, shape.rows),
            step(across, shape.cols),
        ];
        let kind = match kind {
            Type::I8 => Kind::Bits8,
            Type::E4m3 => Kind::E4m3,
            Type::E5m2 => Kind::E5m2,
            Type::F16 => Kind::F16,
            Type::Bf16 => Kind::Bf16,
            Type::F32 | Type::I32 => Kind::F32,
            Type::F64 | Type::C32 | Type::C64 => Kind::F64,
        };
        Self { start, kind, size, steps }
    }

    /// The same, for a pass that only moves the elements. That keeps every bit of NaN and of an infinity.
    pub(crate) fn as_bits(self) -> Self {
        let kind = [Kind::Bits8, Kind::Bits16].get(self.size - 1).copied();
        Self { kind: kind.unwrap_or(self.kind), ..self }
    }

    /// The same array with its `rows` rows in reverse order.
    #[cfg(feature = "kernels")]
    pub(crate) fn rows_reversed(self, rows: usize) -> Self {
        let [batch, down, across] = self.steps;
        let start = self.start.wrapping_add_signed(down * rows.saturating_sub(1).cast_signed());
        Self { start, steps: [batch, -down, across], ..self }
    }

    #[cfg(feature = "kernels")]
    pub(crate) fn transposed(self) -> Self {
        Self { steps: [self.steps[0], self.steps[2], self.steps[1]], ..self }
    }

    /// A batch whose matrix `i` is this array's row `i`, repeated for every row.
    #[cfg(feature = "kernels")]
    pub(crate) fn row_for_each_matrix(self) -> Self {
        Self { steps: [self.steps[1], 0, self.steps[2]], ..self }
    }

    /// Whether elements are adjacent along this axis.
    pub(super) fn is_contiguous(self, axis: usize) -> bool {
        self.steps[axis] == self.size.cast_signed()
    }

    /// Whether groups of eight elements along `axis` can be moved with vector loads and stores.
    pub(super) fn is_vectorised(self, axis: usize) -> bool {
        let others =
            (0..3).filter(|&other| other != axis).map(|other| self.steps[other].unsigned_abs());
        self.is_contiguous(axis)
            && others.chain([self.start]).all(|bytes| bytes % (8 * self.size).min(16) == 0)
    }

    pub(super) fn raw(self) -> RawArray {
        RawArray { start: self.start, steps: self.steps }
    }
}
