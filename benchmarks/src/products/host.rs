//! The host's time for one product, beside a raw `cublasLtMatmul` with everything prepared.

use anyhow::{Context, Result, ensure};
use ignis::prelude::*;

use super::contest::Arena;
use super::cublas::WORKSPACE;
use super::cublaslt::{Handle, Matmul, start};
use crate::timing::{batch, beside_raw};

const SIDE: usize = 256;

pub fn run(arena: &Arena) -> Result<()> {
    let Arena { stream, blas, .. } = arena;
    let a = Matrix::from_host(stream, SIDE, SIDE, &vec![bf16::ONE; SIDE * SIDE])?;
    let zeros = || Matrix::<bf16>::zeroed(stream, SIDE, SIDE);
    let mut outputs = [zeros()?, zeros()?, zeros()?];
    let raw = Matmul::new(Handle::new(stream.device())?, [a.as_mat(); 2])?;
    let algorithm = *raw.algorithms()?.first().context("the heuristic found nothing")?;
    let plan = MatmulPlan::<bf16>::new(blas, SIDE, SIDE, SIDE)?;
    let mut workspace = DeviceBuffer::<u8>::zeroed(stream, WORKSPACE)?;

    let finish = || Ok(stream.synchronize()?);
    let [for_raw, for_gemm, for_plan] = &mut outputs;
    let (output, scratch) = (start(for_raw), workspace.as_raw_mut().cast());
    // SAFETY: all three matrices are SIDE × SIDE, belong to this stream, and outlive its work.
    let call_raw = || unsafe { raw.run(&algorithm, output, scratch, stream.as_raw()) };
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
