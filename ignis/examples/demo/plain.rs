//! Plain cuBLAS, to compare with. It also shows how to call a library through the gate.

use std::ptr;

use ignis::prelude::*;
use ignis::sys::cublas::{self as sys, cublasOperation_t as Operation, cublasStatus_t as Status};

use crate::{Number, Outcome};

pub struct Cublas {
    /// Never destroyed: the process is about to end.
    handle: sys::cublasHandle_t,
    workspace: DeviceBuffer<u8>,
}

fn check(call: &str, status: Status) -> Outcome<()> {
    if status == Status::CUBLAS_STATUS_SUCCESS {
        Ok(())
    } else {
        Err(format!("{call}: {status:?}").into())
    }
}

impl Cublas {
    pub fn new(stream: &Stream) -> Outcome<Self> {
        let mut handle = ptr::null_mut();
        // SAFETY: `handle` outlives the call.
        let status =
            stream.device().with_current(|| Ok(unsafe { sys::cublasCreate(&mut handle) }))?;
        check("cublasCreate", status)?;
        Ok(Self { handle, workspace: DeviceBuffer::zeroed(stream, 32 << 20)? })
    }

    /// `y = x·wᵀ`.
    pub fn linear<T: Number>(
        &mut self,
        x: &Matrix<T>,
        w: &SharedMatrix<T>,
        y: &mut Matrix<T>,
    ) -> Outcome<()> {
        assert_eq!((x.cols(), y.rows(), y.cols()), (w.cols(), x.rows(), w.rows()));
        let (m, n, k) = (x.rows().try_into()?, w.rows().try_into()?, w.cols().try_into()?);
        let (handle, bytes, stream) =
            (self.handle, self.workspace.len(), self.workspace.stream().clone());
        stream.try_enqueue(|op| {
            let (x, w, y, workspace) =
                (op.read(x)?, op.read(w)?, op.write(y)?, op.write(&mut self.workspace)?);
            // SAFETY: the handle and the stream are alive.
            check("cublasSetStream", unsafe { sys::cublasSetStream(handle, op.raw_stream()) })?;
            // SAFETY: the workspace has that many bytes.
            check("cublasSetWorkspace", unsafe {
                sys::cublasSetWorkspace(handle, workspace.cast(), bytes)
            })?;
            let (one, zero) = (1.0f32, 0.0f32);
            // SAFETY: read as column-major, w is k × n, x is k × m and y is n × m, as asserted above.
            let status = unsafe {
                sys::cublasGemmEx(
                    handle,
                    Operation::CUBLAS_OP_T,
                    Operation::CUBLAS_OP_N,
                    n,
                    m,
                    k,
                    (&raw const one).cast(),
                    w.cast(),
                    T::CUDA_TYPE,
                    k,
                    x.cast(),
                    T::CUDA_TYPE,
                    k,
                    (&raw const zero).cast(),
                    y.cast(),
                    T::CUDA_TYPE,
                    n,
                    sys::cublasComputeType_t::CUBLAS_COMPUTE_32F,
                    sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
                )
            };
            check("cublasGemmEx", status)
        })
    }
}
