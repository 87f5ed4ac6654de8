//! Everything about a product that decides how it is computed, and nothing else.

use std::fmt;

use super::operand::{Operand, alignment_class};
use crate::base::element::Type;
use crate::base::epilogue::Epilogue;
use crate::base::error::{Error, Result, ensure_shape};
use crate::base::precision::Precision;
use crate::matrix::shape::Shape;

/// What each of the scales of FP8 operands applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Scaling {
    /// The whole operand, or there are none.
    Whole,
    /// A row of a, or a column of b.
    Rows,
    /// 1 × 128 elements of a, or 128 × 128 of b.
    Blocks,
}

impl Scaling {
    /// How many scales a and b have for this m, n and k.
    pub(crate) fn lens(self, (m, n, k): (usize, usize, usize)) -> [usize; 2] {
        let blocks = k.div_ceil(128);
        match self {
            Self::Whole => [1, 1],
            Self::Rows => [m, n],
            Self::Blocks => [
                blocks.saturating_mul(m),
                n.div_ceil(128).saturating_mul(blocks.next_multiple_of(4)),
            ],
        }
    }
}

/// `d = epilogue(α·a·b + β·c)`. In place, `c` equals `d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Problem {
    pub(crate) a: Operand,
    pub(crate) b: Operand,
    pub(crate) c: Operand,
    pub(crate) d: Operand,
    pub(crate) epilogue: Epilogue,
    /// Whether GELU's input is written too, to a matrix that is laid out as `d` is.
    pub(crate) saves: bool,
    /// Whether the bias, if there is one, starts on 16 bytes.
    pub(crate) bias_aligned: bool,
    pub(crate) device_scalars: bool,
    pub(crate) scaling: Scaling,
    pub(crate) precision: Precision,
}

impl Problem {
    /// An in-place product of aligned operands with nothing fused. It is not yet checked.
    #[inline]
    pub(crate) fn new([a, b, d]: [Operand; 3], precision: Precision) -> Self {
        let precision = Precision {
            tf32: precision.tf32 && matches!(a.kind, Type::F32 | Type::C32),
            half_reduction: precision.half_reduction && d.kind.is_half(),
            fp8_fast_accumulation: precision.fp8_fast_accumulation && a.kind.is_fp8(),
        };
        Self {
            a,
            b,
            c: d,
            d,
            epilogue: Epilogue::None,
            saves: false,
            bias_aligned: true,
            device_scalars: false,
            scaling: Scaling::Whole,
            precision,
        }
    }

    #[cfg(test)]
    pub(crate) fn plain(input: Type, output: Type, a: Shape, b: Shape, d: Shape) -> Self {
        let operands =
            [(input, a), (input, b), (output, d)].map(|(kind, shape)| Operand::new(kind, shape, 0));
        Self::new(operands, Precision::FULL)
    }

    /// m, n and k.
    pub(crate) fn size(&self) -> (usize, usize, usize) {
        (self.d.shape.rows, self.d.shape.cols, self.a.shape.cols)
    }

    /// What is left if α is 0: the same problem with k = 0.
    pub(crate) fn without_factors(&self) -> Self {
        let (m, n, _) = self.size();
        let a = Operand::new(self.a.kind, Shape::new(m, 0), 0);
        Self {
            a,
            b: Operand::new(self.b.kind, Shape::new(n, 0).t(), 0),
            scaling: Scaling::Whole,
            ..*self
        }
    }

    pub(crate) fn with_epilogue(&self, epilogue: Epilogue) -> Self {
        Self { epilogue, bias_aligned: self.bias_aligned || !epilogue.has_bias(), ..*self }
    }

    /// The same problem with its bias, if it has one, and nothing after that.
    #[cfg(feature = "kernels")]
    pub(crate) fn without_activation(&self) -> Self {
        self.with_epilogue(if self.epilogue.has_bias() { Epilogue::Bias } else { Epilogue::None })
    }

    /// The same problem with every operand aligned to `bytes`, or to its element if that is more.
    pub(crate) fn aligned_to(&self, bytes: usize) -> Self {
        let [a, b, c, d] = [self.a, self.b, self.c, self.d].map(|operand| Operand {
            alignment: alignment_class(bytes.max(operand.kind.size())),
            ..operand
        });
        Self { a, b, c, d, bias_aligned: bytes >= 16 || !self.epilogue.has_bias(), ..*self }
    }

    /// Checks that the shapes agree.
    pub(crate) fn check(&self) -> Result<()> {
        let [a, b, c, d] = [self.a.shape, self.b.shape, self.c.shape, self.d.shape];
        ensure_shape!(b.rows == a.cols, "b has {} rows, a has {} columns", b.rows, a.cols);
        ensure_shape!(d.rows == a.rows, "the output has {} rows, a has {}", d.rows, a.rows);
        ensure_shape!(d.cols == b.cols, "the output has {} columns, b has {}", d.cols, b.cols);
        ensure_shape!((c.rows, c.cols) == (d.rows, d.cols), "c is {c}, the output is {d}");
        ensure_shape!(!c.transposed && !c.conjugated, "c cannot be transposed, but is {c}");
        d.check_writable("the output")?;
        for (name, operand) in self.operands() {
            let (shape, count) = (operand.shape, operand.shape.batches);
            let bytes = shape.span()?.checked_mul(operand.kind.size());
            ensure_shape!(
                bytes.is_some_and(|bytes| isize::try_from(bytes).is_ok()),
                "{name}, {shape}, overflows the address space"
            );
            ensure_shape!(
                count == 1 || count == d.batches,
                "{name} has {count} matrices, the output has {}",
                d.batches
            );
        }
        Ok(())
    }

    /// Checks that what was prepared for this problem is right for `given` too.
    #[inline]
    pub(crate) fn check_covers(&self, given: &Self) -> Result<()> {
        if self == given {
            return Ok(());
        }
        let mismatch = |message| Err(Error::PlanMismatch(message));
        for ((name, planned), (_, given)) in self.operands().into_iter().zip(given.operands()) {
            if planned.shape != given.shape {
                return mismatch(format!(
                    "{name} is {}, the plan was built for {}",
                    given.shape, planned.shape
                ));
            }
            if given.alignment < planned.alignment {
                return mismatch(format!(
                    "{name} is aligned to {} bytes, the plan was built for {}; lower it with `alignment`",
                    given.alignment, planned.alignment
                ));
            }
        }
        if self.epilogue != given.epilogue {
            return mismatch(format!(
                "the epilogue is {}, the plan was built for {}",
                given.epilogue, self.epilogue
            ));
        }
        if self.bias_aligned && !given.bias_aligned {
            return mismatch(
                "the bias is not aligned to 16 bytes, as planned; lower that with `alignment`"
                    .into(),
            );
        }
        if self.scaling != given.scaling {
            return mismatch(
                "a plan takes one scale for each operand; use Blas::run for more".into(),
            );
        }
        if self.device_scalars != given.device_scalars {
            let place = |device| if device { "device" } else { "host" };
            let (given, planned) = (place(given.device_scalars), place(self.device_scalars));
            return mismatch(format!(
                "α and β are on the {given}, the plan was built for the {planned}"
            ));
        }
        Ok(())
    }

    /// The operands with their names. The output precedes `c`, so that errors about an in-place
    /// product name the output.
    pub(crate) fn operands(&self) -> [(&'static str, Operand); 4] {
        [("a", self.a), ("b", self.b), ("the output", self.d), ("c", self.c)]
    }
}

/// Tuning files are keyed on this text, so it must not change, and must tell all problems apart.
impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} * {} -> {}", self.a, self.b, self.d)?;
        if self.c != self.d {
            write!(f, ", adding {}", self.c)?;
        }
        if self.epilogue != Epilogue::None {
            write!(f, ", {}", self.epilogue)?;
        }
        let flags = [
            (self.saves, "saving"),
            (!self.bias_aligned, "unaligned bias"),
            (self.device_scalars, "device scalars"),
            (self.scaling == Scaling::Rows, "row scales"),
            (self.scaling == Scaling::Blocks, "block scales"),
            (self.precision.tf32, "tf32"),
            (self.precision.half_reduction, "half reduction"),
            (self.precision.fp8_fast_accumulation, "fast accumulation"),
        ];
        flags.iter().filter(|(set, _)| *set).try_for_each(|(_, flag)| write!(f, ", {flag}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn problem(a: Shape, b: Shape, d: Shape) -> Problem {
        Problem::plain(Type::Bf16, Type::F32, a, b, d)
    }

    #[test]
    fn mismatch_names_the_operand_and_both_numbers() {
        let s = Shape::new;
        for (a, b, d, text) in [
            (s(2, 3), s(4, 5), s(2, 5), "b has 4 rows, a has 3 columns"),
            (s(2, 3), s(3, 5), s(3, 5), "the output has 3 rows, a has 2"),
            (s(2, 3), s(3, 5), s(2, 4), "the output has 4 columns, b has 5"),
            (s(2, 3).batched(2), s(3, 5), s(2, 5).batched(3), "a has 2 matrices, the output has 3"),
        ] {
            assert_eq!(problem(a, b, d).check().unwrap_err().to_string(), text);
        }
    }

    #[test]
    fn plan_accepts_better_alignment_and_refuses_worse() {
        let aligned = problem(Shape::new(2, 8), Shape::new(8, 8), Shape::new(2, 8));
        assert!(aligned.aligned_to(2).check_covers(&aligned).is_ok());
        let text = aligned.check_covers(&aligned.aligned_to(2)).unwrap_err().to_string();
        assert!(text.starts_with("a is aligned to 2 bytes, the plan was built for 256"), "{text}");
    }

    #[test]
    fn key_of_a_tuning_file_keeps_its_spelling() {
        let (a, b) = (Shape::strided(2, 3, 8).batched(4), Shape::new(5, 3).t());
        let mut problem =
            Problem { epilogue: Epilogue::BiasGelu, ..problem(a, b, Shape::new(2, 5).batched(4)) };
        problem.b.alignment = 16;
        problem.c.shape = Shape::new(2, 5);
        assert_eq!(
            problem.to_string(),
            "bf16 2x3 stride 8 (4 batches, 16 apart) * bf16 3x5 transposed aligned 16 -> \
             f32 2x5 (4 batches, 10 apart), adding f32 2x5, bias+gelu"
        );
    }
}
