//! `cublasGemmEx`, the peer that every product is measured against.

use std::ptr;

use anyhow::{Result, ensure};
use ignis::prelude::*;
use ignis::sys::cublas::{self as sys, cublasOperation_t as Operation, cublasStatus_t as Status};

use super::operands::Number;

pub const WORKSPACE: usize = 32 << 20;

pub struct Cublas {
    handle: sys::cublasHandle_t,
    /// Only work on its stream writes it.
    workspace: DeviceBuffer<u8>,
}

pub fn check(status: Status) -> Result<()> {
    ensure!(status == Status::CUBLAS_STATUS_SUCCESS, "cuBLAS returned {status:?}");
    Ok(())
}

impl Cublas {
    pub fn new(stream: &Stream) -> Result<Self> {
        let mut handle = ptr::null_mut();
        // SAFETY: `handle` outlives the call.
        check(stream.device().with_current(|| Ok(unsafe { sys::cublasCreate(&mut handle) }))?)?;
        let cublas = Self { handle, workspace: DeviceBuffer::zeroed(stream, WORKSPACE)? };
        // The same precision as ignis: split products are added up in f32.
        let mode = sys::cublasMath_t::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
        // SAFETY: the handle is alive.
        check(unsafe { sys::cublasSetMathMode(handle, mode) })?;
        Ok(cublas)
    }

    pub fn gemm<T: Number>(
        &self,
        a: MatRef<'_, T>,
        b: MatRef<'_, T>,
        c: &mut Matrix<T>,
    ) -> Result<()> {
        ensure!(
            (a.cols(), c.rows(), c.cols()) == (b.rows(), a.rows(), b.cols()),
            "the shapes differ"
        );
        let (m, n, k) = (a.rows().try_into()?, b.cols().try_into()?, a.cols().try_into()?);
        let (lda, ldb) = (a.shape().stride().try_into()?, b.shape().stride().try_into()?);
        let [op_a, op_b] = [a, b].map(|view| match view.shape().is_transposed() {
            true => Operation::CUBLAS_OP_T,
            false => Operation::CUBLAS_OP_N,
        });
        // SAFETY: cuBLAS reads only the elements of each view.
        let [a, b] = [a, b].map(|view| unsafe { view.storage() });
        self.workspace.stream().try_enqueue(|op| {
            let (a, b, c, workspace) =
                (op.read(a)?, op.read(b)?, op.write(c)?, op.read(&self.workspace)?);
            // SAFETY: the handle and the stream are alive.
            check(unsafe { sys::cublasSetStream(self.handle, op.raw_stream()) })?;
            // SAFETY: the workspace has that many bytes.
            check(unsafe {
                sys::cublasSetWorkspace(self.handle, workspace.cast_mut().cast(), WORKSPACE)
            })?;
            let (one, zero) = (1.0f32, 0.0f32);
            // SAFETY: this is Cᵀ = Bᵀ·Aᵀ, whose shapes agree.
            check(unsafe {
                sys::cublasGemmEx(
                    self.handle,
                    op_b,
                    op_a,
                    n,
                    m,
                    k,
                    (&raw const one).cast(),
                    b.cast(),
                    T::CUDA_TYPE,
                    ldb,
                    a.cast(),
                    T::CUDA_TYPE,
                    lda,
                    (&raw const zero).cast(),
                    c.cast(),
                    T::CUDA_TYPE,
                    n,
                    sys::cublasComputeType_t::CUBLAS_COMPUTE_32F,
                    sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
                )
            })
        })
    }
}

impl Drop for Cublas {
    fn drop(&mut self) {
        // SAFETY: this is the handle's last use.
        unsafe { sys::cublasDestroy(self.handle) };
    }
}
