//! A raw `cublasLtMatmul` in bf16, with everything prepared. Its handles and descriptors live as long as the process.

use std::ffi::c_void;
use std::ptr::{self, null_mut};

use anyhow::Result;
use ignis::prelude::*;
use ignis::sys::cublaslt::{cublasLtMatmulDescAttributes_t as Key, *};
use ignis::sys::runtime::cudaStream_t;

use super::cublas::{WORKSPACE, check};

const CANDIDATES: usize = 8;

#[derive(Clone, Copy)]
pub struct Handle(cublasLtHandle_t);

impl Handle {
    pub fn new(device: Device) -> Result<Self> {
        let mut handle = null_mut();
        // SAFETY: `handle` outlives the call.
        check(device.with_current(|| Ok(unsafe { cublasLtCreate(&mut handle) }))?)?;
        Ok(Self(handle))
    }
}

pub struct Matmul<'a> {
    handle: cublasLtHandle_t,
    factors: [MatRef<'a, bf16>; 2],
    operation: cublasLtMatmulDesc_t,
    /// Of b, a and the output: cuBLASLt computes the transpose.
    layouts: [cublasLtMatrixLayout_t; 3],
}

fn layout(shape: Shape) -> Result<cublasLtMatrixLayout_t> {
    let stored = if shape.is_transposed() { shape.t() } else { shape };
    let (mut layout, kind) = (null_mut(), cudaDataType::CUDA_R_16BF);
    let (rows, cols, ld) = (stored.cols() as u64, stored.rows() as u64, shape.stride().try_into()?);
    // SAFETY: `layout` outlives the call.
    check(unsafe { cublasLtMatrixLayoutCreate(&mut layout, kind, rows, cols, ld) })?;
    Ok(layout)
}

/// The address of its first element.
pub fn start(matrix: &mut Matrix<bf16>) -> *mut c_void {
    matrix.as_device_slice_mut().as_raw_mut().cast()
}

impl<'a> Matmul<'a> {
    pub fn new(Handle(handle): Handle, [a, b]: [MatRef<'a, bf16>; 2]) -> Result<Self> {
        let layouts =
            [layout(b.shape())?, layout(a.shape())?, layout(Shape::new(a.rows(), b.cols()))?];
        let (mut operation, compute) = (null_mut(), cublasComputeType_t::CUBLAS_COMPUTE_32F);
        // SAFETY: `operation` outlives the call.
        check(unsafe {
            cublasLtMatmulDescCreate(&mut operation, compute, cudaDataType::CUDA_R_32F)
        })?;
        let matmul = Self { handle, factors: [a, b], operation, layouts };
        matmul.set(Key::CUBLASLT_MATMUL_DESC_TRANSA, u32::from(b.shape().is_transposed()))?;
        matmul.set(Key::CUBLASLT_MATMUL_DESC_TRANSB, u32::from(a.shape().is_transposed()))?;
        Ok(matmul)
    }

    pub fn set<V>(&self, key: Key, value: V) -> Result<()> {
        let (value, size) = ((&raw const value).cast(), size_of::<V>());
        // SAFETY: the descriptor is alive, and the size is the value's.
        check(unsafe { cublasLtMatmulDescSetAttribute(self.operation, key, value, size) })
    }

    /// The heuristic's choices for the attributes set so far, best first.
    pub fn algorithms(&self) -> Result<Vec<cublasLtMatmulAlgo_t>> {
        let limit = cublasLtMatmulPreferenceAttributes_t::CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES;
        let Self { handle, operation, layouts: [b, a, c], .. } = *self;
        let (mut found, mut count) = ([cublasLtMatmulHeuristicResult_t::default(); CANDIDATES], 0);
        let (mut preference, wanted) = (null_mut(), CANDIDATES.try_into()?);
        // SAFETY: each call gets live descriptors, and `found` has room for `wanted` results.
        let status = unsafe {
            check(cublasLtMatmulPreferenceCreate(&mut preference))?;
            let bytes = ptr::from_ref(&WORKSPACE).cast();
            check(cublasLtMatmulPreferenceSetAttribute(preference, limit, bytes, 8))?;
            let found = found.as_mut_ptr();
            cublasLtMatmulAlgoGetHeuristic(
                handle, operation, b, a, c, c, preference, wanted, found, &mut count,
            )
        };
        if status == cublasStatus_t::CUBLAS_STATUS_NOT_SUPPORTED {
            return Ok(Vec::new());
        }
        check(status)?;
        Ok(found.iter().take(count.try_into()?).map(|it| it.algo).collect())
    }

    /// # Safety
    /// `algorithm` is one of [`Self::algorithms`]. `out` has the product's shape, `workspace` has [`WORKSPACE`] bytes,
    /// and each pointer that was set has what the epilogue needs. These and the factors belong to `stream`, and outlive
    /// its work and any graph of it.
    pub unsafe fn run(
        &self,
        algorithm: &cublasLtMatmulAlgo_t,
        out: *mut c_void,
        workspace: *mut c_void,
        stream: cudaStream_t,
    ) -> Result<()> {
        // SAFETY: cuBLASLt reads only the elements of each view.
        let [a, b] = self.factors.map(|view| unsafe { view.storage() }.as_raw().cast());
        let ([of_b, of_a, of_out], one, zero) = (self.layouts, 1.0f32, 0.0f32);
        // SAFETY: the caller's promise, and the descriptors were made for these factors.
        check(unsafe {
            cublasLtMatmul(
                self.handle,
                self.operation,
                (&raw const one).cast(),
                b,
                of_b,
                a,
                of_a,
                (&raw const zero).cast(),
                out,
                of_out,
                out,
                of_out,
                algorithm,
                workspace,
                WORKSPACE,
                stream,
            )
        })
    }
}
