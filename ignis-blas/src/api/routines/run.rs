//! Checks a routine's operands, and queues its calls.

use std::ptr;

use cublas_sys::{cublasAtomicsMode_t, cublasMath_t, cublasSetAtomicsMode, cublasSetMathMode};

use super::own_kernels::{INDEX_FROM_ZERO, LIST_ADDRESSES, list_addresses};
use super::raw::{RawOperand, RawScalar, are_on_device};
use crate::api::blas::Blas;
use crate::base::element::Type;
use crate::base::error::{Result, cublas};
use crate::base::host_value::HostValue;
use crate::cublas::dispatch::Dispatcher;
use crate::cublas::errata::Errata;
use crate::cublas::handles::RoutineHandle;
use crate::cublas::lowering::calls::{COEFFICIENTS, Coefficient, Function, OPERANDS};
use crate::cublas::lowering::lower::lower;
use crate::cublas::lowering::routine::Routine;
use crate::kernels::source::Grid;
use crate::matrix::shape::Shape;
use crate::matrix::storage::Storage;

/// The workspace sizes that NVIDIA recommends. Level 3 gets the larger one, recommended for recent
/// cards, on every card. The size is fixed, since it can affect which kernels cuBLAS chooses.
fn workspace_size(routine: Routine) -> usize {
    match routine {
        Routine::Symm(..)
        | Routine::Syrk(_)
        | Routine::Syr2k(_)
        | Routine::Trm(..)
        | Routine::TrsmBatched(..) => 32 << 20,
        _ => 4 << 20,
    }
}

impl Blas {
    /// Runs a routine on operands of type `kind`, and gives its result if that is wanted on the host.
    ///
    /// The caller must pass the operands and scalars that the routine takes, of the right types,
    /// with the outputs borrowed exclusively.
    pub(super) fn routine(
        &self,
        kind: Type,
        routine: Routine,
        values: &[RawScalar<'_>],
        operands: &[RawOperand<'_>],
    ) -> Result<HostValue> {
        let mut layouts = [(Shape::new(0, 0), Storage::Dense); OPERANDS];
        for (layout, operand) in layouts.iter_mut().zip(operands) {
            *layout = (operand.shape, operand.storage);
        }
        let alpha_is_zero =
            matches!(values.first(), Some(RawScalar::Host(alpha)) if alpha.is_zero(kind));
        let program = lower(routine, &layouts[..operands.len()], kind, alpha_is_zero)?;
        let on_device = are_on_device(values, routine.scalar_len())?;

        let context = &*self.context;
        let lister = program.addresses.and_then(|_| LIST_ADDRESSES.build(self).ok());
        if let (Some(_), None, Routine::TrsmBatched(side, form)) =
            (program.addresses, &lister, routine)
        {
            // With no kernel to list the matrices, they are solved one by one.
            return self.routine(kind, Routine::Trm(side, form), values, operands);
        }
        let handle = match self.handle.get() {
            Some(handle) => handle,
            None => {
                let handle = RoutineHandle::take(context.stream.device())?;
                self.handle.get_or_init(|| handle)
            }
        };
        let from_zero = (on_device && matches!(routine, Routine::Vector(Function::Iamax)))
            .then(|| INDEX_FROM_ZERO.build(self))
            .transpose()?;
        let usual = workspace_size(routine);
        let size = match routine {
            Routine::Trv(_) => Errata::trv_workspace(usual, layouts[0].0.rows * kind.size()),
            _ => usual,
        };
        // The shared workspace never shrinks, so a larger one is only scratch.
        let is_shared = size == usual;
        if is_shared {
            context.reserve(size, 0)?;
        }
        let workspace = context.workspace();
        let errata = context.library.errata;
        // cuBLAS cannot see the alignment of the addresses in a list, and its batched TF32 kernels
        // may assume 16 bytes.
        let tf32 = self.precision().tf32 && program.addresses.is_none();
        let math = match (tf32, errata.overrides_tf32) {
            (true, _) => cublasMath_t::CUBLAS_TF32_TENSOR_OP_MATH,
            (false, true) => cublasMath_t::CUBLAS_PEDANTIC_MATH,
            (false, false) => cublasMath_t::CUBLAS_DEFAULT_MATH,
        };

        let mut host = Coefficient::table(kind);
        context.enqueue(|op| {
            if routine.reduces() && !on_device {
                op.refuse_capture("a reduction that returns its result to the host")?;
            }
            let mut slots = vec![ptr::null_mut(); OPERANDS];
            for (slot, operand) in slots.iter_mut().zip(operands) {
                *slot = operand.admit(op)?;
            }
            for (host, value) in host.iter_mut().zip(values) {
                if let RawScalar::Host(value) = *value {
                    *host = value;
                }
            }
            let conjugates_alpha = program.uses(Coefficient::ConjugateAlpha);
            if conjugates_alpha {
                host[Coefficient::ConjugateAlpha as usize] = host[0].conjugate(kind);
            }
            let (mut scalars, mut sizes) =
                (host.each_mut().map(|it| ptr::from_mut(it).cast()), [0; 2]);
            for ((pointer, size), value) in scalars.iter_mut().zip(&mut sizes).zip(values) {
                match *value {
                    RawScalar::Host(_) => {}
                    RawScalar::HostArray(bytes) => *pointer = bytes.as_ptr().cast_mut(),
                    RawScalar::Device(operand) => {
                        (*pointer, *size) = (operand.admit(op)?, operand.element_size);
                    }
                }
            }
            let table = (on_device && program.is_blocked)
                .then(|| op.scratch::<HostValue>(COEFFICIENTS, context.resource.clone()))
                .transpose()?;
            for len in &program.scratch {
                slots.push(op.scratch(len * kind.size(), context.resource.clone())?);
            }
            let workspace: *mut u8 = match is_shared {
                true => context.admit_workspace(op, &workspace, size)?,
                false => op.scratch(size, context.resource.clone())?,
            };
            let stream = op.raw_stream();
            let atomics = cublasAtomicsMode_t::CUBLAS_ATOMICS_NOT_ALLOWED;

            // SAFETY: the handle was taken for the stream's device. The workspace has that size, and the
            // stream's gate excludes its other users.
            let handle = unsafe { handle.bind(op, workspace, size) }?;
            // SAFETY: only this `Blas` uses the handle.
            unsafe { cublas!(cublasSetMathMode(handle, math)) }?;
            // SAFETY: as above.
            unsafe { cublas!(cublasSetAtomicsMode(handle, atomics)) }?;

            let mut dispatcher = Dispatcher {
                handle,
                stream,
                errata,
                kind,
                slots: &slots,
                scalars,
                on_device,
                sizes,
            };
            if let Some(table) = table {
                // SAFETY: the table is scratch of that size, and the scalars are admitted.
                unsafe { dispatcher.gather_scalars(table) }?;
            }
            if let Some((kernel, lists)) = lister.as_ref().zip(program.addresses) {
                // SAFETY: the lists' slots are scratch with room for them.
                unsafe { list_addresses(kernel, op, lists, &slots, kind) }?;
            }
            let calls = || {
                if on_device && conjugates_alpha {
                    // SAFETY: only a Hermitian update that was split into blocks needs the
                    // conjugate, so `gather_scalars` has run.
                    unsafe { dispatcher.conjugate_alpha() }?;
                }
                // SAFETY: the slots are admitted and hold the shapes that were lowered. Host scalars are
                // read, and a host result is written, before the call returns.
                program.calls.iter().try_for_each(|call| unsafe { dispatcher.call(call) })
            };
            // cuBLAS may wait for the stream, which needs the relaxed capture mode.
            context.stream.device().with_current(|| Ok(calls()))??;
            from_zero.map_or(Ok(()), |kernel| {
                // SAFETY: one thread changes the result, which is one admitted `i64`.
                unsafe {
                    kernel.launch(op, Grid { blocks: (1, 1), threads: 1 }, [scalars[0].addr()])
                }
            })
        })?;
        if routine.reduces() && !on_device {
            context.stream.check_failure()?;
        }
        Ok(host[0])
    }
}
