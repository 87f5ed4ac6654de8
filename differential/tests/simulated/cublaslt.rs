//! cuBLASLt's heuristic, product and transform, with some of its faults. The descriptors are the real
//! library's.

use std::cell::{Cell, RefCell};

use ignis::blas::Status;
use ignis::sys::cublaslt::{
    cublasLtEpilogue_t as Epilogue, cublasLtMatmulDescAttributes_t as OperationKey,
    cublasLtMatmulPreferenceAttributes_t as PreferenceKey,
    cublasLtMatrixLayoutAttribute_t as LayoutKey, *,
};
use ignis_differential::{Type, Value};

use crate::memory::{Grid, MAX_REACH, claim, gelu, product, relu, require, scaled};

thread_local! {
    /// Plants a fault.
    pub static IGNORES_BIAS: Cell<bool> = const { Cell::new(false) };
    /// What the heuristic offers for every problem, unless it is empty.
    pub static OFFERS: RefCell<Vec<Words>> = const { RefCell::new(Vec::new()) };
    /// An algorithm that is offered but does not start.
    pub static REFUSED: Cell<Option<Words>> = const { Cell::new(None) };
    /// How many products have saved GELU's input.
    pub static SAVES: Cell<usize> = const { Cell::new(0) };
    /// The rows and columns of each product's output.
    pub static OUTPUTS: RefCell<Vec<[usize; 2]>> = const { RefCell::new(Vec::new()) };
}

/// The first words of an algorithm: its family, and then the parts of k in the upper half.
pub type Words = [u64; 4];
pub const PLAIN: Words = [11, 1 << 32, 0, 0];
pub const CUTLASS: Words = [24, 1 << 32, 0, 0];
pub const SPLIT_CUTLASS: Words = [24, 4 << 32, 0, 0];
/// The Hopper family, in clusters of 4 by 2 blocks.
pub const LARGE_CLUSTERS: Words = [0x245_0000_0042, 0x1_0000_0023, 0, 0x7_0000_0000_0005];

/// Reads an attribute of `bytes` bytes.
macro_rules! attribute {
    ($get:ident($descriptor:expr, $key:expr), $bytes:expr) => {{
        let (mut value, mut written) = (0usize, 0);
        let (descriptor, key, to) = ($descriptor, $key, (&raw mut value).cast());
        // SAFETY: the descriptor is alive, and `value` has room for any attribute.
        let status = unsafe { $get(descriptor, key, to, $bytes, &mut written) };
        require(status == Status::CUBLAS_STATUS_SUCCESS, "an attribute cannot be read");
        value
    }};
}

fn kind_of(code: usize) -> Type {
    let codes = [
        (cudaDataType::CUDA_R_16F, Type::F16),
        (cudaDataType::CUDA_R_16BF, Type::Bf16),
        (cudaDataType::CUDA_R_64F, Type::F64),
        (cudaDataType::CUDA_C_32F, Type::C32),
        (cudaDataType::CUDA_C_64F, Type::C64),
        (cudaDataType::CUDA_R_8F_E4M3, Type::E4m3),
        (cudaDataType::CUDA_R_8F_E5M2, Type::E5m2),
        (cudaDataType::CUDA_R_8I, Type::I8),
        (cudaDataType::CUDA_R_32I, Type::I32),
    ];
    codes.into_iter().find(|(known, _)| known.0 as usize == code).map_or(Type::F32, |found| found.1)
}

#[derive(Clone, Copy)]
struct Batch {
    first: Grid,
    rows: usize,
    cols: usize,
    count: usize,
    /// In bytes.
    step: usize,
}

impl Batch {
    fn claim(stream: usize, start: usize, layout: cublasLtMatrixLayout_t) -> Self {
        let get = |key, bytes| attribute!(cublasLtMatrixLayoutGetAttribute(layout, key), bytes);
        let kind = kind_of(get(LayoutKey::CUBLASLT_MATRIX_LAYOUT_TYPE, 4));
        let this = Self {
            first: Grid::column_major(kind, start, get(LayoutKey::CUBLASLT_MATRIX_LAYOUT_LD, 8)),
            rows: get(LayoutKey::CUBLASLT_MATRIX_LAYOUT_ROWS, 8),
            cols: get(LayoutKey::CUBLASLT_MATRIX_LAYOUT_COLS, 8),
            count: get(LayoutKey::CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 4),
            step: get(LayoutKey::CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 8) * kind.size(),
        };
        let span = (this.count - 1) * this.step + this.first.span(this.rows, this.cols);
        require(this.first.steps[1] >= this.rows, "a leading dimension is too small");
        this.first.narrow(this.rows, this.cols);
        require(
            span.max(this.count * this.step) <= MAX_REACH,
            "cuBLASLt was given an operand of 2 GiB",
        );
        claim(stream, start, span);
        this
    }

    fn matrix(self, index: usize) -> Grid {
        Grid { start: self.first.start + index * self.step, ..self.first }
    }
}

/// An element of `op(matrix)`.
pub fn operated(matrix: Grid, operation: usize) -> impl Fn(usize, usize) -> Value + Copy {
    move |i, j| match operation {
        0 => matrix.get(i, j),
        1 => matrix.get(j, i),
        _ => matrix.get(j, i).conj(),
    }
}

/// The factor of each element of an operand of `lines` by `k`, in cuBLASLt's layout for `mode`.
fn scales_of(
    stream: usize,
    start: usize,
    mode: usize,
    [lines, k]: [usize; 2],
) -> impl Fn(usize, usize) -> Value {
    let blocks = k.div_ceil(128);
    let place = move |line: usize, p: usize| match mode {
        3 => line,
        4 => p / 128 * lines + line,
        5 => line / 128 * blocks.next_multiple_of(4) + p / 128,
        _ => 0,
    };
    require(start.is_multiple_of(16), "the scales are not aligned");
    let all = (start != 0).then(|| {
        Grid::column_major(Type::F32, start, 0).claimed(
            stream,
            place(lines - 1, k.max(1) - 1) + 1,
            1,
        )
    });
    move |line, p| all.map_or(Value::ONE, |all| all.get(place(line, p), 0))
}

/// The address and the leading dimension at which the epilogue saves GELU's input, if it does.
fn saved_by(operation: cublasLtMatmulDesc_t) -> Option<[usize; 2]> {
    let get = |key, bytes| attribute!(cublasLtMatmulDescGetAttribute(operation, key), bytes);
    let saving = Epilogue::CUBLASLT_EPILOGUE_GELU_AUX.0 as usize;
    let keys = [
        OperationKey::CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER,
        OperationKey::CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD,
    ];
    (get(OperationKey::CUBLASLT_MATMUL_DESC_EPILOGUE, 4) & saving == saving)
        .then(|| keys.map(|key| get(key, 8)))
}

stand_ins! {
    fn cublasLtCreate(handle: &mut usize) {
        *handle = 1;
    }

    // The first offer depends on the shape, and the second has no fault of its own.
    fn cublasLtMatmulAlgoGetHeuristic(
        _: usize, operation: cublasLtMatmulDesc_t, a: cublasLtMatrixLayout_t, _: usize, _: usize, _: usize,
        preference: cublasLtMatmulPreference_t, wanted: u32,
        found: *mut cublasLtMatmulHeuristicResult_t, count: &mut u32,
    ) {
        let key = PreferenceKey::CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES;
        let limit = attribute!(cublasLtMatmulPreferenceGetAttribute(preference, key), 8);
        let key = LayoutKey::CUBLASLT_MATRIX_LAYOUT_ROWS;
        let first = [PLAIN, CUTLASS, SPLIT_CUTLASS][attribute!(cublasLtMatrixLayoutGetAttribute(a, key), 8) % 3];
        let first = if first != CUTLASS && saved_by(operation).is_some() { LARGE_CLUSTERS } else { first };
        let offers = Some(OFFERS.with_borrow(Vec::clone)).filter(|it| !it.is_empty()).unwrap_or(vec![first, PLAIN]);
        *count = wanted.min(u32::try_from(offers.len()).unwrap());
        for (index, data) in offers.into_iter().take(*count as usize).enumerate() {
            let mut offer = cublasLtMatmulHeuristicResult_t { workspaceSize: limit.min(5000), ..Default::default() };
            offer.algo.data[..4].copy_from_slice(&data);
            // SAFETY: the caller has room for that many.
            unsafe { found.add(index).write(offer) };
        }
    }

    // Every configuration has a kernel.
    fn cublasLtMatmulAlgoCheck(
        _: usize, _: usize, _: usize, _: usize, _: usize, _: usize, _: usize,
        found: &mut cublasLtMatmulHeuristicResult_t,
    ) {
        *found = cublasLtMatmulHeuristicResult_t::default();
    }

    fn cublasLtMatmulAlgoCapGetAttribute(_: usize, _: u32, flags: &mut u64, _: usize, _: usize) {
        *flags = 0;
    }

    fn cublasLtMatrixTransform(
        _: usize, _: usize, _: usize, from: usize, from_layout: cublasLtMatrixLayout_t,
        _: usize, _: usize, _: usize, to: usize, to_layout: cublasLtMatrixLayout_t, stream: usize,
    ) {
        let (from, to) = (Batch::claim(stream, from, from_layout), Batch::claim(stream, to, to_layout));
        for batch in 0..to.count {
            to.matrix(batch).assign(to.rows, to.cols, operated(from.matrix(batch), 0));
        }
    }

    fn cublasLtMatmul(
        _: usize, operation: cublasLtMatmulDesc_t, alpha: usize,
        a: usize, a_layout: cublasLtMatrixLayout_t, b: usize, b_layout: cublasLtMatrixLayout_t,
        beta: usize,
        c: usize, c_layout: cublasLtMatrixLayout_t, d: usize, d_layout: cublasLtMatrixLayout_t,
        algorithm: &Words, workspace: usize, bytes: usize, stream: usize,
    ) {
        if REFUSED.get() == Some(*algorithm) {
            return Status::CUBLAS_STATUS_NOT_SUPPORTED.0;
        }
        let get = |key, bytes| attribute!(cublasLtMatmulDescGetAttribute(operation, key), bytes);
        let [a, b, c, d] = [(a, a_layout), (b, b_layout), (c, c_layout), (d, d_layout)]
            .map(|(start, layout)| Batch::claim(stream, start, layout));
        OUTPUTS.with_borrow_mut(|outputs| outputs.push([d.cols, d.rows]));
        // Whatever else lies in the workspace is lost.
        let scratch = Grid::column_major(Type::I8, workspace, 0).claimed(stream, bytes, 1);
        scratch.assign(bytes, 1, |_, _| -Value::ONE);

        let [alpha, beta] = [alpha, beta].map(|at| Grid::scalar(a.first.kind.scalar(), at));
        let scales = [
            OperationKey::CUBLASLT_MATMUL_DESC_A_SCALE_POINTER,
            OperationKey::CUBLASLT_MATMUL_DESC_B_SCALE_POINTER,
        ];
        let scales = scales.map(|key| get(key, 8));
        // The modes of both operands' scales, which CUDA 12.4 does not have.
        let modes = [31, 32].map(|key| if ignis::blas::cublas_version() < 120_900 { 0 } else { get(OperationKey(key), 4) });
        if modes.contains(&4) && get(OperationKey::CUBLASLT_MATMUL_DESC_FAST_ACCUM, 1) != 0 {
            return Status::CUBLAS_STATUS_NOT_SUPPORTED.0;
        }
        let has = |part: Epilogue| {
            get(OperationKey::CUBLASLT_MATMUL_DESC_EPILOGUE, 4) & part.0 as usize != 0
        };
        let bias = (has(Epilogue::CUBLASLT_EPILOGUE_BIAS) && !IGNORES_BIAS.get()).then(|| {
            let start = get(OperationKey::CUBLASLT_MATMUL_DESC_BIAS_POINTER, 8);
            Grid::column_major(d.first.kind, start, 0).claimed(stream, d.rows, 1)
        });
        let activations = [(Epilogue::CUBLASLT_EPILOGUE_RELU, relu as fn(_) -> _), (Epilogue::CUBLASLT_EPILOGUE_GELU, gelu)];
        let activation = activations.into_iter().find(|&(part, _)| has(part));
        let of_a = get(OperationKey::CUBLASLT_MATMUL_DESC_TRANSA, 4);
        let of_b = get(OperationKey::CUBLASLT_MATMUL_DESC_TRANSB, 4);
        let size = [d.rows, d.cols, if of_a == 0 { a.cols } else { a.rows }];
        if alpha == Value::ZERO && beta == Value::ONE && d.rows.min(d.cols) == 1 {
            return 0;
        }
        let is_unfused = *algorithm == SPLIT_CUTLASS;
        for batch in 0..d.count {
            let (first, second) = (operated(a.matrix(batch), of_a), operated(b.matrix(batch), of_b));
            let [of_first, of_second] = [0, 1].map(|side| scales_of(stream, scales[side], modes[side], [size[side], size[2]]));
            let sum = product(size, |i, p| first(i, p) * of_first(i, p), |p, j| second(p, j) * of_second(j, p));
            if let Some([start, ld]) = saved_by(operation) {
                require(start % 16 == 0 && ld % 8 == 0 && d.count == 1 && beta == Value::ZERO, "cuBLASLt cannot save that");
                let saved = Grid::column_major(d.first.kind, start, ld).claimed(stream, d.rows, d.cols);
                saved.assign(d.rows, d.cols, |i, j| alpha * sum(i, j) + bias.map_or(Value::ZERO, |bias| bias.get(i, 0)));
                SAVES.set(SAVES.get() + 1);
            }
            d.matrix(batch).assign(d.rows, d.cols, |i, j| {
                let x = alpha * sum(i, j) + scaled(beta, || c.matrix(batch).get(i, j));
                let x = if is_unfused { d.first.kind.round(x) } else { x };
                match (x + bias.map_or(Value::ZERO, |bias| bias.get(i, 0)), activation) {
                    (x, Some((Epilogue::CUBLASLT_EPILOGUE_RELU, _))) if *algorithm == CUTLASS && d.first.kind != Type::F64 => x.re.max(0.0).into(),
                    (x, activation) => activation.map_or(x, |(_, apply)| apply(x)),
                }
            });
        }
    }
}
