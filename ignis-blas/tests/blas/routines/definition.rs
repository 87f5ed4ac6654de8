//! Random cases of every routine, and their results by the row-major formulas, in f64.
//!
//! The library's tests of its lowering use this file too.

use fastrand::Rng;
use num_complex::{Complex64 as C, c64};

use super::{Diagonal, Side, Triangle};

pub const LEVEL_1: &[&str] =
    &["axpy", "scal", "copy", "swap", "rot", "dot", "dotc", "nrm2", "asum", "iamax"];
pub const LEVEL_2: &[&str] = &["gemv", "ger", "gerc", "symv", "hemv", "trmv", "trsv"];
pub const LEVEL_3: &[&str] = &["symm", "hemm", "syrk", "herk", "trmm", "trsm", "geam", "transpose"];

/// Fills whatever must be neither used nor changed. It is large enough to show in any sum.
pub const GUARD: C = C::new(1048576.0, 0.0);

/// A matrix, or a vector as one column, among guards.
#[derive(Clone)]
pub struct Operand {
    pub rows: usize,
    pub cols: usize,
    pub start: usize,
    pub stride: usize,
    pub transposed: bool,
    pub conjugated: bool,
    pub memory: Vec<C>,
}

impl Operand {
    /// `form` is `v` for a vector or `m` for a matrix, and in capitals if it is written.
    fn random(random: &mut Rng, complex: bool, (form, rows, cols): (char, usize, usize)) -> Self {
        let transposed = form == 'm' && random.bool();
        let conjugated = form.is_lowercase() && complex && random.bool();
        let (lines, line) = if transposed { (cols, rows) } else { (rows, cols) };
        let padded = line + random.usize(0..2) * random.usize(1..6);
        let stride = if lines == 1 { random.usize(0..9) } else { padded };
        let start = random.usize(1..9);
        let memory = vec![GUARD; start + lines * stride.max(line) + 4];
        let mut this = Self { rows, cols, start, stride, transposed, conjugated, memory };
        this.update(|_, _, _| number(random, complex));
        this
    }

    fn place(&self, i: usize, j: usize) -> usize {
        self.start + if self.transposed { j * self.stride + i } else { i * self.stride + j }
    }

    fn at(&self, i: usize, j: usize) -> C {
        conj_if(self.conjugated, self.memory[self.place(i, j)])
    }

    fn update(&mut self, mut value: impl FnMut(usize, usize, C) -> C) {
        for i in 0..self.rows {
            for j in 0..self.cols {
                let place = self.place(i, j);
                self.memory[place] = conj_if(self.conjugated, value(i, j, self.at(i, j)));
            }
        }
    }

    fn t(&self) -> Self {
        Self { rows: self.cols, cols: self.rows, transposed: !self.transposed, ..self.clone() }
    }
}

/// Exact in f32.
fn number(random: &mut Rng, complex: bool) -> C {
    let mut part = || f64::from(random.i16(-4096..=4096)) / 4096.0;
    c64(part(), if complex { part() } else { 0.0 })
}

pub fn conj_if(conjugate: bool, z: C) -> C {
    if conjugate { z.conj() } else { z }
}

/// `β·old`, where `old` is not read if β is 0.
pub fn scaled(beta: C, old: C) -> C {
    if beta == C::ZERO { beta } else { beta * old }
}

pub fn holds(triangle: Triangle, i: usize, j: usize) -> bool {
    if triangle == Triangle::Upper { j >= i } else { j <= i }
}

/// Solves `a·x = b` in place, for an `a` that is 0 outside one triangle.
pub fn substitute(a: &dyn Fn(usize, usize) -> C, b: &mut [C]) {
    let n = b.len();
    let lower = (0..n).all(|i| (i + 1..n).all(|j| a(i, j) == C::ZERO));
    for step in 0..n {
        let (i, known) = if lower { (step, 0..step) } else { (n - 1 - step, n - step..n) };
        b[i] = (b[i] - known.map(|j| a(i, j) * b[j]).sum::<C>()) / a(i, i);
    }
}

#[derive(Clone)]
pub struct Case {
    pub name: &'static str,
    pub side: Side,
    pub triangle: Triangle,
    pub diagonal: Diagonal,
    pub alpha: C,
    pub beta: C,
    pub operands: Vec<Operand>,
    /// A reduction's value; for `iamax` the index, or −1.
    pub result: C,
}

impl Case {
    pub fn random(random: &mut Rng, name: &'static str, complex: bool, size: [usize; 3]) -> Self {
        let [m, n, k] = size;
        let on_left = random.bool() || !matches!(name, "symm" | "hemm" | "trmm" | "trsm");
        let (side, s) = if on_left { (Side::Left, m) } else { (Side::Right, n) };
        let triangle = if random.bool() { Triangle::Upper } else { Triangle::Lower };
        let diagonal = if random.bool() { Diagonal::Unit } else { Diagonal::NonUnit };
        let forms: &[_] = match name {
            "axpy" | "copy" => &[('v', m, 1), ('V', m, 1)],
            "scal" => &[('V', m, 1)],
            "swap" | "rot" => &[('V', m, 1); 2],
            "dot" | "dotc" => &[('v', m, 1); 2],
            "nrm2" | "asum" | "iamax" => &[('v', m, 1)],
            "gemv" => &[('m', m, k), ('v', k, 1), ('V', m, 1)],
            "ger" | "gerc" => &[('v', m, 1), ('v', n, 1), ('M', m, n)],
            "symv" | "hemv" => &[('m', m, m), ('v', m, 1), ('V', m, 1)],
            "trmv" | "trsv" => &[('m', m, m), ('V', m, 1)],
            "symm" | "hemm" => &[('m', s, s), ('m', m, n), ('M', m, n)],
            "syrk" | "herk" => &[('m', m, k), ('M', m, m)],
            "trmm" | "trsm" => &[('m', s, s), ('M', m, n)],
            "geam" => &[('m', m, n), ('m', m, n), ('M', m, n)],
            _ => &[('m', n, m), ('M', m, n)],
        };
        let mut operands: Vec<_> =
            forms.iter().map(|&form| Operand::random(random, complex, form)).collect();
        let alpha = number(random, complex && !matches!(name, "herk" | "rot"));
        let mut beta = number(random, complex && name != "herk");

        match name {
            "symv" | "hemv" | "symm" | "hemm" => {
                operands[0].update(|i, j, z| if holds(triangle, i, j) { z } else { GUARD });
            }
            // Dominant on the diagonal, so that solving is well conditioned.
            "trmv" | "trsv" | "trmm" | "trsm" => operands[0].update(|i, j, z| match diagonal {
                Diagonal::NonUnit if i == j => z + 3.0,
                _ if i != j && holds(triangle, i, j) => z / (2 * s.next_power_of_two()) as f64,
                _ => GUARD,
            }),
            _ => {}
        }
        let adds = matches!(name, "gemv" | "symv" | "hemv" | "symm" | "hemm" | "syrk" | "herk");
        if (adds || matches!(name, "geam" | "transpose" | "copy")) && random.usize(0..3) == 0 {
            beta = if adds { C::ZERO } else { beta };
            operands.last_mut().unwrap().update(|_, _, _| f64::NAN.into());
        }
        Self { name, side, triangle, diagonal, alpha, beta, operands, result: C::ZERO }
    }

    /// The first operand, as the routine takes it.
    fn a(&self, i: usize, j: usize) -> C {
        let (a, held) = (&self.operands[0], holds(self.triangle, i, j));
        match &self.name[..2] {
            "sy" if !held => a.at(j, i),
            "he" if !held => a.at(j, i).conj(),
            "he" if i == j => a.at(i, i).re.into(),
            "tr" if !held => C::ZERO,
            "tr" if i == j && self.diagonal == Diagonal::Unit => C::ONE,
            _ => a.at(i, j),
        }
    }

    /// An element of `A·B`, or on the right of `B·A`.
    fn product(&self, b: &Operand, i: usize, j: usize) -> C {
        match self.side {
            Side::Left => (0..b.rows).map(|p| self.a(i, p) * b.at(p, j)).sum(),
            Side::Right => (0..b.cols).map(|p| b.at(i, p) * self.a(p, j)).sum(),
        }
    }

    /// `A⁻¹·B`, or on the right `B·A⁻¹`, which is `(A⁻ᵀ·Bᵀ)ᵀ`.
    fn solved(&self, b: &Operand) -> Operand {
        let left = self.side == Side::Left;
        let mut x = if left { b.clone() } else { b.t() };
        let mut columns: Vec<Vec<C>> =
            (0..x.cols).map(|j| (0..x.rows).map(|i| x.at(i, j)).collect()).collect();
        for column in &mut columns {
            substitute(&|i, j| if left { self.a(i, j) } else { self.a(j, i) }, column);
        }
        x.update(|i, j, _| columns[j][i]);
        if left { x } else { x.t() }
    }

    /// The case after its routine has run.
    pub fn expected(&self) -> Self {
        let Self { name, alpha, beta, .. } = *self;
        let (x, y) = (&self.operands[0], self.operands.get(1).unwrap_or(&self.operands[0]));
        let conjugate = matches!(name, "dotc" | "gerc" | "herk");
        let alpha = if matches!(name, "trmv" | "trsv") { C::ONE } else { alpha };
        let all = || (0..x.rows).map(|i| x.at(i, 0));
        let mut after = self.clone();
        let out = after.operands.last_mut().unwrap();
        match name {
            "axpy" => out.update(|i, _, old| alpha * x.at(i, 0) + old),
            "scal" => out.update(|_, _, old| alpha * old),
            "copy" => out.update(|i, _, _| x.at(i, 0)),
            "swap" => {
                out.update(|i, _, _| x.at(i, 0));
                after.operands[0].update(|i, _, _| y.at(i, 0));
            }
            "rot" => {
                out.update(|i, _, old| alpha * old - beta.conj() * x.at(i, 0));
                after.operands[0].update(|i, _, old| alpha * old + beta * y.at(i, 0));
            }
            "dot" | "dotc" => {
                after.result =
                    all().zip(0..).map(|(z, i)| conj_if(conjugate, z) * y.at(i, 0)).sum();
            }
            "nrm2" => after.result = all().map(|z| z.norm_sqr()).sum::<f64>().sqrt().into(),
            "asum" => after.result = all().map(|z| z.l1_norm()).sum::<f64>().into(),
            "iamax" => {
                let largest = all().map(|z| z.l1_norm()).fold(0.0, f64::max);
                let index = all().position(|z| z.l1_norm() == largest);
                after.result = index.map_or(-1.0, |index| index as f64).into();
            }
            "ger" | "gerc" => {
                out.update(|i, j, old| alpha * x.at(i, 0) * conj_if(conjugate, y.at(j, 0)) + old);
            }
            "gemv" | "symv" | "hemv" | "symm" | "hemm" => {
                out.update(|i, j, old| alpha * self.product(y, i, j) + scaled(beta, old));
            }
            "syrk" | "herk" => out.update(|i, j, old| {
                let sum: C = (0..x.cols).map(|p| x.at(i, p) * conj_if(conjugate, x.at(j, p))).sum();
                match alpha * sum + scaled(beta, old) {
                    _ if !holds(self.triangle, i, j) => old,
                    new if conjugate && i == j => new.re.into(),
                    new => new,
                }
            }),
            "trmv" | "trmm" => out.update(|i, j, _| alpha * self.product(y, i, j)),
            "trsv" | "trsm" => {
                let solved = self.solved(y);
                out.update(|i, j, _| alpha * solved.at(i, j));
            }
            "geam" => out.update(|i, j, _| alpha * x.at(i, j) + beta * y.at(i, j)),
            _ => out.update(|i, j, _| x.at(j, i)),
        }
        after
    }

    /// The first difference between `actual`, guards and inputs included, and what the formula gives.
    pub fn fault(&self, actual: &Self, epsilon: f64) -> Option<String> {
        let expected = self.expected();
        let terms = self.operands.iter().map(|x| x.rows.max(x.cols)).max().unwrap();
        let tolerance = 16.0 * epsilon * (1.0 + terms as f64).sqrt();
        let differ = |want: C, got: C| {
            let scale = if want.norm() == GUARD.re { 0.0 } else { 1.0 + want.norm() };
            !((want - got).norm() <= tolerance * scale || want.is_nan() && got.is_nan())
        };
        if differ(expected.result, actual.result) {
            return Some(format!(
                "{self}: the result is {}, not {}",
                actual.result, expected.result
            ));
        }
        expected.operands.iter().zip(&actual.operands).enumerate().find_map(|(o, (want, got))| {
            let e = (0..want.memory.len()).find(|&e| differ(want.memory[e], got.memory[e]))?;
            Some(format!(
                "{self}: operand {o} has {} at {e}, not {}",
                got.memory[e], want.memory[e]
            ))
        })
    }
}

impl std::fmt::Display for Case {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { name, side, triangle, diagonal, alpha, beta, .. } = self;
        write!(f, "{name} {side:?} {triangle:?} {diagonal:?} α={alpha} β={beta}")?;
        self.operands.iter().try_for_each(|x| {
            let marks = ["", " t", " conj", " h"]
                [usize::from(x.transposed) + 2 * usize::from(x.conjugated)];
            write!(f, " [{}x{}{marks} at {} stride {}]", x.rows, x.cols, x.start, x.stride)
        })
    }
}
