//! A bf16 product with one of cuBLASLt's fused epilogues for training.

use std::ffi::c_void;
use std::ptr::{self, null_mut};

use anyhow::Result;
use ignis::prelude::*;
use ignis::sys::cublaslt::{cublasLtMatmulDescAttributes_t as Key, *};

use super::cublas::{WORKSPACE, check};

const CANDIDATES: usize = 8;

/// What the epilogues read and write beside the output.
pub struct Sides {
    /// The bias, or its gradient.
    pub vector: Matrix<bf16>,
    /// GELU's input, or ReLU's mask of bits.
    pub saved: Matrix<bf16>,
    /// Of [`WORKSPACE`] bytes.
    pub workspace: DeviceBuffer<u8>,
}

/// Its descriptors live as long as the process.
pub struct Fused<'a> {
    handle: cublasLtHandle_t,
    factors: [MatRef<'a, bf16>; 2],
    operation: cublasLtMatmulDesc_t,
    /// Of b, a and the output: cuBLASLt computes the transpose.
    layouts: [cublasLtMatrixLayout_t; 3],
    /// The heuristic's choices, best first.
    pub algorithms: Vec<cublasLtMatmulAlgo_t>,
}

/// It lives as long as the process.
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

fn layout(shape: Shape) -> Result<cublasLtMatrixLayout_t> {
    let stored = if shape.is_transposed() { shape.t() } else { shape };
    let (mut layout, kind) = (null_mut(), cudaDataType::CUDA_R_16BF);
    let (rows, cols, ld) = (stored.cols() as u64, stored.rows() as u64, shape.stride().try_into()?);
    // SAFETY: `layout` outlives the call.
    check(unsafe { cublasLtMatrixLayoutCreate(&mut layout, kind, rows, cols, ld) })?;
    Ok(layout)
}

impl<'a> Fused<'a> {
    pub fn new(
        Handle(handle): Handle,
        [a, b]: [MatRef<'a, bf16>; 2],
        epilogue: cublasLtEpilogue_t,
        sides: &mut Sides,
    ) -> Result<Self> {
        let layouts =
            [layout(b.shape())?, layout(a.shape())?, layout(Shape::new(a.rows(), b.cols()))?];
        let (mut operation, mut preference) = (null_mut(), null_mut());
        let (mut found, mut count) = ([cublasLtMatmulHeuristicResult_t::default(); CANDIDATES], 0);
        let compute = cublasComputeType_t::CUBLAS_COMPUTE_32F;
        // SAFETY: `operation` outlives the call.
        check(unsafe {
            cublasLtMatmulDescCreate(&mut operation, compute, cudaDataType::CUDA_R_32F)
        })?;
        let mut fused =
            Self { handle, factors: [a, b], operation, layouts, algorithms: Vec::new() };
        fused.set(Key::CUBLASLT_MATMUL_DESC_TRANSA, u32::from(b.shape().is_transposed()))?;
        fused.set(Key::CUBLASLT_MATMUL_DESC_TRANSB, u32::from(a.shape().is_transposed()))?;
        fused.set(Key::CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue)?;
        fused.set(Key::CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, sides.saved.cols() as u64)?;
        fused.point_at(sides)?;

        let limit = cublasLtMatmulPreferenceAttributes_t::CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES;
        let ([b, a, c], wanted) = (layouts, CANDIDATES.try_into()?);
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
        if status != cublasStatus_t::CUBLAS_STATUS_NOT_SUPPORTED {
            check(status)?;
            fused.algorithms.extend(found.iter().take(count.try_into()?).map(|it| it.algo));
        }
        Ok(fused)
    }

    fn set<V>(&self, key: Key, value: V) -> Result<()> {
        let (value, size) = ((&raw const value).cast(), size_of::<V>());
        // SAFETY: the descriptor is alive, and the size is the value's.
        check(unsafe { cublasLtMatmulDescSetAttribute(self.operation, key, value, size) })
    }

    fn point_at(&self, sides: &mut Sides) -> Result<()> {
        self.set(Key::CUBLASLT_MATMUL_DESC_BIAS_POINTER, start(&mut sides.vector))?;
        self.set(Key::CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, start(&mut sides.saved))
    }

    /// # Safety
    /// The output has the product's shape, and `sides` have the sizes that the epilogue needs. All
    /// the operands belong to one stream, and outlive any graph that captures this.
    pub unsafe fn run(&self, rank: usize, sides: &mut Sides, out: &mut Matrix<bf16>) -> Result<()> {
        self.point_at(sides)?;
        // SAFETY: cuBLASLt reads only the elements of each view.
        let [a, b] = self.factors.map(|view| unsafe { view.storage() }.as_raw().cast());
        let ([of_b, of_a, of_out], out) = (self.layouts, start(out));
        let (one, zero) = (1.0f32, 0.0f32);
        sides.workspace.stream().clone().try_enqueue(|op| {
            let workspace = op.write(&mut sides.workspace)?;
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
                    &self.algorithms[rank],
                    workspace.cast(),
                    WORKSPACE,
                    op.raw_stream(),
                )
            })
        })
    }
}

fn start(matrix: &mut Matrix<bf16>) -> *mut c_void {
    matrix.as_device_slice_mut().as_raw_mut().cast()
}
