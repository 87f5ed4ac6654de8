//! The host's time for one product, beside a raw `cublasLtMatmul` with everything prepared.

use std::ptr::null_mut;

use anyhow::{Result, ensure};
use ignis::prelude::*;
use ignis::sys::cublaslt::*;

use super::contest::Arena;
use super::cublas::{WORKSPACE, check};
use crate::timing::{batch, beside_raw};

const SIDE: usize = 256;

/// A square bf16 product. Its descriptors live as long as the process.
struct Raw {
    handle: cublasLtHandle_t,
    operation: cublasLtMatmulDesc_t,
    /// Of A, B and C.
    layouts: [cublasLtMatrixLayout_t; 3],
    found: cublasLtMatmulHeuristicResult_t,
}

impl Raw {
    fn new() -> Result<Self> {
        let (mut handle, mut operation, mut layouts, mut preference) =
            (null_mut(), null_mut(), [null_mut(); 3], null_mut());
        let (mut found, mut count, side) =
            (cublasLtMatmulHeuristicResult_t::default(), 0, SIDE as u64);
        let limit = cublasLtMatmulPreferenceAttributes_t::CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES;
        // SAFETY: each call gets live descriptors from those before it, and outputs that outlive it.
        unsafe {
            check(cublasLtCreate(&mut handle))?;
            check(cublasLtMatmulDescCreate(
                &mut operation,
                cublasComputeType_t::CUBLAS_COMPUTE_32F,
                cudaDataType::CUDA_R_32F,
            ))?;
            for layout in &mut layouts {
                check(cublasLtMatrixLayoutCreate(
                    layout,
                    cudaDataType::CUDA_R_16BF,
                    side,
                    side,
                    side.cast_signed(),
                ))?;
            }
            let [a, b, c] = layouts;
            check(cublasLtMatmulPreferenceCreate(&mut preference))?;
            check(cublasLtMatmulPreferenceSetAttribute(
                preference,
                limit,
                std::ptr::from_ref(&WORKSPACE).cast(),
                8,
            ))?;
            check(cublasLtMatmulAlgoGetHeuristic(
                handle, operation, a, b, c, c, preference, 1, &mut found, &mut count,
            ))?;
        }
        ensure!(count == 1, "the heuristic found nothing");
        Ok(Self { handle, operation, layouts, found })
    }
}

pub fn run(arena: &Arena) -> Result<()> {
    let Arena { stream, blas, .. } = arena;
    let a = Matrix::from_host(stream, SIDE, SIDE, &vec![bf16::ONE; SIDE * SIDE])?;
    let zeros = || Matrix::<bf16>::zeroed(stream, SIDE, SIDE);
    let mut outputs = [zeros()?, zeros()?, zeros()?];
    let (raw, plan) = (Raw::new()?, MatmulPlan::<bf16>::new(blas, SIDE, SIDE, SIDE)?);
    let mut workspace = DeviceBuffer::<u8>::zeroed(stream, WORKSPACE)?;

    let finish = || Ok(stream.synchronize()?);
    let [for_raw, for_gemm, for_plan] = &mut outputs;
    let (input, output) =
        (a.buffer().as_raw().cast(), for_raw.as_device_slice_mut().as_raw_mut().cast());
    let (one, zero, scratch) = (1.0f32, 0.0f32, workspace.as_raw_mut().cast());
    let call_raw = || {
        let Raw { handle, operation, layouts: [a, b, c], ref found } = raw;
        // SAFETY: all three matrices are SIDE × SIDE, belong to this stream, and outlive its work.
        check(unsafe {
            let (alpha, beta) = ((&raw const one).cast(), (&raw const zero).cast());
            cublasLtMatmul(
                handle,
                operation,
                alpha,
                input,
                a,
                input,
                b,
                beta,
                output,
                c,
                output,
                c,
                &found.algo,
                scratch,
                WORKSPACE,
                stream.as_raw(),
            )
        })
    };
    let mut on_blas = || batch(|| Ok(blas.gemm(1.0, &a, &a, 0.0, &mut *for_gemm)?), finish);
    let mut on_plan = || batch(|| Ok(plan.gemm(1.0, &a, &a, 0.0, &mut *for_plan)?), finish);
    let table = beside_raw(
        "Host time of one product, µs",
        ("cublasLtMatmul", &|| batch(call_raw, finish)),
        &mut [("blas.gemm", &mut on_blas), ("MatmulPlan", &mut on_plan)],
    )?;
    for output in &outputs {
        ensure!(
            output.to_vec()?.iter().all(|&sum| f64::from(sum) == SIDE as f64),
            "a product is wrong"
        );
    }
    table.print();
    Ok(())
}
