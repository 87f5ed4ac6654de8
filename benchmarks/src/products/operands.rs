//! Random operands, with weights that rotate through more memory than any cache holds.

use anyhow::Result;
use ignis::blas::{Element, Product};
use ignis::mem::DeviceSlice;
use ignis::prelude::*;
use ignis::sys::runtime::cudaDataType;

use super::accuracy::relative_error;

/// m, n and k.
pub type Size = [usize; 3];

const ROTATION: usize = 2 << 30;
/// The random values repeat with this period, a prime, so that the host can know any of them.
const PERIOD: usize = 1_048_573;
const MAX_CALLS: usize = 1400;
/// Graphs are kept to about this many seconds, so that a card's power limit does not set the pace.
const GRAPH_TIME: f64 = 4e-3;

pub trait Number: Element<Scalar = f32> + Product + Into<f64> {
    const NAME: &str;
    const CUDA_TYPE: cudaDataType;
    /// The largest relative error that a right result can have.
    const TOLERANCE: f64;

    fn nearest(value: f32) -> Self;
}

macro_rules! numbers {
    ($($number:ident, $cuda:ident, $tolerance:expr, $from:expr;)*) => {$(
        impl Number for $number {
            const NAME: &str = stringify!($number);
            const CUDA_TYPE: cudaDataType = cudaDataType::$cuda;
            const TOLERANCE: f64 = $tolerance;

            fn nearest(value: f32) -> Self {
                $from(value)
            }
        }
    )*};
}

numbers! {
    bf16, CUDA_R_16BF, 5e-3, bf16::from_f32;
    f16, CUDA_R_16F, 1e-3, f16::from_f32;
    f32, CUDA_R_32F, 2e-5, f32::from;
}

/// `C[m, n] = A·B`, with each operand stored as it is used, or transposed.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub size: Size,
    pub transposed: [bool; 2],
    /// Whether it is one of hundreds, and so gets shorter graphs and fewer replays.
    pub brief: bool,
}

impl Layout {
    /// `x·wᵀ`.
    pub fn linear(size: Size) -> Self {
        Self { size, transposed: [false, true], brief: false }
    }

    /// The calls in a graph: one pass over the rotation, unless the arithmetic would take too long.
    pub fn calls<T>(self) -> usize {
        let [m, n, k] = self.size;
        let rate = if size_of::<T>() == 2 { 300e12 } else { 20e12 };
        let seconds = (m * n * k) as f64 / rate + (m * n * size_of::<T>()) as f64 / 2e12;
        #[expect(clippy::cast_possible_truncation, reason = "the cast saturates")]
        let affordable = (GRAPH_TIME / seconds) as usize;
        let most = affordable.min(MAX_CALLS) / if self.brief { 4 } else { 1 };
        (ROTATION / (n * k * size_of::<T>())).min(most).max(4)
    }
}

/// Frozen random values that every operand is a view of.
pub struct Pool<T> {
    values: Vec<T>,
    pub buffer: SharedBuffer<T>,
}

impl<T: Number> Pool<T> {
    pub fn new(stream: &Stream) -> Result<Self> {
        let mut random = fastrand::Rng::with_seed(1);
        let values: Vec<T> = (0..PERIOD).map(|_| T::nearest(2.0 * random.f32() - 1.0)).collect();
        let period = DeviceBuffer::from_host(stream, &values)?;
        // Half as much again leaves room for the activations, which follow the rotation.
        let periods = (ROTATION + ROTATION / 2) / size_of::<T>() / PERIOD;
        let mut buffer = DeviceBuffer::zeroed(stream, periods * PERIOD)?;
        for start in (0..periods).map(|index| index * PERIOD) {
            buffer.slice_mut(start..start + PERIOD)?.copy_from(&period)?;
        }
        Ok(Self { values, buffer: buffer.freeze()? })
    }

    /// Where A and B start, for one call of a graph.
    pub fn offsets(&self, layout: Layout, call: usize) -> [usize; 2] {
        let ([_, n, k], end) = (layout.size, ROTATION / size_of::<T>());
        let pitch = (n * k).next_multiple_of(256);
        [end, call % (end / pitch) * pitch]
    }

    pub fn operands(&self, layout: Layout, call: usize) -> ignis::blas::Result<[MatRef<'_, T>; 2]> {
        self.operands_in((&self.buffer).into(), layout, call)
    }

    /// The same views of a copy of the buffer.
    pub fn operands_in<'a>(
        &self,
        buffer: DeviceSlice<'a, T>,
        layout: Layout,
        call: usize,
    ) -> ignis::blas::Result<[MatRef<'a, T>; 2]> {
        let ([m, n, k], offsets) = (layout.size, self.offsets(layout, call));
        let view = |side: usize, rows, cols| {
            let data = buffer.slice(offsets[side]..)?;
            if layout.transposed[side] {
                MatRef::new(data, cols, rows).map(MatRef::t)
            } else {
                MatRef::new(data, rows, cols)
            }
        };
        Ok([view(0, m, k)?, view(1, k, n)?])
    }

    /// ‖C − A·B‖ ÷ ‖A·B‖ in f64 for the first call's operands, over some of the elements.
    pub fn error(&self, layout: Layout, c: &Matrix<T>) -> Result<f64> {
        let ([m, n, k], [a, b]) = (layout.size, self.offsets(layout, 0));
        let value = |at: usize| -> f64 { self.values[at % PERIOD].into() };
        let mut random = fastrand::Rng::with_seed(2);
        let mut pairs = Vec::new();
        for i in [0, m / 2, m - 1] {
            let row = c.block(i..=i, ..)?.to_vec()?;
            for j in (0..(500_000 / k).clamp(8, 256)).map(|_| random.usize(..n)).chain([0, n - 1]) {
                let term = |p: usize| {
                    value(a + if layout.transposed[0] { p * m + i } else { i * k + p })
                        * value(b + if layout.transposed[1] { j * k + p } else { p * n + j })
                };
                pairs.push((row[j].into(), (0..k).map(term).sum()));
            }
        }
        Ok(relative_error(pairs))
    }
}
