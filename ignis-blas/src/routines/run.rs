//! Checks a routine's operands, and queues its calls.

use std::ptr;

use bytemuck::{Pod, Zeroable};
use cublas_sys::{
    cublasAtomicsMode_t, cublasMath_t, cublasSetAtomicsMode, cublasSetMathMode, cublasSetStream_v2,
    cublasSetWorkspace_v2,
};
use ignis_mem::{DeviceSlice, Op};

use super::Handle;
use super::dispatch::Bound;
use crate::element::Type;
use crate::error::{cublas, ensure_shape, operand};
use crate::kernels::{Grid, Kernel, Source};
use crate::lowering::{Function, OPERANDS, Routine};
use crate::{AsMat, AsMatMut, AsVec, AsVecMut, Blas, Error, Field, MatRef, Result, Scalar, Shape};

/// A scalar of any type on the host, aligned as CUDA's complex numbers are.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(16))]
pub(super) struct HostValue([u8; 16]);

impl HostValue {
    pub(super) fn new<T: Pod>(value: T) -> Self {
        let mut bytes = [0; 16];
        bytes[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
        Self(bytes)
    }

    pub(super) fn get<T: Pod>(self) -> T {
        bytemuck::pod_read_unaligned(&self.0[..size_of::<T>()])
    }
}

/// A vector or a matrix, with its type erased. An output's holds its exclusive borrow.
#[derive(Clone, Copy)]
pub(super) struct Operand<'a> {
    name: &'static str,
    bytes: DeviceSlice<'a, u8>,
    element_size: usize,
    shape: Shape,
}

impl<'a> Operand<'a> {
    fn new<T: Pod>(name: &'static str, MatRef { data, shape }: MatRef<'a, T>) -> Self {
        let bytes = data.cast().expect("any elements can be viewed as bytes");
        Self { name, bytes, element_size: size_of::<T>(), shape }
    }

    pub(super) fn mat(name: &'static str, matrix: &'a impl AsMat) -> Self {
        Self::new(name, matrix.as_mat())
    }

    pub(super) fn mat_mut(name: &'static str, matrix: &'a mut impl AsMatMut) -> Self {
        let view = matrix.as_mat_mut();
        Self::new(name, MatRef { data: view.data.into(), shape: view.shape })
    }

    pub(super) fn vec(name: &'static str, vector: &'a impl AsVec) -> Self {
        Self::new(name, vector.as_vec().column)
    }

    pub(super) fn vec_mut(name: &'static str, vector: &'a mut impl AsVecMut) -> Self {
        let view = vector.as_vec_mut().column;
        Self::new(name, MatRef { data: view.data.into(), shape: view.shape })
    }

    fn admit(self, op: &mut Op<'a>) -> Result<*mut u8> {
        let Self { name, element_size, .. } = self;
        let pointer = op.read(self.bytes).map_err(operand(name))?;
        // Rust aligns a complex number as one of its parts, so a cast can start between two.
        ensure_shape!(
            self.bytes.is_empty() || pointer.addr().is_multiple_of(element_size),
            "{name} starts at {pointer:p}, but cuBLAS needs a multiple of {element_size}"
        );
        Ok(pointer.cast_mut())
    }
}

/// α, β or a reduction's result, with its type erased.
#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    Host(HostValue),
    Device(Operand<'a>),
}

impl<'a> Value<'a> {
    /// Asks for a reduction's result on the host.
    pub(super) const RETURNED: Self = Self::Host(HostValue([0; 16]));

    pub(super) fn new<T: Field>(name: &'static str, scalar: Scalar<'a, T>) -> Self {
        match scalar {
            Scalar::Host(value) => Self::Host(HostValue::new(value)),
            Scalar::Device(data) => {
                Self::Device(Operand::new(name, MatRef { data, shape: Shape::new(data.len(), 1) }))
            }
        }
    }

    pub(super) fn result(out: &'a mut impl AsVecMut) -> Self {
        Self::Device(Operand::vec_mut("result", out))
    }
}

/// Whether the scalars are on the device. cuBLAS has one setting for both.
fn are_on_device(values: &[Value<'_>]) -> Result<bool> {
    let mut on_device = false;
    for value in values {
        let Value::Device(Operand { name, shape, .. }) = value else { continue };
        ensure_shape!(shape.rows == 1, "{name} has {} elements, but must have 1", shape.rows);
        if values.iter().any(|value| matches!(value, Value::Host(_))) {
            return Err(Error::Unsupported(format!(
                "{name} is on the device and the other scalar is on the host; put both in one place"
            )));
        }
        on_device = true;
    }
    Ok(on_device)
}

/// The sizes that NVIDIA recommends: the larger for level 3 on recent cards. It is fixed, since cuBLAS
/// may choose its kernels by it.
fn workspace_size(routine: Routine) -> usize {
    match routine {
        Routine::Symm(..) | Routine::Syrk(_) | Routine::Trm(..) => 32 << 20,
        _ => 4 << 20,
    }
}

fn index_source() -> Source {
    Source {
        name: "index_from_zero",
        text: include_str!("index.cu"),
        defines: Vec::new(),
        shared: true,
    }
}

impl Blas {
    /// Runs a routine on operands of type `kind`, and gives its result if that is wanted on the host.
    ///
    /// It trusts this module's methods to pass the operands and scalars that the routine takes, of the
    /// right types, with the outputs borrowed exclusively.
    pub(super) fn routine(
        &self,
        kind: Type,
        routine: Routine,
        values: &[Value<'_>],
        operands: &[Operand<'_>],
    ) -> Result<HostValue> {
        let mut shapes = [Shape::new(0, 0); OPERANDS];
        shapes.iter_mut().zip(operands).for_each(|(shape, operand)| *shape = operand.shape);
        let program = routine.lower(&shapes[..operands.len()])?;
        let on_device = are_on_device(values)?;

        let context = &*self.context;
        let handle = match self.handle.get() {
            Some(handle) => handle.raw(),
            None => {
                let handle = Handle::take(context.stream.device())?;
                self.handle.get_or_init(|| handle).raw()
            }
        };
        let from_zero = (on_device && matches!(routine, Routine::Vector(Function::Iamax)))
            .then(|| Kernel::build(context.stream.device(), &index_source()))
            .transpose()
            .map_err(|why| Error::Unsupported(format!("iamax_into needs a kernel, but {why}")))?;
        let workspace_size = workspace_size(routine);
        context.reserve(workspace_size)?;
        let workspace = context.workspace();
        let math = if self.precision().tf32 {
            cublasMath_t::CUBLAS_TF32_TENSOR_OP_MATH
        } else {
            cublasMath_t::CUBLAS_DEFAULT_MATH
        };

        let mut host = [HostValue::zeroed(); 2];
        context.enqueue(|op| {
            if routine.reduces() && !on_device {
                op.refuse_capture("a reduction that returns its result to the host")?;
            }
            let mut slots = vec![ptr::null_mut(); OPERANDS];
            for (slot, operand) in slots.iter_mut().zip(operands) {
                *slot = operand.admit(op)?;
            }
            let mut scalars = [ptr::null_mut(); 2];
            for ((pointer, host), value) in scalars.iter_mut().zip(&mut host).zip(values) {
                *pointer = match *value {
                    Value::Device(operand) => operand.admit(op)?,
                    Value::Host(value) => {
                        *host = value;
                        ptr::from_mut(host).cast()
                    }
                };
            }
            for len in &program.scratch {
                slots.push(op.scratch(len * kind.size(), context.resource.clone())?);
            }
            let workspace = op.read(&*workspace)?.cast_mut().cast();
            let stream = op.raw_stream();
            let atomics = cublasAtomicsMode_t::CUBLAS_ATOMICS_NOT_ALLOWED;

            // SAFETY: the handle is this `Blas`'s alone, and of the stream's device.
            unsafe { cublas!(cublasSetStream_v2(handle, stream)) }?;
            // SAFETY: as above; that much is reserved, and the gate keeps other users away.
            unsafe { cublas!(cublasSetWorkspace_v2(handle, workspace, workspace_size)) }?;
            // SAFETY: as above.
            unsafe { cublas!(cublasSetMathMode(handle, math)) }?;
            // SAFETY: as above.
            unsafe { cublas!(cublasSetAtomicsMode(handle, atomics)) }?;

            let result_size = match values.first() {
                Some(Value::Device(result)) => result.element_size,
                _ => 0,
            };
            let bound =
                Bound { handle, stream, kind, slots: &slots, scalars, on_device, result_size };
            // SAFETY: the slots are admitted and hold the shapes that were lowered. Host scalars are
            // read, and a host result is written, before the call returns.
            program.calls.iter().try_for_each(|call| unsafe { bound.call(call) })?;
            from_zero.map_or(Ok(()), |kernel| {
                // SAFETY: one thread changes the result, which is one admitted `i64`.
                unsafe {
                    kernel.launch(op, Grid { blocks: (1, 1), threads: 1 }, [scalars[0].addr()])
                }
            })
        })?;
        Ok(host[0])
    }
}

#[cfg(test)]
#[cfg(feature = "kernels")]
mod tests {
    #[test]
    fn index_kernel_compiles_for_every_architecture() {
        super::index_source().assert_compiles_everywhere();
    }
}
