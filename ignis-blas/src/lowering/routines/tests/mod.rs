//! Each lowering, run by a naive column-major evaluator, against its row-major definition.

#[path = "../../../../tests/blas/routines/definition.rs"]
mod definition;
mod evaluator;

use self::definition::{Case, LEVEL_1, LEVEL_2, LEVEL_3};
use super::{Function, Routine, Symmetry, Triangular};
use crate::{Diagonal, Shape, Side, Triangle};

fn routine(case: &Case, complex: bool) -> Routine {
    let Case { name, side, triangle, diagonal, .. } = *case;
    let symmetry = Symmetry { triangle, hermitian: complex && name.starts_with("he") };
    let form = Triangular { triangle, diagonal, solve: name.starts_with("trs") };
    match name {
        "axpy" => Routine::Vector(Function::Axpy),
        "scal" => Routine::Vector(Function::Scal),
        "copy" => Routine::Vector(Function::Copy),
        "swap" => Routine::Vector(Function::Swap),
        "rot" => Routine::Vector(Function::Rot),
        "dot" => Routine::Vector(Function::Dot),
        "dotc" => Routine::Vector(Function::Dotc),
        "nrm2" => Routine::Vector(Function::Nrm2),
        "asum" => Routine::Vector(Function::Asum),
        "iamax" => Routine::Vector(Function::Iamax),
        "gemv" => Routine::Gemv,
        "ger" | "gerc" => Routine::Ger { conjugate: complex && name == "gerc" },
        "symv" | "hemv" => Routine::Symv(symmetry),
        "trmv" | "trsv" => Routine::Trv(form),
        "symm" | "hemm" => Routine::Symm(side, symmetry),
        "syrk" | "herk" => Routine::Syrk(symmetry),
        "trmm" | "trsm" => Routine::Trm(side, form),
        "geam" => Routine::Geam,
        _ => Routine::Transpose,
    }
}

fn shapes(case: &Case) -> Vec<Shape> {
    let shape = |x: &definition::Operand| Shape {
        transposed: x.transposed,
        conjugated: x.conjugated,
        ..Shape::strided(x.rows, x.cols, x.stride)
    };
    case.operands.iter().map(shape).collect()
}

#[test]
fn lowered_routines_equal_their_row_major_definitions() {
    let mut random = fastrand::Rng::with_seed(11);
    for name in [LEVEL_1, LEVEL_2, LEVEL_3].concat() {
        for round in 0..1500 {
            let (complex, size) = (round % 3 > 0, [(); 3].map(|()| random.usize(0..6)));
            let case = Case::random(&mut random, name, complex, size);
            let program = routine(&case, complex).lower(&shapes(&case)).unwrap();
            assert!(complex || program.calls.iter().all(|c| c.function != Function::Conjugate));
            assert_eq!(case.fault(&evaluator::run(&program, &case), f64::EPSILON), None);
        }
    }
}

#[test]
fn any_one_wrong_size_is_refused() {
    let mut random = fastrand::Rng::with_seed(12);
    for name in [LEVEL_1, LEVEL_2, LEVEL_3].concat().repeat(8) {
        let case = Case::random(&mut random, name, false, [3, 5, 7]);
        let right = shapes(&case);
        for (index, shape) in right.iter().enumerate().filter(|_| right.len() > 1) {
            // No other operand shares the inner size of `syrk`, or the far side of `trmm`'s B.
            let [rows, cols] = match (name, index) {
                ("syrk" | "herk", 0) => [true, false],
                ("trmm" | "trsm", 1) => [case.side == Side::Left, case.side == Side::Right],
                _ => [true, shape.cols > 1],
            };
            let taller = rows.then(|| Shape::new(shape.rows + 1, shape.cols));
            let wider = cols.then(|| Shape::new(shape.rows, shape.cols + 1));
            for shape in taller.into_iter().chain(wider) {
                let mut shapes = right.clone();
                shapes[index] = shape;
                assert!(
                    routine(&case, false).lower(&shapes).is_err(),
                    "{case}: {index} as {shape}"
                );
            }
        }
    }
}

#[test]
fn mismatch_names_the_operands_and_both_numbers() {
    let shapes = [Shape::new(2, 3), Shape::new(4, 1), Shape::new(2, 1)];
    let text = Routine::Gemv.lower(&shapes).unwrap_err().to_string();
    assert_eq!(text, "x has 4 elements, a has 3 columns");
}
