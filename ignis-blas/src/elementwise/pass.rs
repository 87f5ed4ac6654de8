//! What one launch of the kernel does.

use bytemuck::{Pod, Zeroable};
use ignis_mem::{Device, Op};

use super::array::{Array, Kind, RawArray};
use crate::base::epilogue::Activation;
use crate::base::error::{Error, Result};
use crate::kernels::Kernel;
use crate::kernels::source::{Grid, Source};

/// The size of a tile in `elementwise.cu`.
const ROWS: usize = 128;
const COLS: usize = 64;
const MAX_GRID_HEIGHT: usize = 65_535;

#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "kernels"), expect(dead_code))]
pub(crate) enum Scale {
    Host(f32),
    /// The address of an `f32`.
    Device(usize),
}

/// `to = activation(factor·from + addend) · derivative(input)`, in f32, or in f64 if an array is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pass {
    /// The number of matrices, rows and columns.
    pub(crate) size: [usize; 3],
    pub(crate) from: Array,
    pub(crate) factor: Option<Scale>,
    pub(crate) addend: Option<Array>,
    /// Receives the activation's input.
    pub(crate) saved: Option<Array>,
    pub(crate) activation: Activation,
    /// The input at which an activation's derivative is taken.
    pub(crate) derivative: Option<(Activation, Array)>,
    /// The output. It may be the same array as `from` or the addend, and must not otherwise overlap
    /// anything.
    pub(crate) to: Option<Array>,
    /// An array of partial sums, and its number of rows. The rows add up to the result's column
    /// sums over all matrices.
    pub(crate) sums: Option<(Array, usize)>,
    /// The address of an `f32` that is updated by an atomic max with the absolute values in `from`.
    pub(crate) largest: Option<usize>,
}

/// `Arguments` in `elementwise.cu`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Arguments {
    arrays: [RawArray; 6],
    size: [usize; 3],
    last_cols: usize,
    factor: f64,
    device_factor: usize,
    largest: usize,
    is_vectorised: usize,
    settings: usize,
}

impl Pass {
    /// A pass that only reads `from`, for the caller to fill in.
    pub(crate) fn over(size: [usize; 3], from: Array) -> Self {
        Self {
            // An empty batch's other extents are bounded by no buffer, so drop them. Keep the
            // columns, which still have sums.
            size: if size.contains(&0) { [1, 0, size[2]] } else { size },
            from,
            factor: None,
            addend: None,
            saved: None,
            activation: Activation::None,
            derivative: None,
            to: None,
            sums: None,
            largest: None,
        }
    }

    /// Converts, or between arrays of one type, copies the bits.
    pub(crate) fn copy(size: [usize; 3], from: Array, to: Array) -> Self {
        let [from, to] =
            if from.kind == to.kind { [from, to].map(Array::as_bits) } else { [from, to] };
        Self { to: Some(to), ..Self::over(size, from) }
    }

    /// How many rows of partial sums to write: enough to fill a large card, and few enough for a
    /// quick second pass.
    #[cfg(feature = "kernels")]
    pub(crate) fn partial_sums(&self) -> usize {
        let [batches, rows, cols] = self.size;
        (batches * rows.div_ceil(ROWS)).min(2048 / cols.div_ceil(COLS).max(1)).clamp(1, 2 * ROWS)
    }

    /// The arrays that have an element for each of `from`'s.
    fn arrays(&mut self) -> impl Iterator<Item = &mut Array> {
        let input = self.derivative.as_mut().map(|(_, input)| input);
        [Some(&mut self.from), self.addend.as_mut(), self.saved.as_mut(), input, self.to.as_mut()]
            .into_iter()
            .flatten()
    }

    /// The same pass in a shape that fills the kernel's tiles better, and the length of its last row.
    fn merged(mut self) -> (Self, usize) {
        let [mut batches, mut rows, cols] = self.size;
        let mut follows = |outer: usize, extent: usize| {
            self.arrays().all(|it| {
                it.steps[outer + 1].checked_mul(extent.cast_signed()) == Some(it.steps[outer])
            })
        };
        if follows(0, rows) {
            (batches, rows) = (1, batches * rows);
        }
        let is_vector = batches == 1 && (rows == 1 || cols == 1 || follows(1, cols));
        if !is_vector || self.sums.is_some() {
            return (Self { size: [batches, rows, cols], ..self }, cols);
        }
        for array in self.arrays() {
            let step = array.steps[if cols == 1 { 1 } else { 2 }];
            array.steps = [0, step.wrapping_mul(COLS.cast_signed()), step];
        }
        let len = rows * cols;
        (Self { size: [1, len.div_ceil(COLS), COLS], ..self }, (len + COLS - 1) % COLS + 1)
    }

    fn is_double(mut self) -> bool {
        self.arrays().any(|array| array.kind == Kind::F64)
    }

    /// Whether `from` is transposed through shared memory, which holds only `f32`.
    fn turns(&self) -> bool {
        self.from.is_contiguous(1) && self.size[2] > 1 && !self.is_double()
    }

    /// What the kernel is compiled for. Addresses play no part.
    fn settings(&self) -> usize {
        let (derivative, input) = self.derivative.unzip();
        let kinds = [
            Some(self.from),
            self.addend,
            self.saved,
            input,
            self.to,
            self.sums.map(|sums| sums.0),
        ];
        let fields = kinds.map(|array| array.map_or(0, |array| array.kind as usize)).into_iter();
        let fields = fields
            .chain([self.activation, derivative.unwrap_or(Activation::None)].map(|it| it as usize));
        let flags = [self.factor.is_some(), self.largest.is_some(), self.turns(), self.is_double()];
        fields.chain(flags.map(usize::from)).rev().fold(0, |bits, field| bits << 4 | field)
    }

    /// The blocks that should fit on a multiprocessor. Three or four are up to a fifth faster than the compiler's choice, but
    /// leave registers only for narrow inputs.
    fn resident(&self) -> usize {
        let inputs = [Some(self.from), self.addend, self.derivative.map(|it| it.1)];
        let bytes: usize = inputs.into_iter().flatten().map(|array| array.size).sum();
        match bytes {
            _ if bytes > 4 || self.is_double() => 1,
            _ if bytes > self.from.size => 3,
            _ => 4,
        }
    }

    fn source(&self) -> Source {
        const HEADERS: &[(&str, &str)] = &[
            ("halves.cuh", include_str!("halves.cuh")),
            ("numbers.cuh", include_str!("numbers.cuh")),
        ];
        let (pass, _) = self.merged();
        let defines = vec![("SETTINGS", pass.settings()), ("RESIDENT", pass.resident())];
        Source {
            name: "elementwise",
            text: include_str!("elementwise.cu"),
            headers: HEADERS,
            defines,
            shared: true,
        }
    }

    /// Builds the kernel for this pass, which does not depend on its addresses. `user` names the
    /// caller in error messages.
    pub(crate) fn kernel(&self, device: Device, user: &str) -> Result<Kernel> {
        Kernel::build(device, &self.source())
            .map_err(|why| Error::Unsupported(format!("{user} needs a kernel, but {why}")))
    }

    /// # Safety
    /// `kernel` was built for this pass, and `op` has admitted all the memory that the pass
    /// accesses.
    pub(crate) unsafe fn launch(&self, kernel: &Kernel, op: &mut Op<'_>) -> Result<()> {
        let (mut pass, last_cols) = self.merged();
        let (size @ [batches, rows, cols], from_axis) =
            (pass.size, if pass.turns() { 1 } else { 2 });
        let height =
            pass.sums.map_or((batches * rows.div_ceil(ROWS)).min(MAX_GRID_HEIGHT), |sums| sums.1);
        let blocks = u32::try_from(cols.div_ceil(COLS)).ok().zip(u32::try_from(height).ok());
        let blocks = blocks.ok_or_else(|| {
            Error::Unsupported(format!("{cols} columns are too many for a kernel"))
        })?;
        let is_vectorised = pass
            .arrays()
            .zip([from_axis, 2, 2, 2, 2])
            .all(|(array, axis)| array.is_vectorised(axis));
        let Self { from, addend, saved, derivative, to, sums, .. } = pass;
        let arrays =
            [Some(from), addend, saved, derivative.map(|it| it.1), to, sums.map(|it| it.0)];
        let (factor, device_factor) = match pass.factor {
            Some(Scale::Device(address)) => (0.0, address),
            Some(Scale::Host(value)) => (value.into(), 0),
            None => (1.0, 0),
        };
        let arguments = Arguments {
            arrays: arrays.map(|array| array.map(Array::raw).unwrap_or_default()),
            size,
            last_cols,
            factor,
            device_factor,
            largest: pass.largest.unwrap_or(0),
            is_vectorised: is_vectorised.into(),
            settings: pass.settings(),
        };
        // SAFETY: the caller's promise, and the kernel touches only the elements of the arrays.
        unsafe { kernel.launch(op, Grid { blocks, threads: 256 }, arguments) }
    }
}

#[cfg(test)]
#[cfg(feature = "kernels")]
mod tests {
    use ignis_mem::Arch;

    use super::*;
    use crate::base::element::Type;
    use crate::matrix::shape::Shape;

    const SHAPE: Shape = Shape::new(300, 200);

    fn passes() -> [Pass; 6] {
        let (size, array) = ([1, 300, 200], |kind| Array::new(kind, 0, SHAPE));
        let (half, turned) =
            (array(Type::Bf16), Array::new(Type::Bf16, 0, Shape::new(200, 300).t()));
        let in_place = Pass { to: Some(half), ..Pass::over(size, half) };
        [
            Pass::copy(size, array(Type::F32), half),
            Pass::copy(size, turned, half),
            Pass::copy(size, array(Type::F64), array(Type::E5m2)),
            Pass {
                largest: Some(4),
                factor: Some(Scale::Device(4)),
                ..Pass::copy(size, half, array(Type::E4m3))
            },
            Pass {
                addend: Some(half),
                saved: Some(half),
                activation: Activation::Gelu,
                ..in_place
            },
            Pass {
                derivative: Some((Activation::Gelu, half)),
                sums: Some((array(Type::F32), 3)),
                ..in_place
            },
        ]
    }

    #[test]
    fn kernel_compiles_everywhere() {
        passes()[1..].iter().step_by(2).for_each(|pass| pass.source().assert_compiles_everywhere());
    }

    #[test]
    fn kernel_keeps_its_elements_in_registers_and_only_a_turn_takes_a_tile_of_shared_memory() {
        for pass in passes() {
            let compiled = pass.source().program().compile(Arch::new(9, 0)).unwrap();
            let resources = compiled.resources("elementwise").unwrap();
            assert_eq!(resources.stack, 0, "{resources} for {pass:?}");
            assert_eq!(
                resources.static_shared_memory >= 4 * ROWS * COLS,
                pass.turns(),
                "{resources}"
            );
            println!("{resources}");
        }
    }

    #[test]
    fn matrices_without_gaps_become_one_vector() {
        let batch = Array::new(Type::F16, 0, SHAPE.batched(3));
        let (merged, last_cols) = Pass::copy([3, 300, 200], batch, batch).merged();
        assert_eq!((merged.size, last_cols, merged.from.steps), ([1, 2813, 64], 32, [0, 128, 2]));
    }
}
