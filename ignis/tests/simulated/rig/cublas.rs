//! cuBLASLt's heuristic and product, and a few of cuBLAS's routines. The descriptors are the real ones.

use std::{ptr, slice};

use ignis::blas::Status;
use ignis::mem::sys::cudaStream_t;
use ignis::mem::{Device, Error, Result};
use ignis::sys::cublaslt::{
    cublasLtMatmulAlgo_t, cublasLtMatmulHeuristicResult_t as Found,
    cublasLtMatmulPreference_t as Preference, cublasLtMatmulPreferenceAttributes_t,
    cublasLtMatmulPreferenceGetAttribute, cublasLtMatrixLayout_t as Layout,
    cublasLtMatrixLayoutAttribute_t as Key, cublasLtMatrixLayoutGetAttribute, cudaDataType,
};

use super::{read, require_current, script, write};

/// How many the heuristic offers. Each wants a MiB of workspace more than the one before.
const ALGORITHMS: usize = 5;

struct Handle {
    device: Device,
    stream: cudaStream_t,
    workspace: (usize, usize),
}

impl Handle {
    fn create(out: &mut *mut Self) -> Result<()> {
        let handle =
            Self { device: Device::current()?, stream: ptr::null_mut(), workspace: (0, 0) };
        *out = Box::into_raw(Box::new(handle));
        Ok(())
    }

    fn check(&self) -> Result<()> {
        require_current(self.device, "a handle")
    }

    /// Reads a vector of `f64`, and uses the workspace.
    fn routine(&self, n: usize, x: usize, step: usize) -> Result<()> {
        self.check()?;
        write(self.workspace.0, self.workspace.1, self.stream)?;
        read(x, 8 * ((n - 1) * step + 1), self.stream)
    }
}

/// The bytes from a matrix's first element to its last, over the whole batch.
fn span(layout: Layout) -> usize {
    let get = |key, size| {
        let (mut value, mut written) = (0usize, 0);
        // SAFETY: the layout is alive, and `value` has room for any attribute.
        let status = unsafe {
            cublasLtMatrixLayoutGetAttribute(
                layout,
                key,
                (&raw mut value).cast(),
                size,
                &mut written,
            )
        };
        assert_eq!(status, Status::CUBLAS_STATUS_SUCCESS);
        value
    };
    let last_matrix = (get(Key::CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 4) - 1)
        * get(Key::CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 8);
    let last_column =
        (get(Key::CUBLASLT_MATRIX_LAYOUT_COLS, 8) - 1) * get(Key::CUBLASLT_MATRIX_LAYOUT_LD, 8);
    let is_f32 = get(Key::CUBLASLT_MATRIX_LAYOUT_TYPE, 4) == cudaDataType::CUDA_R_32F.0 as usize;
    let element = if is_f32 { 4 } else { 2 };
    element * (last_matrix + last_column + get(Key::CUBLASLT_MATRIX_LAYOUT_ROWS, 8))
}

fn workspace_limit(preference: Preference) -> usize {
    let key = cublasLtMatmulPreferenceAttributes_t::CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES;
    let (mut limit, mut written) = (0usize, 0);
    // SAFETY: the preference is alive, and `limit` has the attribute's size.
    let status = unsafe {
        cublasLtMatmulPreferenceGetAttribute(
            preference,
            key,
            (&raw mut limit).cast(),
            8,
            &mut written,
        )
    };
    assert_eq!(status, Status::CUBLAS_STATUS_SUCCESS);
    limit
}

fn status(result: Result<()>) -> Status {
    match result {
        Ok(()) => Status::CUBLAS_STATUS_SUCCESS,
        Err(Error::InvalidArgument(_)) => Status::CUBLAS_STATUS_NOT_SUPPORTED,
        Err(_) => Status::CUBLAS_STATUS_EXECUTION_FAILED,
    }
}

stand_ins! { Status, status;
    fn cublasLtCreate(out: &mut *mut Handle) {
        Handle::create(out)
    }

    fn cublasLtMatmulAlgoGetHeuristic(
        handle: &Handle, _: usize, _: Layout, _: Layout, _: Layout, _: Layout,
        preference: Preference, wanted: u32, found: *mut Found, count: &mut u32,
    ) {
        handle.check()?;
        let limit = workspace_limit(preference);
        let offered = if limit < script().least_workspace { 0 } else { ALGORITHMS };
        // SAFETY: the caller has room for that many.
        let found = unsafe { slice::from_raw_parts_mut(found, wanted as usize) };
        *count = 0;
        for (index, found) in found.iter_mut().take(offered).enumerate() {
            *found = Found { workspaceSize: limit.min((index + 1) << 20), ..Found::default() };
            found.algo.data[0] = index as u64;
            *count += 1;
        }
        Ok(())
    }

    fn cublasLtMatmul(
        handle: &Handle, _: usize, _: usize, a: usize, a_layout: Layout, b: usize, b_layout: Layout,
        _: usize, c: usize, c_layout: Layout, d: usize, d_layout: Layout,
        algorithm: &cublasLtMatmulAlgo_t, workspace: usize, bytes: usize, stream: cudaStream_t,
    ) {
        handle.check()?;
        if script().refused.contains(&algorithm.data[0]) {
            return Err(Error::InvalidArgument("refused".into()));
        }
        script().ran.push(algorithm.data[0]);
        for (start, layout) in [(a, a_layout), (b, b_layout), (c, c_layout)] {
            read(start, span(layout), stream)?;
        }
        write(workspace, bytes, stream)?;
        write(d, span(d_layout), stream)
    }

    fn cublasCreate_v2(out: &mut *mut Handle) {
        Handle::create(out)
    }

    fn cublasSetStream_v2(handle: &mut Handle, stream: cudaStream_t) {
        (handle.stream, handle.workspace) = (stream, (0, 0));
        handle.check()
    }

    fn cublasSetWorkspace_v2(handle: &mut Handle, start: usize, bytes: usize) {
        handle.workspace = (start, bytes);
        handle.check()
    }

    fn cublasSetMathMode(handle: &Handle, _: u32) {
        handle.check()
    }

    fn cublasSetAtomicsMode(handle: &Handle, _: u32) {
        handle.check()
    }

    fn cublasSetPointerMode_v2(handle: &Handle, _: u32) {
        handle.check()
    }

    fn cublasDscal_v2_64(handle: &Handle, n: usize, _: usize, x: usize, step: usize) {
        handle.routine(n, x, step)
    }

    fn cublasDnrm2_v2_64(handle: &Handle, n: usize, x: usize, step: usize, _: usize) {
        handle.routine(n, x, step)
    }

    fn cublasIdamax_v2_64(handle: &Handle, n: usize, x: usize, step: usize, _: usize) {
        handle.routine(n, x, step)
    }
}
