//! Products with extras, with an FP8 output, or with scales for rows or blocks.

use anyhow::{Context, Result};
use fastrand::Rng;
use ignis::blas::{Element, Epilogue, Error, Extras, F8E4M3, F8E5M2, Float, Product};
use ignis::prelude::*;

use super::elements::vector_mut;
use super::exact::{column_sums, compare, draw_size, draw_style, largest, nearest, with_type};
use crate::dice::Dice;
use crate::operands::Type::{self, Bf16, E4m3, E5m2, F16, F32, F64};
use crate::operands::{Layout, NAN, Operand, Placed, Role, Style, integer};
use crate::products::{Activation, INPUT_TYPE};
use crate::tester::{Limits, Tester, Verdict};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Blas,
    Plan,
    /// `run_scaled`, to this type.
    Scaled(Type),
    RowScales,
    BlockScales,
}

/// An operand's place in the lists of a case.
#[derive(Clone, Copy)]
enum Of {
    A,
    B,
    C,
    Bias,
    Biases,
    Input,
    ScalesA,
    ScalesB,
    Saved,
    Sums,
    Largest,
    Out,
}

#[derive(Debug)]
pub struct Fused {
    way: Way,
    /// The type of C and the bias.
    kind: Type,
    operands: [Option<Layout>; 12],
    alpha: f64,
    beta: f64,
    activation: Activation,
    derivative: Activation,
    sums_run_backwards: bool,
    captured: bool,
    data_seed: u64,
}

impl Fused {
    pub fn draw(dice: &mut Dice, limits: Limits) -> Self {
        let case = Self::draw_any(dice, limits);
        if dice.chance(1, 4) { case.saving_gelu(dice, limits) } else { case }
    }

    /// A case in or next to the narrow class where cuBLASLt saves GELU's input.
    fn saving_gelu(self, dice: &mut Dice, limits: Limits) -> Self {
        let (kind, [batches, m, n]) = (dice.pick(&[Bf16, F16]), draw_size(dice, limits));
        let batches = if dice.chance(1, 16) { batches } else { 1 };
        let mut whole = |extent: usize| extent.next_multiple_of(dice.pick(&[8, 8, 8, 8, 8, 1]));
        let (m, n) = (whole(m), whole(n));
        let most_vectors =
            (5 * limits.elements.min(300_000) / (batches.max(1) * m.max(8) * n.max(8))).min(300);
        let k = 8 * (1 + dice.below(1 + most_vectors));
        let style = Style { unaligned: usize::from(dice.chance(1, 8)), overlapping: false };
        let mut draw = |[rows, cols]: [usize; 2], role| {
            Some(Layout::draw(dice, kind, [batches, rows, cols], role, style))
        };
        let mut operands = [None; 12];
        operands[Of::A as usize] = draw([m, k], Role::Factor);
        operands[Of::B as usize] = draw([k, n], Role::Factor);
        operands[Of::Out as usize] = draw([m, n], Role::Output);
        operands[Of::Saved as usize] = operands[Of::Out as usize];
        operands[Of::Bias as usize] = dice.chance(3, 4).then(|| Layout::vector(kind, n, 16));
        let (way, beta) = (dice.pick(&[Way::Blas, Way::Plan]), dice.chance(1, 16).into());
        Self { way, kind, operands, beta, activation: Activation::Gelu, ..self }
    }

    /// Whether GELU may be cuBLASLt's, whose tanh has 11 bits.
    fn may_fuse_gelu(&self) -> bool {
        let has = |of: Of| self.operands[of as usize].is_some();
        let [Some(a), .., Some(out)] = self.operands else { return false };
        matches!(self.kind, Bf16 | F16)
            && (a.kind == self.kind && out.batches == 1)
            && (self.alpha != 0.0 && self.beta == 0.0)
            && ![Of::Biases, Of::Input, Of::Sums].into_iter().any(has)
    }

    fn draw_any(dice: &mut Dice, limits: Limits) -> Self {
        let to_fp8 = Way::Scaled(dice.pick(&[E4m3, E5m2]));
        let way = dice.pick(&[
            Way::Blas,
            Way::Blas,
            Way::Blas,
            Way::Plan,
            Way::Plan,
            to_fp8,
            Way::RowScales,
            Way::BlockScales,
        ]);
        let has_scales = matches!(way, Way::RowScales | Way::BlockScales);
        let types = [
            [E4m3, Bf16],
            [E4m3, F16],
            [F32, F32],
            [Bf16, Bf16],
            [Bf16, Bf16],
            [F16, F16],
            [Bf16, F32],
            [F64, F64],
        ];
        let [input, kind] = dice.pick(if has_scales { &types[..2] } else { &types });
        let ([mut batches, mut m, mut n], mut k, mut style) =
            (draw_size(dice, limits), dice.below(24), draw_style(dice));
        if has_scales {
            let grain = if way == Way::BlockScales { 4 } else { 1 };
            (batches, m, n) =
                (1, m.clamp(1, 200).next_multiple_of(grain), n.clamp(1, 300).next_multiple_of(16));
            (k, style) = (16 * (1 + dice.below(40)), Style { unaligned: 0, ..style });
        }
        let mut draw = |kind, size, role| Layout::draw(dice, kind, size, role, style);
        let (mut a, mut b) = (
            draw(input, [batches, m, k], Role::Factor),
            draw(input, [batches, k, n], Role::Factor),
        );
        let like_output = [(kind, Role::Addend), (kind, Role::Factor), (kind, Role::Output)];
        let [c, derivative_at, saved] =
            like_output.map(|(kind, role)| draw(kind, [batches, m, n], role));
        let out =
            draw(if let Way::Scaled(to) = way { to } else { kind }, [batches, m, n], Role::Output);
        let [one_row, rows] = [1, batches].map(|rows| draw(kind, [1, rows, n], Role::Factor));
        let sums = draw(kind.scalar(), [1, n, 1], Role::Output);
        if has_scales {
            [a, b] = [(a, false), (b, true)].map(|(it, transposed)| {
                Layout { transposed, ..it }.with_drawn_strides(dice, Role::Factor, style)
            });
        }
        let scales = match way {
            Way::RowScales => [m, n].map(Some),
            Way::BlockScales => {
                [k.div_ceil(128) * m, n.div_ceil(128) * k.div_ceil(128).next_multiple_of(4)]
                    .map(Some)
            }
            Way::Scaled(_) => [Some(1), None],
            _ => [None; 2],
        };
        let [scales_a, scales_b] = scales.map(|len| Some(Layout::vector(F32, len?, 4)));
        let (biases, saved) =
            (dice.pick(&[rows, rows, one_row]), dice.pick(&[saved, Layout { kind, ..out }]));
        let (is_scaled, has_extras) =
            (matches!(way, Way::Scaled(_)), matches!(way, Way::Blas | Way::Plan));
        let (beta, mut maybe) = (dice.pick(&[0.0, 0.0, 1.0, -2.0]), |wanted: bool, layout| {
            (dice.chance(1, 2) && wanted).then_some(layout)
        });
        let operands = [
            Some(a),
            Some(b),
            maybe(true, c).or(Some(c).filter(|_| is_scaled)),
            maybe(true, Layout::vector(kind, n, 16)),
            maybe(has_extras, biases),
            maybe(has_extras, Layout { batches, ..derivative_at }),
            scales_a,
            scales_b,
            maybe(has_extras, saved),
            maybe(has_extras, sums),
            maybe(is_scaled, Layout::vector(F32, 1, 1)),
            Some(out),
        ];
        // cuBLASLt's own GELU is less exact, and has its cases among the products.
        let applies_it = operands[Of::Saved as usize].or(operands[Of::Biases as usize]).is_some();
        let activations = [Activation::None, Activation::Relu, Activation::Gelu];
        Self {
            way,
            kind,
            operands,
            alpha: dice.pick(&[1.0, 1.0, -1.0, 0.5, 0.0]),
            beta,
            activation: dice.pick(&activations[..2 + usize::from(applies_it)]),
            derivative: dice.pick(&activations[1..]),
            sums_run_backwards: dice.chance(1, 4),
            captured: dice.chance(1, 8),
            data_seed: dice.below(1 << 20) as u64,
        }
    }

    /// Every sum is a multiple of a half below 128, which bf16 holds.
    fn data(&self) -> [Option<Operand>; 12] {
        let random = &mut Rng::with_seed(self.data_seed);
        let one_in = self.operands[0].map_or(1, |a| 1 + a.cols / 8);
        let reads_output = self.beta != 0.0 && self.operands[Of::C as usize].is_none();
        std::array::from_fn(|index| {
            let layout = self.operands[index]?;
            Some(Operand::new(layout, |[_, _, p]| match index {
                0 if !(p + random.usize(..2)).is_multiple_of(one_in) => 0.0.into(),
                0 | 1 => integer(random, layout.kind, 1),
                2..=5 => integer(random, layout.kind, 4),
                6 | 7 => [1.0, -1.0, 2.0][random.usize(..3)].into(),
                11 if reads_output => integer(random, layout.kind, 4),
                _ => NAN,
            }))
        })
    }

    pub fn check(&self, tester: &Tester) -> Result<Verdict> {
        let (data, memory) = (self.data(), &tester.memory);
        let placed =
            data.iter().map(|it| it.as_ref().map(|it| memory.place(it, false)).transpose());
        let mut placed = placed.collect::<Result<Vec<_>>>()?;
        let input = self.operands[0].context("there is an a")?.kind;
        INPUT_TYPE.set(input);
        let outcome = tester.with_blas(|blas| {
            tester.queue(self.captured, || match (input, self.kind) {
                (E4m3, _) => with_type!(self.kind, D in [Bf16 bf16, F16 f16], self.call::<F8E4M3, D>(&blas, &mut placed)),
                (Bf16, F32) => self.call::<bf16, f32>(&blas, &mut placed),
                _ => with_type!(input, T in [F32 f32, F64 f64, Bf16 bf16, F16 f16], self.call::<T, T>(&blas, &mut placed)),
            })
        });
        let is_too_old = |error: &anyhow::Error| {
            matches!(error.downcast_ref(), Some(Error::Unsupported(why)) if why.contains("CUDA 12.9"))
                && ignis::blas::cublas_version() < 120_900
        };
        let refused = outcome.as_ref().is_err_and(is_too_old);
        outcome.or_else(|error| if refused { Ok(()) } else { Err(error) })?;
        let inputs =
            placed.iter_mut().zip(&data).take(if refused { 12 } else { Of::Saved as usize });
        for (placed, operand) in
            inputs.filter_map(|(placed, operand)| placed.as_mut().zip(operand.as_ref()))
        {
            memory.check_unchanged(placed, operand)?;
        }
        if refused {
            Ok(Verdict::Refused)
        } else {
            self.judge(tester, &data, &mut placed).map(|()| Verdict::Right)
        }
    }

    fn call<A, D>(&self, blas: &Blas, placed: &mut [Option<Placed>]) -> Result<()>
    where
        A: Product<A, D>,
        D: Float + Element<Scalar: Float>,
    {
        let [
            Some(a),
            Some(b),
            c,
            bias,
            biases,
            input,
            scales_a,
            scales_b,
            saved,
            sums,
            largest,
            Some(out),
        ] = placed
        else {
            anyhow::bail!("an operand is missing");
        };
        let [alpha, beta] =
            [self.alpha, self.beta].map(|value| a.layout().kind.scalar().typed(value.into()));
        let mut gemm = Gemm::<A, A, D>::new(a.batch()?, b.batch()?).alpha(alpha).beta(beta);
        if let Some(c) = c {
            gemm = gemm.plus(beta, c.batch()?);
        }
        if let Some(bias) = bias {
            gemm = gemm.bias_view(VecRef::new(bias.slice()?))?;
        }
        let gemm = [gemm, gemm.relu(), gemm.gelu()][self.activation as usize];
        let [scales_a, scales_b] = [scales_a, scales_b]
            .map(|it| it.as_ref().context("no scales").and_then(Placed::slice::<f32>));

        let biases = biases.as_ref().map(|it| anyhow::Ok(it.batch::<D>()?.get(0)?)).transpose()?;
        let mut sums =
            sums.as_mut().map(|it| vector_mut(it, self.sums_run_backwards)).transpose()?;
        let mut extras = biases.iter().fold(Extras::new(), Extras::biases);
        extras = sums.iter_mut().fold(extras, Extras::bias_gradient);
        if let Some(saved) = saved {
            extras = extras.save(saved.batch_mut()?);
        }
        if let Some(input) = input.as_ref().map(Placed::batch).transpose()? {
            extras = if self.derivative == Activation::Relu {
                extras.drelu(input)
            } else {
                extras.dgelu(input)
            };
        }
        Ok(match self.way {
            Way::Blas => blas.run_with(gemm, extras, out.batch_mut()?),
            Way::Plan => self.plan::<A, D>(blas)?.run_with(gemm, extras, out.batch_mut()?),
            Way::RowScales => blas.run(gemm.row_scales(scales_a?, scales_b?), out.batch_mut()?),
            Way::BlockScales => blas.run(gemm.block_scales(scales_a?, scales_b?), out.batch_mut()?),
            Way::Scaled(to) => with_type!(to, T in [E4m3 F8E4M3, E5m2 F8E5M2], {
                let largest = largest.as_mut().map(Placed::slice_mut).transpose()?;
                blas.run_scaled(gemm, out.batch_mut::<T>()?, scales_a?, largest)
            }),
        }?)
    }

    fn plan<A: Product<A, D>, D: Element>(&self, blas: &Blas) -> Result<MatmulPlan<A, A, D>> {
        let [Some(a), Some(b), c, bias, .., Some(out)] = self.operands else {
            anyhow::bail!("an operand is missing")
        };
        let epilogues = [
            [Epilogue::None, Epilogue::Relu, Epilogue::Gelu],
            [Epilogue::Bias, Epilogue::BiasRelu, Epilogue::BiasGelu],
        ];
        let starts = [a, b, out].into_iter().chain(c).chain(bias).map(|x| x.place([0; 3]));
        let builder = MatmulPlan::builder(a.shape(), b.shape())
            .output(out.shape())
            .addend(c.unwrap_or(out).shape());
        let builder =
            builder.alignment(1 << starts.fold(256, |all, start| all | start).trailing_zeros());
        Ok(builder
            .epilogue(epilogues[usize::from(bias.is_some())][self.activation as usize])
            .build(blas)?)
    }

    fn judge(
        &self,
        tester: &Tester,
        data: &[Option<Operand>; 12],
        placed: &mut [Option<Placed>],
    ) -> Result<()> {
        let get = |of: Of, at| data[of as usize].as_ref().map(|operand| operand.get(at).re);
        let [Some(a), .., Some(out)] = self.operands else {
            anyhow::bail!("an operand is missing")
        };
        let scale = |[_, i, j]: [usize; 3], p: usize| {
            let places = match self.way {
                Way::RowScales => [i, j],
                Way::BlockScales => [
                    p / 128 * a.rows + i,
                    j / 128 * a.cols.div_ceil(128).next_multiple_of(4) + p / 128,
                ],
                _ => return Some(1.0),
            };
            Some(get(Of::ScalesA, [0, places[0], 0])? * get(Of::ScalesB, [0, places[1], 0])?)
        };
        let before_activation = |at @ [batch, i, j]: [usize; 3]| {
            let terms = (0..a.cols).filter_map(|p| {
                Some(get(Of::A, [batch, i, p])? * get(Of::B, [batch, p, j])? * scale(at, p)?)
            });
            let c = get(Of::C, at)
                .or(get(Of::Out, at))
                .filter(|_| self.beta != 0.0)
                .map(|c| self.beta * c);
            let biases = self.operands[Of::Biases as usize]
                .and_then(|it| get(Of::Biases, [0, batch.min(it.rows - 1), j]));
            self.alpha * terms.sum::<f64>()
                + [c, get(Of::Bias, [0, j, 0]), biases].into_iter().flatten().sum::<f64>()
        };
        // The result, and a bound on its error before it is rounded.
        let result = |at| {
            let (z, unit) = (before_activation(at), if self.kind == F64 { 1e-13 } else { 1e-5 });
            let (x, error) = match self.activation {
                Activation::None => (z, 0.0),
                Activation::Relu => (z.max(0.0), 0.0),
                Activation::Gelu if self.may_fuse_gelu() => (gelu(z)[0], 1e-3 * z.abs()),
                Activation::Gelu => (gelu(z)[0], unit * z.abs()),
            };
            match get(Of::Input, at) {
                None => (x, error),
                Some(input) if self.derivative == Activation::Relu => {
                    (if input > 0.0 { x } else { 0.0 }, error)
                }
                Some(input) => (x * gelu(input)[1], 2.0 * error + unit * x.abs()),
            }
        };
        let mut judge = |name, of: Of, right: &dyn Fn([usize; 3]) -> [f64; 2]| {
            let both = placed[of as usize].as_mut().zip(data[of as usize].as_ref());
            both.map(|(placed, before)| compare(tester, (name, placed, before), right)).transpose()
        };
        let factor =
            get(Of::ScalesA, [0; 3]).filter(|_| matches!(self.way, Way::Scaled(_))).unwrap_or(1.0);
        let bounds =
            |(x, error): (f64, f64)| [x - error, x + error].map(|x| nearest(out.kind, factor * x));
        let output = judge("the output", Of::Out, &|at| bounds(result(at)))?
            .context("there is an output")?;
        judge("the saved input", Of::Saved, &|at| [before_activation(at); 2])?;
        judge("the largest size", Of::Largest, &|_| {
            [largest(output.positions().map(|at| result(at).0)); 2]
        })?;
        let sums = column_sums(&output, self.kind.scalar());
        judge("the sums", Of::Sums, &|[_, j, _]| {
            sums[if self.sums_run_backwards { out.cols - 1 - j } else { j }]
        })
        .map(drop)
    }
}

/// GELU's tanh form, and its derivative.
fn gelu(x: f64) -> [f64; 2] {
    let root = (2.0 / std::f64::consts::PI).sqrt();
    let tanh = (root * (x + 0.044715 * x.powi(3))).tanh();
    [
        0.5 * x * (1.0 + tanh),
        0.5 * (1.0 + tanh) + 0.5 * x * (1.0 - tanh * tanh) * root * (1.0 + 0.134145 * x * x),
    ]
}
