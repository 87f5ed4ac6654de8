use super::batches::lower_batch;
use super::blocks::lower_in_blocks;
use super::calls::{Call, CallList, Coefficient, Function, OPERANDS, View};
use super::routine::{Routine, Task};
use super::shapes::{check_reach, check_shapes};
use super::staging::with_staged_vectors;
use crate::base::element::Type;
use crate::base::error::Result;
use crate::matrix::shape::Shape;
use crate::matrix::storage::Storage;

/// Checks the operands' shapes against each other, and gives the calls that do the work.
pub(crate) fn lower(
    routine: Routine,
    operands: &[(Shape, Storage)],
    kind: Type,
    alpha_is_zero: bool,
) -> Result<CallList> {
    let views: [View; OPERANDS] = std::array::from_fn(|index| {
        let slot = index.min(operands.len() - 1);
        let (shape, storage) = operands[slot];
        View { slot, offset: 0, shape, storage }
    });
    check_shapes(routine, views.map(|view| view.shape))?;
    let (mut program, out) = (CallList::default(), views[OPERANDS - 1]);
    if out.shape.is_empty() {
        program.calls.extend(routine.reduces().then(|| Call::on(Function::ZeroResult, out)));
        return Ok(program);
    }
    let task = Task { routine, views, scalars: Coefficient::GIVEN };
    if task.is_compact() {
        check_reach(task, kind)?;
    }
    let Some(task) = (if alpha_is_zero { without_factors(task) } else { Some(task) }) else {
        return Ok(program);
    };
    if out.shape.batches > 1 || matches!(task.routine, Routine::TrsmBatched(..)) {
        lower_batch(&mut program, task, kind)?;
    } else {
        with_staged_vectors(&mut program, task, kind, lower_in_blocks)?;
    }
    Ok(program)
}

/// The task that remains if α is 0, if any. BLAS does not read the multiplied operands then, but
/// much of cuBLAS does.
fn without_factors(task: Task) -> Option<Task> {
    let [a, _, out] = task.views;
    let scale = |by| Task {
        routine: Routine::Geam,
        views: [out; OPERANDS],
        scalars: [by, Coefficient::Zero],
    };
    let nothing = View { shape: Shape::new(a.shape.rows, 0), ..a };
    let empty_sum = |views| Task { views, scalars: [Coefficient::One, Coefficient::Beta], ..task };
    Some(match task.routine {
        Routine::Gemv | Routine::Symv(_) | Routine::Symm(..) => scale(Coefficient::Beta),
        Routine::Trm(..) | Routine::TrsmBatched(..) => scale(Coefficient::Zero),
        Routine::Syr(_) | Routine::Syr2(_) => return None,
        Routine::Syrk(_) => empty_sum([nothing, out, out]),
        Routine::Syr2k(_) => empty_sum([nothing, nothing, out]),
        _ => task,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::options::{Diagonal, Side, Triangle};
    use crate::cublas::lowering::routine::{Symmetry, Triangular};

    fn dense(routine: Routine, shapes: &[Shape]) -> Result<CallList> {
        let operands: Vec<_> = shapes.iter().map(|&shape| (shape, Storage::Dense)).collect();
        lower(routine, &operands, Type::F32, false)
    }

    #[test]
    fn any_one_wrong_size_is_refused() {
        let ([m, n, k], s) = ([3, 5, 7], Shape::new);
        let symmetry = Symmetry::symmetric(Triangle::Lower);
        let form = Triangular { triangle: Triangle::Lower, diagonal: Diagonal::Unit, solve: true };
        // `free` is an extent that no other operand shares: (operand, 0 for rows or 1 for columns).
        for (routine, right, free) in [
            (Routine::Vector(Function::Axpy), vec![s(m, 1); 2], None),
            (Routine::Gemv, vec![s(m, k), s(k, 1), s(m, 1)], None),
            (Routine::Ger { conjugate: false }, vec![s(m, 1), s(n, 1), s(m, n)], None),
            (Routine::Symv(symmetry), vec![s(m, m), s(m, 1), s(m, 1)], None),
            (Routine::Trv(form), vec![s(m, m), s(m, 1)], None),
            (Routine::Symm(Side::Left, symmetry), vec![s(m, m), s(m, n), s(m, n)], None),
            (Routine::Symm(Side::Right, symmetry), vec![s(n, n), s(m, n), s(m, n)], None),
            (Routine::Syrk(symmetry), vec![s(m, k), s(m, m)], Some((0, 1))),
            (Routine::Trm(Side::Left, form), vec![s(m, m), s(m, n)], Some((1, 1))),
            (Routine::Trm(Side::Right, form), vec![s(n, n), s(m, n)], Some((1, 0))),
            (Routine::Vector(Function::Rotg), vec![s(1, 1); 2], None),
            (Routine::Syr(symmetry), vec![s(m, 1), s(m, m)], None),
            (Routine::Syr2(symmetry), vec![s(m, 1), s(m, 1), s(m, m)], None),
            (Routine::Syr2k(symmetry), vec![s(m, k), s(m, k), s(m, m)], None),
            (Routine::TrsmBatched(Side::Left, form), vec![s(m, m), s(m, n)], Some((1, 1))),
            (Routine::Geam, vec![s(m, n); 3], None),
            (Routine::Transpose, vec![s(n, m), s(m, n)], None),
        ] {
            assert!(dense(routine, &right).is_ok());
            for (index, axis) in (0..2 * right.len()).map(|e| (e / 2, e % 2)) {
                let (mut shapes, Shape { rows, cols, .. }) = (right.clone(), right[index]);
                shapes[index] = s(rows + 1 - axis, cols + axis);
                let matters = free != Some((index, axis)) && (axis == 0 || cols > 1);
                assert!(!matters || dense(routine, &shapes).is_err(), "{routine:?} {shapes:?}");
            }
        }
    }

    #[test]
    fn mismatch_names_the_operands_and_both_numbers() {
        let shapes = [Shape::new(2, 3), Shape::new(4, 1), Shape::new(2, 1)];
        let text = dense(Routine::Gemv, &shapes).unwrap_err().to_string();
        assert_eq!(text, "x has 4 elements, a has 3 columns");
    }

    #[test]
    fn no_call_gets_a_factor_if_alpha_is_zero() {
        let symmetry = Symmetry::hermitian(Triangle::Upper, Type::C32);
        let form = Triangular { triangle: Triangle::Lower, diagonal: Diagonal::Unit, solve: true };
        let [vector, square, batch] =
            [Shape::new(3, 1), Shape::new(3, 3), Shape::new(3, 3).batched(2)]
                .map(|shape| (shape, Storage::Dense));
        let (band, packed) =
            ((square.0, Storage::Band { below: 0, above: 2 }), (square.0, Storage::Packed));
        for (routine, operands, has_calls) in [
            (Routine::Gemv, vec![band, vector, vector], true),
            (Routine::Symv(symmetry), vec![packed, vector, vector], true),
            (Routine::Syr(symmetry), vec![vector, packed], false),
            (Routine::Syr2(symmetry), vec![vector, vector, square], false),
            (Routine::Syr2k(symmetry), vec![square; 3], true),
            (Routine::TrsmBatched(Side::Left, form), vec![batch; 2], true),
        ] {
            let program = lower(routine, &operands, Type::C32, true).unwrap();
            let mut arguments = program.calls.iter().flat_map(|call| [call.a, call.b, call.c]);
            assert!(arguments.all(|it| it.slot >= operands.len() - 1), "{routine:?}");
            assert!(program.addresses.is_none() && program.calls.is_empty() != has_calls);
        }
    }

    #[test]
    fn band_or_packed_operand_of_2_gib_is_refused_by_name() {
        let refusal = |routine, operands: &[_]| {
            lower(routine, operands, Type::F64, false).err().map(|error| error.to_string())
        };
        let vector = |len| (Shape::new(len, 1), Storage::Dense);
        let gbmv = |rows, cols| {
            let a = (Shape::strided(rows, cols, 4), Storage::Band { below: 1, above: 2 });
            refusal(Routine::Gemv, &[a, vector(cols), vector(rows)])
        };
        assert_eq!(gbmv((1 << 26) - 1, (1 << 28) - 1), None);
        assert_eq!(
            gbmv(1 << 26, 9).unwrap(),
            "a takes 268435456 elements, but cuBLAS's banded and packed routines can index only \
             268435455 of f64, which is under 2 GiB"
        );
        assert!(gbmv(9, 1 << 28).unwrap().starts_with("x takes 268435456 elements"));

        let spr = |n| {
            let routine = Routine::Syr(Symmetry::symmetric(Triangle::Upper));
            refusal(routine, &[vector(n), (Shape::new(n, n), Storage::Packed)])
        };
        assert_eq!(spr(23_169), None);
        assert!(spr(23_170).unwrap().starts_with("a takes 268436035 elements"));
    }

    #[test]
    fn only_a_batch_of_small_systems_is_solved_in_batched_calls() {
        let form = Triangular { triangle: Triangle::Lower, diagonal: Diagonal::Unit, solve: true };
        let calls = |a: Shape, b: Shape| {
            let program = dense(Routine::TrsmBatched(Side::Left, form), &[a, b])?;
            Ok(program.calls.iter().map(|call| (call.function, call.k)).collect::<Vec<_>>())
        };
        let of = |order, cols, count| -> Result<_> {
            calls(Shape::new(order, order), Shape::new(order, cols).batched(count))
        };
        let batched = [(Function::TrsmBatched, 32_768), (Function::TrsmBatched, 7_232)];
        assert_eq!(of(4, 2, 40_000).unwrap(), batched);
        for (order, cols, count) in [(4, 2, 1), (513, 2, 3), (4, 1 << 16, 3)] {
            assert_eq!(of(order, cols, count).unwrap(), vec![(Function::Trsm, 0); count]);
        }
        let transposed =
            |order| calls(Shape::new(order, order).t(), Shape::new(order, 2).batched(2));
        assert_eq!(transposed(64).unwrap(), [(Function::TrsmBatched, 2)]);
        assert_eq!(transposed(65).unwrap(), [(Function::Trsm, 0); 2]);
        let text = calls(Shape::new(4, 4).batched(2), Shape::new(4, 1).batched(3)).unwrap_err();
        assert_eq!(text.to_string(), "b has 3 matrices, a has 2 matrices");
    }
}
