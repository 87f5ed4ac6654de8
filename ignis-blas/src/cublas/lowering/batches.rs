//! A routine on a batch: many small triangular systems in one call, or else one matrix after another.

use super::blocks::lower_in_blocks;
use super::calls::{AddressLists, Argument, Call, CallList, Function, View};
use super::direct::trm;
use super::routine::{Routine, Task};
use crate::base::element::Type;
use crate::base::error::Result;
use crate::base::options::Side;
use crate::cublas::errata::{Errata, is_wide};

/// The largest order that is solved in a batched call. NVIDIA means that function for small matrices, where
/// launches would take most of the time.
const MAX_ORDER: usize = 512;

/// Adds the task's calls to the program.
pub(super) fn lower_batch(program: &mut CallList, task: Task, kind: Type) -> Result<()> {
    let ([a, _, b], count) = (task.views, task.views[2].shape.batches);
    let routine = match task.routine {
        Routine::TrsmBatched(side, form)
            if count > 1 && can_batch(side, a.matrix(0), b.matrix(0), kind) =>
        {
            let call = trm(program, side, form, a.matrix(0), b.matrix(0))?;
            call_on_lists(program, call, [a, b], kind);
            return Ok(());
        }
        Routine::TrsmBatched(side, form) => Routine::Trm(side, form),
        routine => routine,
    };
    (0..count).try_for_each(|index| {
        // The calls run in order, so each matrix can reuse the previous one's scratch.
        program.areas_in_use = 0;
        let views = task.views.map(|view| view.matrix(index));
        lower_in_blocks(program, Task { routine, views, ..task }, kind)
    })
}

/// Whether `trsmBatched` takes such matrices as they are. Addresses have 64 bits, so the whole batch may
/// have any span.
fn can_batch(side: Side, a: View, b: View, kind: Type) -> bool {
    a.shape.rows <= MAX_ORDER
        && !(side == Side::Left && Errata::leaks_in_batched_trsm(a.shape))
        && b.shape.rows.max(b.shape.cols) <= Errata::MAX_BATCHED
        && (a.shape.transposed || !a.shape.conjugated)
        && !is_wide(a.shape, kind)
        && !is_wide(b.shape, kind)
}

/// Turns the `trsm` of the first pair of matrices into calls on all of them.
fn call_on_lists(program: &mut CallList, trsm: Call, batches: [View; 2], kind: Type) {
    let len = batches[1].shape.batches;
    // Scratch is counted in elements.
    let elements = |addresses: usize| (addresses * size_of::<usize>()).div_ceil(kind.size());
    let slots = batches.map(|_| program.area(elements(len), 1).slot);
    let strides = batches.map(|batch| batch.shape.normalised().batch_stride);
    program.addresses = Some(AddressLists { slots, strides, len });
    for first in (0..len).step_by(Errata::MAX_BATCHED) {
        let listed = |matrix, slot| Argument { slot, offset: elements(first), ..matrix };
        program.calls.push(Call {
            function: Function::TrsmBatched,
            k: Errata::MAX_BATCHED.min(len - first),
            a: listed(trsm.a, slots[0]),
            c: listed(trsm.c, slots[1]),
            ..trsm
        });
    }
}

impl View {
    /// One matrix of its batch. A single matrix is broadcast to every index.
    fn matrix(self, index: usize) -> Self {
        let offset = self.offset + index * self.shape.normalised().batch_stride;
        Self { offset, shape: self.shape.batched_by(1, 0), ..self }
    }
}
