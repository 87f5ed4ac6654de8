use std::fmt;

use crate::base::element::{Element, Type};
use crate::matrix::batch::BatchRef;
use crate::matrix::shape::Shape;

/// A matrix or a batch, without its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Operand {
    pub(crate) kind: Type,
    pub(crate) shape: Shape,
    /// The alignment class of its first element, in bytes.
    pub(crate) alignment: u16,
}

/// Rounds an alignment down to 256, 16 or a smaller power of two. No route distinguishes 16 from
/// 128 bytes, so merging them keeps the number of plans down.
#[inline]
pub(crate) fn alignment_class(bytes: usize) -> u16 {
    match bytes.trailing_zeros() {
        8.. => 256,
        4.. => 16,
        bits => 1 << bits,
    }
}

impl Operand {
    #[inline]
    pub(crate) fn new(kind: Type, shape: Shape, address: usize) -> Self {
        let shape =
            Shape { conjugated: shape.conjugated && kind.is_complex(), ..shape.normalised() };
        Self { kind, shape, alignment: alignment_class(address) }
    }

    #[inline]
    pub(crate) fn of<T: Element>(view: BatchRef<'_, T>) -> Self {
        Self::new(T::TYPE, view.shape, view.data.as_raw().addr())
    }

    /// The bytes from its first element to its last. A shape that overflows gives `usize::MAX`.
    pub(crate) fn bytes(self) -> usize {
        self.shape.span().map_or(usize::MAX, |span| span.saturating_mul(self.kind.size()))
    }

    /// The same matrices one after another, with no gaps, and fully aligned.
    pub(crate) fn packed(self) -> Self {
        let shape = Shape { stride: self.shape.stored().1, ..self.shape };
        Self::new(self.kind, shape.batched(shape.batches), 0)
    }

    /// The alignment that every matrix of the batch has.
    pub(crate) fn batch_alignment(self) -> u16 {
        self.alignment.min(alignment_class(self.shape.batch_stride.wrapping_mul(self.kind.size())))
    }

    /// Whether every stored line starts and ends on a 16-byte boundary, as fast kernels need.
    pub(crate) fn is_vectorised(self) -> bool {
        let whole = |elements: usize| elements.wrapping_mul(self.kind.size()).is_multiple_of(16);
        self.batch_alignment() >= 16 && whole(self.shape.stride) && whole(self.shape.stored().1)
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.shape)?;
        if self.alignment != 256 {
            write!(f, " aligned {}", self.alignment)?;
        }
        Ok(())
    }
}
