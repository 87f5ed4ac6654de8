//! A bf16 product with one of cuBLASLt's fused epilogues for training.

use anyhow::Result;
use ignis::prelude::*;
use ignis::sys::cublaslt::{
    cublasLtEpilogue_t, cublasLtMatmulAlgo_t, cublasLtMatmulDescAttributes_t as Key,
};

use super::cublaslt::{Handle, Matmul, start};

/// What the epilogues read and write beside the output.
pub struct Sides {
    /// The bias, or its gradient.
    pub vector: Matrix<bf16>,
    /// GELU's input, or ReLU's mask of bits.
    pub saved: Matrix<bf16>,
    /// Of [`WORKSPACE`](super::cublas::WORKSPACE) bytes.
    pub workspace: DeviceBuffer<u8>,
}

impl Sides {
    fn attach_to(&mut self, matmul: &Matmul<'_>) -> Result<()> {
        matmul.set(Key::CUBLASLT_MATMUL_DESC_BIAS_POINTER, start(&mut self.vector))?;
        matmul.set(Key::CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, start(&mut self.saved))
    }
}

pub struct Fused<'a> {
    matmul: Matmul<'a>,
    /// The heuristic's choices, best first.
    pub algorithms: Vec<cublasLtMatmulAlgo_t>,
}

impl<'a> Fused<'a> {
    pub fn new(
        handle: Handle,
        factors: [MatRef<'a, bf16>; 2],
        epilogue: cublasLtEpilogue_t,
        sides: &mut Sides,
    ) -> Result<Self> {
        let matmul = Matmul::new(handle, factors)?;
        matmul.set(Key::CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue)?;
        matmul.set(Key::CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, sides.saved.cols() as u64)?;
        sides.attach_to(&matmul)?;
        Ok(Self { algorithms: matmul.algorithms()?, matmul })
    }

    /// # Safety
    /// The output has the product's shape, and `sides` have the sizes that the epilogue needs. All
    /// the operands belong to one stream, and outlive any graph that captures this.
    pub unsafe fn run(&self, rank: usize, sides: &mut Sides, out: &mut Matrix<bf16>) -> Result<()> {
        sides.attach_to(&self.matmul)?;
        sides.workspace.stream().clone().try_enqueue(|op| {
            let workspace = op.write(&mut sides.workspace)?.cast();
            // SAFETY: the caller's promise.
            unsafe {
                self.matmul.run(&self.algorithms[rank], start(out), workspace, op.raw_stream())
            }
        })
    }
}
