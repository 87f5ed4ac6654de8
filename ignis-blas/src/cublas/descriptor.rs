//! Owned cuBLASLt descriptors. They are plain host memory, so dropping one never waits.

use std::ffi::c_void;
use std::ptr;

use cublaslt_sys::{
    cublasComputeType_t as Compute, cublasLtEpilogue_t as RawEpilogue,
    cublasLtMatmulDescAttributes_t as OperationKey,
    cublasLtMatmulPreferenceAttributes_t as PreferenceKey,
    cublasLtMatrixLayoutAttribute_t as LayoutKey, *,
};

use super::errata::Errata;
use super::lowering::operands::{ColumnMajor, lower_product, swapped};
use super::preferences::{Preferences, Reductions};
use crate::base::element::Type;
use crate::base::epilogue::Epilogue;
use crate::base::error::{Result, cublas};
use crate::problem::product::{Problem, Scaling};

/// These attributes exist from CUDA 12.9 on, like the modes of [`scale_modes`].
const A_SCALE_MODE: OperationKey = OperationKey(31);
const B_SCALE_MODE: OperationKey = OperationKey(32);

macro_rules! descriptors {
    ($($name:ident($raw:ty), $key:ty, $set:ident, $destroy:ident;)*) => {$(
        pub(super) struct $name(pub(super) $raw);

        // SAFETY: a descriptor is plain memory with no tie to a thread.
        unsafe impl Send for $name {}

        impl $name {
            #[allow(dead_code, reason = "a transform keeps its defaults")]
            /// The library checks the value's size against the attribute's.
            pub(super) fn set<V: Copy>(&self, key: $key, value: V) -> Result<()> {
                // SAFETY: the descriptor is alive and used by one thread at a time, and the size is that of `value`.
                unsafe { cublas!($set(self.0, key, (&raw const value).cast(), size_of::<V>())) }
            }
        }

        impl Drop for $name {
            fn drop(&mut self) {
                // SAFETY: this is the descriptor's last use; queued work has copied what it needs.
                if unsafe { cublas!($destroy(self.0)) }.is_err() {
                    ignis_mem::count_drop_failure();
                }
            }
        }
    )*};
}

descriptors! {
    MatmulDescriptor(cublasLtMatmulDesc_t), OperationKey, cublasLtMatmulDescSetAttribute, cublasLtMatmulDescDestroy;
    LayoutDescriptor(cublasLtMatrixLayout_t), LayoutKey, cublasLtMatrixLayoutSetAttribute, cublasLtMatrixLayoutDestroy;
    PreferenceDescriptor(cublasLtMatmulPreference_t), PreferenceKey, cublasLtMatmulPreferenceSetAttribute, cublasLtMatmulPreferenceDestroy;
    TransformDescriptor(cublasLtMatrixTransformDesc_t), cublasLtMatrixTransformDescAttributes_t, cublasLtMatrixTransformDescSetAttribute, cublasLtMatrixTransformDescDestroy;
}

/// A problem in cuBLASLt's terms.
pub(super) struct Descriptors {
    pub(super) operation: MatmulDescriptor,
    /// Its first and second operands, and its output.
    layouts: [LayoutDescriptor; 3],
    /// `None` if the addend has the output's layout.
    addend: Option<LayoutDescriptor>,
}

impl Descriptors {
    pub(super) fn new(problem: &Problem, errata: Errata) -> Result<Self> {
        let Problem { a, b, c, d, .. } = problem;
        let lowered = lower_product(a.shape, b.shape, c.shape, d.shape)?;
        let tf32 = problem.precision.tf32;
        let compute = match a.kind {
            Type::F32 | Type::C32 if tf32 => Compute::CUBLAS_COMPUTE_32F_FAST_TF32,
            Type::F32 | Type::C32 if errata.overrides_tf32 => Compute::CUBLAS_COMPUTE_32F_PEDANTIC,
            Type::F64 | Type::C64 => Compute::CUBLAS_COMPUTE_64F,
            Type::I8 | Type::I32 => Compute::CUBLAS_COMPUTE_32I,
            _ => Compute::CUBLAS_COMPUTE_32F,
        };
        let mut raw = ptr::null_mut();
        // SAFETY: `raw` outlives the call.
        unsafe { cublas!(cublasLtMatmulDescCreate(&mut raw, compute, a.kind.scalar().raw())) }?;
        let operation = MatmulDescriptor(raw);
        operation.set(OperationKey::CUBLASLT_MATMUL_DESC_TRANSA, lowered.first.operation.raw())?;
        operation.set(OperationKey::CUBLASLT_MATMUL_DESC_TRANSB, lowered.second.operation.raw())?;
        operation.set(OperationKey::CUBLASLT_MATMUL_DESC_EPILOGUE, raw_epilogue(problem))?;
        if problem.saves {
            operation
                .set(OperationKey::CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, lowered.out.ld as u64)?;
        }
        if problem.device_scalars {
            let mode = cublasLtPointerMode_t::CUBLASLT_POINTER_MODE_DEVICE;
            operation.set(OperationKey::CUBLASLT_MATMUL_DESC_POINTER_MODE, mode)?;
        }
        if problem.precision.fp8_fast_accumulation {
            operation.set(OperationKey::CUBLASLT_MATMUL_DESC_FAST_ACCUM, 1i8)?;
        }
        if let Some([of_a, of_b]) = scale_modes(problem.scaling) {
            let (first, second) = swapped(of_a, of_b);
            operation.set(A_SCALE_MODE, first)?;
            operation.set(B_SCALE_MODE, second)?;
        }

        let (first, second) = swapped(a.kind, b.kind);
        let layout = |matrix, kind| LayoutDescriptor::new(matrix, kind, d.shape.batches);
        let layouts = [
            layout(lowered.first, first)?,
            layout(lowered.second, second)?,
            layout(lowered.out, d.kind)?,
        ];
        let addend =
            (lowered.addend != lowered.out).then(|| layout(lowered.addend, c.kind)).transpose()?;
        Ok(Self { operation, layouts, addend })
    }

    /// The layouts of the first and second operands, the addend and the output.
    #[inline]
    pub(super) fn layouts(&self) -> [cublasLtMatrixLayout_t; 4] {
        let [first, second, out] = &self.layouts;
        [first.0, second.0, self.addend.as_ref().unwrap_or(out).0, out.0]
    }

    /// Sets the pointers that cuBLASLt takes through the descriptor, where the problem has them.
    #[inline]
    pub(super) fn point_at(
        &self,
        problem: &Problem,
        [bias, saved]: [*const u8; 2],
        scales: [*const u8; 2],
    ) -> Result<()> {
        let set = |key, pointer: *const u8| self.operation.set(key, pointer.cast::<c_void>());
        if problem.epilogue.has_bias() {
            set(OperationKey::CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias)?;
        }
        if problem.saves {
            set(OperationKey::CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, saved)?;
        }
        if problem.a.kind.is_fp8() {
            let (first, second) = swapped(scales[0], scales[1]);
            set(OperationKey::CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, first)?;
            set(OperationKey::CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, second)?;
        }
        Ok(())
    }
}

impl LayoutDescriptor {
    pub(super) fn new(matrix: ColumnMajor, kind: Type, batches: usize) -> Result<Self> {
        let (rows, cols, ld) =
            (matrix.rows as u64, matrix.cols as u64, (matrix.ld as u64).cast_signed());
        let mut raw = ptr::null_mut();
        // SAFETY: `raw` outlives the call.
        unsafe { cublas!(cublasLtMatrixLayoutCreate(&mut raw, kind.raw(), rows, cols, ld)) }?;
        let layout = Self(raw);
        if batches > 1 {
            // `check_demands` has refused more.
            let count = i32::try_from(batches).unwrap_or(i32::MAX);
            layout.set(LayoutKey::CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, count)?;
            layout.set(
                LayoutKey::CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                matrix.batch_stride as u64,
            )?;
        }
        Ok(layout)
    }
}

impl PreferenceDescriptor {
    /// The alignments that the heuristic is told are capped at `most_aligned` bytes.
    pub(super) fn new(
        problem: &Problem,
        preferences: Preferences,
        most_aligned: u16,
    ) -> Result<Self> {
        let mut raw = ptr::null_mut();
        // SAFETY: `raw` outlives the call.
        unsafe { cublas!(cublasLtMatmulPreferenceCreate(&mut raw)) }?;
        let preference = Self(raw);

        let mut reductions = preferences.reductions.0;
        if problem.d.kind.is_half() && !problem.precision.half_reduction {
            reductions &= Reductions::COMPUTE_TYPE.0;
        }
        preference.set(PreferenceKey::CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, reductions)?;
        preference
            .set(PreferenceKey::CUBLASLT_MATMUL_PREF_IMPL_MASK, preferences.implementations.0)?;
        let limit = preferences.workspace_limit as u64;
        preference.set(PreferenceKey::CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, limit)?;

        let [a, b, c, d] = Errata::alignments(problem, most_aligned);
        let (first, second) = swapped(a, b);
        for (key, alignment) in [
            (PreferenceKey::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, first),
            (PreferenceKey::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, second),
            (PreferenceKey::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, c),
            (PreferenceKey::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, d),
        ] {
            preference.set(key, u32::from(alignment))?;
        }
        Ok(preference)
    }
}

impl TransformDescriptor {
    /// A transform that computes in f32.
    pub(super) fn new() -> Result<Self> {
        let mut raw = ptr::null_mut();
        // SAFETY: `raw` outlives the call.
        unsafe { cublas!(cublasLtMatrixTransformDescCreate(&mut raw, Type::F32.raw())) }?;
        Ok(Self(raw))
    }
}

/// `cublasLtMatmulMatrixScale_t` for a and b, unless it is the default.
fn scale_modes(scaling: Scaling) -> Option<[i32; 2]> {
    const OUTER_VEC_32F: i32 = 3;
    const VEC128_32F: i32 = 4;
    const BLK128X128_32F: i32 = 5;
    match scaling {
        Scaling::Whole => None,
        Scaling::Rows => Some([OUTER_VEC_32F; 2]),
        Scaling::Blocks => Some([VEC128_32F, BLK128X128_32F]),
    }
}

fn raw_epilogue(problem: &Problem) -> RawEpilogue {
    match problem.epilogue {
        Epilogue::Gelu if problem.saves => RawEpilogue::CUBLASLT_EPILOGUE_GELU_AUX,
        Epilogue::BiasGelu if problem.saves => RawEpilogue::CUBLASLT_EPILOGUE_GELU_AUX_BIAS,
        Epilogue::None => RawEpilogue::CUBLASLT_EPILOGUE_DEFAULT,
        Epilogue::Bias => RawEpilogue::CUBLASLT_EPILOGUE_BIAS,
        Epilogue::Relu => RawEpilogue::CUBLASLT_EPILOGUE_RELU,
        Epilogue::Gelu => RawEpilogue::CUBLASLT_EPILOGUE_GELU,
        Epilogue::BiasRelu => RawEpilogue::CUBLASLT_EPILOGUE_RELU_BIAS,
        Epilogue::BiasGelu => RawEpilogue::CUBLASLT_EPILOGUE_GELU_BIAS,
    }
}
