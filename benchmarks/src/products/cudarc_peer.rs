//! cudarc's safe `gemm`, on the same memory.

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use cudarc::cublas::sys::cublasOperation_t as Operation;
use cudarc::cublas::{CudaBlas, Gemm, GemmConfig};
use cudarc::driver::{CudaContext, CudaSlice, CudaStream, sys};
use ignis::prelude::{AsDeviceSlice, Device, DeviceSlice, Matrix, bf16};

use super::contest::Contest;

pub struct Cudarc {
    stream: Arc<CudaStream>,
    blas: CudaBlas,
}

impl Cudarc {
    pub fn new(device: Device) -> Result<Self> {
        let context = CudaContext::new(device.ordinal())?;
        // SAFETY: every use below waits for both streams. Its events cannot be captured.
        unsafe { context.disable_event_tracking() };
        let stream = context.new_stream()?;
        Ok(Self { blas: CudaBlas::new(stream.clone())?, stream })
    }

    fn borrow(&self, view: DeviceSlice<'_, bf16>) -> ManuallyDrop<CudaSlice<bf16>> {
        // SAFETY: the view has that many elements, and the slice is never dropped, so it frees nothing.
        ManuallyDrop::new(unsafe {
            self.stream.upgrade_device_ptr(view.as_raw().addr() as u64, view.len())
        })
    }

    /// Adds itself to a contest of `x·wᵀ`.
    pub fn enter(&self, contest: &mut Contest<'_, bf16>) -> Result<()> {
        let (pool, layout) = (contest.pool, contest.layout);
        let [m, n, k] = layout.size.map(|extent| i32::try_from(extent).unwrap_or(i32::MAX));
        let (transa, transb) = (Operation::CUBLAS_OP_T, Operation::CUBLAS_OP_N);
        let config = GemmConfig {
            transa,
            transb,
            m: n,
            n: m,
            k,
            alpha: bf16::ONE,
            lda: k,
            ldb: k,
            beta: bf16::ZERO,
            ldc: n,
        };
        let inputs = self.borrow(pool.buffer.as_device_slice());
        let call = |index, output: &mut Matrix<bf16>| -> Result<()> {
            let [x, w] = pool.offsets(layout, index).map(|offset| inputs.slice(offset..));
            // SAFETY: the pool holds both operands, and the output is m × n.
            Ok(unsafe {
                self.blas.gemm(config, &w, &x, &mut *self.borrow(output.as_device_slice()))
            }?)
        };
        let error = contest.check(|output| {
            output.buffer().stream().synchronize()?;
            call(0, output)?;
            Ok(self.stream.synchronize()?)
        })?;

        self.stream.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)?;
        (0..layout.calls::<bf16>()).try_for_each(|index| call(index, &mut contest.output))?;
        let flags = sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
        let (graph, stream) = (
            self.stream.end_capture(flags)?.context("cudarc captured nothing")?,
            self.stream.clone(),
        );
        let replay = move || {
            let mark = || stream.record_event(Some(sys::CUevent_flags::CU_EVENT_DEFAULT));
            graph.launch()?;
            let start = mark()?;
            graph.launch()?;
            Ok(Duration::from_secs_f32(start.elapsed_ms(&mark()?)? / 1e3))
        };
        contest.add(Box::new(replay), error);
        Ok(())
    }
}
