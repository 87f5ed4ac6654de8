//! Every routine, over types, forms, strides, offsets and sizes, against its definition.

use fastrand::Rng;
use ignis_blas::{Blas, Field, MatMut, MatRef, Result, Scalar, VecMut, VecRef};
use ignis_mem::{DeviceBuffer, DeviceSliceMut};
use num_complex::{Complex64 as C, c64};

use super::definition::{Case, GUARD, LEVEL_1, LEVEL_2, LEVEL_3, Operand};
use crate::support::{Gpu, Number};

fn narrow<T: Number>(z: C) -> T {
    T::of([z.re, z.im])
}

fn widen<T: Number>(value: T) -> C {
    let [re, im] = value.parts();
    c64(re, im)
}

struct Uploaded<'a, T: Field> {
    layout: &'a Operand,
    buffer: DeviceBuffer<T>,
}

impl<T: Field> Uploaded<'_, T> {
    fn mat(&self) -> Result<MatRef<'_, T>> {
        let Operand { rows, cols, start, stride, transposed, conjugated, .. } = *self.layout;
        let (lines, line) = if transposed { (cols, rows) } else { (rows, cols) };
        let stored = MatRef::strided(self.buffer.slice(start..)?, lines, line, stride)?;
        let view = if transposed { stored.t() } else { stored };
        Ok(if conjugated { view.h().t() } else { view })
    }

    fn mat_mut(&mut self) -> Result<MatMut<'_, T>> {
        let Operand { rows, cols, start, stride, .. } = *self.layout;
        MatMut::strided(self.buffer.slice_mut(start..)?, rows, cols, stride)
    }

    fn vec(&self) -> Result<VecRef<'_, T>> {
        self.mat()?.col(0)
    }

    fn vec_mut(&mut self) -> Result<VecMut<'_, T>> {
        let Operand { rows, start, stride, .. } = *self.layout;
        VecMut::strided(self.buffer.slice_mut(start..)?, rows, stride)
    }
}

/// α and β, and then a reduction's result between two guards.
struct Scalars<T: Field> {
    host: [T; 2],
    device: Option<DeviceBuffer<T>>,
}

impl<T: Field + Number> Scalars<T> {
    fn new(gpu: &Gpu, case: &Case, on_device: bool) -> Result<Self> {
        let all = [case.alpha, case.beta, GUARD, GUARD, GUARD].map(narrow);
        let device = on_device.then(|| DeviceBuffer::from_host(&gpu.stream, &all)).transpose()?;
        Ok(Self { host: [all[0], all[1]], device })
    }

    fn pair(&self) -> [Scalar<'_, T>; 2] {
        [0, 1].map(|e| match &self.device {
            Some(buffer) => buffer.slice(e..=e).unwrap().into(),
            None => self.host[e].into(),
        })
    }

    fn place(&mut self) -> Option<DeviceSliceMut<'_, T>> {
        self.device.as_mut().map(|buffer| buffer.slice_mut(3..4).unwrap())
    }

    fn result(&self) -> Result<Option<C>> {
        let Some(buffer) = &self.device else { return Ok(None) };
        let all = buffer.to_vec()?;
        assert_eq!([all[2], all[4]].map(widen), [GUARD; 2], "a reduction wrote beside its result");
        Ok(Some(widen(all[3])))
    }
}

/// Runs the case's routine, and gives what it returned.
fn call<T: Field<Real: Number> + Number>(
    blas: &Blas,
    case: &Case,
    operands: &mut [Uploaded<'_, T>],
    scalars: &mut Scalars<T>,
    reals: &mut Scalars<T::Real>,
) -> Result<C> {
    let Case { name, side, triangle, diagonal, .. } = *case;
    let ([alpha, beta], [real_alpha, real_beta]) = (scalars.pair(), reals.pair());
    match (name, operands) {
        ("axpy", [x, y]) => blas.axpy(alpha, x.vec()?, y.vec_mut()?),
        ("scal", [x]) => blas.scal(alpha, x.vec_mut()?),
        ("copy", [x, y]) => blas.copy(x.vec()?, y.vec_mut()?),
        ("swap", [x, y]) => blas.swap(x.vec_mut()?, y.vec_mut()?),
        ("rot", [x, y]) => blas.rot(x.vec_mut()?, y.vec_mut()?, real_alpha, beta),
        ("dot", [x, y]) => match scalars.place() {
            Some(result) => blas.dot_into(x.vec()?, y.vec()?, result),
            None => return blas.dot(x.vec()?, y.vec()?).map(widen),
        },
        ("dotc", [x, y]) => match scalars.place() {
            Some(result) => blas.dotc_into(x.vec()?, y.vec()?, result),
            None => return blas.dotc(x.vec()?, y.vec()?).map(widen),
        },
        ("nrm2", [x]) => match reals.place() {
            Some(result) => blas.nrm2_into(x.vec()?, result),
            None => return blas.nrm2(x.vec()?).map(widen),
        },
        ("asum", [x]) => match reals.place() {
            Some(result) => blas.asum_into(x.vec()?, result),
            None => return blas.asum(x.vec()?).map(widen),
        },
        ("iamax", [x]) => return Ok(blas.iamax(x.vec()?)?.map_or(-1.0, |i| i as f64).into()),
        ("gemv", [a, x, y]) => blas.gemv(alpha, a.mat()?, x.vec()?, beta, y.vec_mut()?),
        ("ger", [x, y, a]) => blas.ger(alpha, x.vec()?, y.vec()?, a.mat_mut()?),
        ("gerc", [x, y, a]) => blas.gerc(alpha, x.vec()?, y.vec()?, a.mat_mut()?),
        ("symv", [a, x, y]) => blas.symv(triangle, alpha, a.mat()?, x.vec()?, beta, y.vec_mut()?),
        ("hemv", [a, x, y]) => blas.hemv(triangle, alpha, a.mat()?, x.vec()?, beta, y.vec_mut()?),
        ("trmv", [a, x]) => blas.trmv(triangle, diagonal, a.mat()?, x.vec_mut()?),
        ("trsv", [a, x]) => blas.trsv(triangle, diagonal, a.mat()?, x.vec_mut()?),
        ("symm", [a, b, c]) => {
            blas.symm(side, triangle, alpha, a.mat()?, b.mat()?, beta, c.mat_mut()?)
        }
        ("hemm", [a, b, c]) => {
            blas.hemm(side, triangle, alpha, a.mat()?, b.mat()?, beta, c.mat_mut()?)
        }
        ("syrk", [a, c]) => blas.syrk(triangle, alpha, a.mat()?, beta, c.mat_mut()?),
        ("herk", [a, c]) => blas.herk(triangle, real_alpha, a.mat()?, real_beta, c.mat_mut()?),
        ("trmm", [a, b]) => blas.trmm(side, triangle, diagonal, alpha, a.mat()?, b.mat_mut()?),
        ("trsm", [a, b]) => blas.trsm(side, triangle, diagonal, alpha, a.mat()?, b.mat_mut()?),
        ("geam", [a, b, c]) => blas.geam(alpha, a.mat()?, beta, b.mat()?, c.mat_mut()?),
        ("transpose", [a, c]) => blas.transpose(a.mat()?, c.mat_mut()?),
        _ => unreachable!("{case}"),
    }?;
    Ok(C::ZERO)
}

/// The case after its routine has run, either directly or from a graph.
fn run<T: Field<Real: Number> + Number>(
    gpu: &Gpu,
    case: &Case,
    on_device: bool,
    captured: bool,
) -> Result<Case> {
    let mut operands = Vec::new();
    for layout in &case.operands {
        let host: Vec<T> = layout.memory.iter().copied().map(narrow).collect();
        operands.push(Uploaded { layout, buffer: DeviceBuffer::from_host(&gpu.stream, &host)? });
    }
    let mut scalars = Scalars::new(gpu, case, on_device)?;
    let mut reals = Scalars::new(gpu, case, on_device)?;
    let mut work = || call(&gpu.blas, case, &mut operands, &mut scalars, &mut reals);
    let mut after = case.clone();
    if captured {
        gpu.stream.capture(work)?.1.launch()?;
    } else {
        after.result = work()?;
    }
    after.result = match case.name {
        "dot" | "dotc" => scalars.result()?,
        "nrm2" | "asum" => reals.result()?,
        _ => None,
    }
    .unwrap_or(after.result);
    for (operand, uploaded) in after.operands.iter_mut().zip(&operands) {
        operand.memory = uploaded.buffer.to_vec()?.into_iter().map(widen).collect();
    }
    Ok(after)
}

fn sweep<T: Field<Real: Number> + Number>(epsilon: f64) {
    let gpu = Gpu::new();
    let complex = size_of::<T>() > size_of::<T::Real>();
    let mut random = Rng::with_seed(size_of::<T>() as u64);
    let mut faults = Vec::new();
    let levels =
        [(LEVEL_1, [100_003, 1, 1]), (LEVEL_2, [521, 389, 613]), (LEVEL_3, [193, 131, 257])];
    for (names, large) in levels {
        for &name in names {
            let mut failures = 0;
            for round in 0..100 {
                let small = [(); 3].map(|()| [0, 1, 2, 3, 7, 13, 32, 37][random.usize(0..8)]);
                let case =
                    Case::random(&mut random, name, complex, if round < 4 { large } else { small });
                let on_device = round % 2 == 1;
                let returns = name == "iamax" || !on_device && LEVEL_1[5..].contains(&name);
                let captured = round % 5 == 2 && !returns;
                let fault = match run::<T>(&gpu, &case, on_device, captured) {
                    Ok(actual) => case.fault(&actual, epsilon),
                    Err(error) => Some(format!("{case}: {error}")),
                };
                failures += usize::from(fault.is_some());
                if let Some(fault) = fault.filter(|_| failures <= 3) {
                    faults
                        .push(format!("{fault} (device scalars: {on_device}, graph: {captured})"));
                }
            }
        }
    }
    assert!(faults.is_empty(), "the first faults of each routine:\n{}", faults.join("\n"));
}

#[test]
#[ignore = "needs a CUDA device"]
fn f32_routines_follow_their_formulas() {
    sweep::<f32>(f32::EPSILON.into());
}

#[test]
#[ignore = "needs a CUDA device"]
fn f64_routines_follow_their_formulas() {
    sweep::<f64>(f64::EPSILON);
}

#[cfg(feature = "num-complex")]
#[test]
#[ignore = "needs a CUDA device"]
fn complex_f32_routines_follow_their_formulas() {
    sweep::<num_complex::Complex32>(f32::EPSILON.into());
}

#[cfg(feature = "num-complex")]
#[test]
#[ignore = "needs a CUDA device"]
fn complex_f64_routines_follow_their_formulas() {
    sweep::<C>(f64::EPSILON);
}
