//! One call of `cublasLtMatmul`.

use cublaslt_sys::cublasLtMatmul;
use ignis_mem::Op;
use ignis_mem::resource::MIN_ALIGNMENT;

use super::algorithm::Algorithm;
use super::descriptor::Descriptors;
use super::errata::Errata;
use super::handles::Library;
use super::lowering::operands::swapped;
use super::transfer::copy;
use super::work::Work;
use crate::base::error::{Result, cublas};
use crate::problem::pointers::Pointers;
use crate::problem::product::Problem;

pub(super) struct Matmul {
    library: Library,
    problem: Problem,
    /// Each run points these at its own bias, scales and saved matrix.
    descriptors: Descriptors,
    algorithm: Algorithm,
}

// SAFETY: only `run` touches the descriptors, and its callers all hold the same stream's gate.
unsafe impl Sync for Matmul {}

impl Matmul {
    /// `algorithm` is one that the heuristic offered for `problem`.
    pub(super) fn new(library: Library, problem: &Problem, algorithm: Algorithm) -> Result<Self> {
        let descriptors = Descriptors::new(problem, library.errata)?;
        Ok(Self { library, problem: *problem, descriptors, algorithm })
    }

    /// The workspace bytes for aligned copies of FP8 scales. Their alignment is known only at run
    /// time.
    pub(super) fn scale_room(problem: &Problem) -> usize {
        if problem.a.kind.is_fp8() { MIN_ALIGNMENT } else { 0 }
    }
}

impl Work for Matmul {
    fn workspace(&self) -> usize {
        Self::scale_room(&self.problem) + self.algorithm.workspace_size
    }

    fn algorithm(&self) -> Option<&Algorithm> {
        Some(&self.algorithm)
    }

    unsafe fn run(&self, op: &mut Op<'_>, pointers: &Pointers) -> Result<()> {
        let (mut scales, mut workspace, stream) =
            (pointers.scales, pointers.workspace, op.raw_stream());
        if self.problem.a.kind.is_fp8() {
            for (index, scale) in scales.iter_mut().enumerate() {
                if !scale.addr().is_multiple_of(Errata::SCALE_ALIGNMENT) {
                    let aligned = workspace.wrapping_add(index * Errata::SCALE_ALIGNMENT);
                    // SAFETY: a scale is one `f32`, and the workspace starts with room for both.
                    unsafe { copy(stream, aligned, *scale, size_of::<f32>()) }?;
                    *scale = aligned;
                }
            }
            workspace = workspace.wrapping_add(Self::scale_room(&self.problem));
        }
        let descriptors = &self.descriptors;
        descriptors.point_at(&self.problem, [pointers.bias, pointers.saved], scales)?;
        let ((first, second), layouts) = (swapped(pointers.a, pointers.b), descriptors.layouts());
        let _exclusion = self.library.errata.exclusion(false);
        // SAFETY: the caller's promise; the descriptors and the algorithm were made for the problem.
        unsafe {
            cublas!(cublasLtMatmul(
                self.library.raw,
                descriptors.operation.0,
                pointers.alpha.cast(),
                first.cast(),
                layouts[0],
                second.cast(),
                layouts[1],
                pointers.beta.cast(),
                pointers.c.cast(),
                layouts[2],
                pointers.d.cast(),
                layouts[3],
                &self.algorithm.data.raw(),
                workspace.cast(),
                self.algorithm.workspace_size,
                stream,
            ))
        }
    }
}
