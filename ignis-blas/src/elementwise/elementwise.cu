// to = activation(factor · from + addend) · derivative(input), where any part may be absent.
//
// A block takes tiles of 128 rows by 64 columns, and a thread 8 adjacent columns of 4 rows. It
// loads all of those before it uses any. A source whose columns are contiguous is transposed
// through shared memory.
#include "numbers.cuh"

constexpr int THREADS = 256, ROWS = 128, COLS = 64, DEPTH = 4;

// `Activation` in epilogue.rs.
enum Activation { IDENTITY, RELU, GELU };

// `RawArray` in array.rs. The steps are in bytes.
struct Array {
    char* start;
    i64 batch_step, row_step, col_step;

    INLINE char* at(i64 batch, i64 row, i64 col) const { return start + batch * batch_step + row * row_step + col * col_step; }
};

// `Arguments` in pass.rs.
struct Arguments {
    // `saved` receives the activation's input. `sums` receives one row for each blockIdx.y.
    Array from, addend, saved, input, to, sums;
    // The last row may be shorter, which is how a vector is laid out in rows.
    i64 batches, rows, cols, last_cols;
    double factor;
    // Takes the place of `factor` unless it is null.
    const float* device_factor;
    // The bits of the largest absolute value in `from`.
    u32* largest;
    // Whether every array's groups of eight elements are contiguous and aligned.
    u64 is_vectorised;
    u64 settings;
};

// Four bits each, in the order of `Pass::settings`. If SETTINGS is not defined they are read at run
// time, so that one slow build runs any pass.
struct Settings {
    u64 bits;

#ifdef SETTINGS
    INLINE u32 field(int index) const { return u64(SETTINGS) >> 4 * index & 15; }
#else
    INLINE u32 field(int index) const { return bits >> 4 * index & 15; }
#endif
    INLINE Kind from() const { return Kind(field(0)); }
    INLINE Kind addend() const { return Kind(field(1)); }
    INLINE Kind saved() const { return Kind(field(2)); }
    INLINE Kind input() const { return Kind(field(3)); }
    INLINE Kind to() const { return Kind(field(4)); }
    INLINE Kind sums() const { return Kind(field(5)); }
    INLINE u32 activation() const { return field(6); }
    INLINE u32 derivative() const { return field(7); }
    INLINE bool scales() const { return field(8); }
    INLINE bool measures() const { return field(9); }
    INLINE bool turns() const { return field(10); }
    INLINE bool is_double() const { return field(11); }
};

INLINE int up_to_8(i64 count) { return count < 0 ? 0 : count > 8 ? 8 : count; }

// GELU's tanh form is x times this logistic function of a cubic.
constexpr double LINEAR = 1.5957691216057308, CUBIC = 0.044715 * LINEAR;
constexpr double LOG2_E = 1.4426950408889634;
INLINE float gate(float x) { return inverse_of_one_plus_power(x * (float(-LOG2_E * LINEAR) + float(-LOG2_E * CUBIC) * x * x)); }
INLINE double gate(double x) { return 1 / (1 + exp(-x * (LINEAR + CUBIC * x * x))); }

template <class Real>
INLINE Real gelu_slope(Real x) {
    const Real open = gate(x), opening = open - open * open;
    // Where the gate has stopped moving, the cube could overflow.
    return opening == 0 ? open : open + opening * (x * ((Real)LINEAR + (Real)(3 * CUBIC) * x * x));
}

template <class Real>
struct Thread {
    const Arguments& a;
    const Settings s;
    Real factor, sums[8];
    u32 largest;

    // The thread's rows in a tile. A warp's four rows lie 8 apart, which with `place` avoids bank
    // conflicts in shared memory.
    static INLINE int own_row(int pass) { return 32 * pass + threadIdx.x % 32 / 8 * 8 + threadIdx.x / 32; }
    static INLINE int own_col() { return threadIdx.x % 8 * 8; }
    static INLINE int place(int row, int col) {
        return col * ROWS + (row / 8 + row % 8 * 16 + col % 2 * 16 + col / 8 * 4) % ROWS;
    }

    // If WHOLE, `turn` and `apply` handle all of a thread's groups of eight at once. Otherwise they
    // handle one group a call, which needs few registers.
    template <bool WHOLE, int N = WHOLE ? DEPTH : 1>
    INLINE void turn(float* turned, i64 batch, i64 first_row, i64 first_col, int first_pass) const {
        const int row = threadIdx.x % 16 * 8, col = 16 * first_pass + threadIdx.x / 16;
        Eight from[N];
#pragma unroll
        for (int pass = 0; pass < N; pass++) {
            const i64 at = first_col + col + 16 * pass;
            const int count = at < a.cols ? up_to_8(a.rows - first_row - row) : 0;
            from[pass] = Eight::load<WHOLE>(s.from(), a.from.at(batch, first_row + row, at), a.from.row_step, count);
        }
#pragma unroll
        for (int i = 0; i < 8 * N; i++) {
            turned[place(row + i % 8, col + i / 8 * 16)] = widen<float>(s.from(), from[i / 8].get(s.from(), i % 8));
        }
    }

    template <bool WHOLE, int N = WHOLE ? DEPTH : 1>
    INLINE void apply(const float* turned, i64 batch, i64 first_row, i64 col, int first_pass, bool is_tile_whole = false) {
        Eight from[N], addend[N], input[N];
        int counts[N];
#pragma unroll
        for (int pass = 0; pass < N; pass++) {
            const i64 row = first_row + own_row(first_pass + pass);
            counts[pass] = WHOLE ? 8 : up_to_8((row < a.rows - 1 ? a.cols : row < a.rows ? a.last_cols : 0) - col);
            if (counts[pass] == 0) return;
            const auto load = [&](Kind kind, const Array& array) {
                return Eight::load<WHOLE>(kind, array.at(batch, row, col), array.col_step, counts[pass]);
            };
            if (!s.turns()) from[pass] = load(s.from(), a.from);
            if (s.addend()) addend[pass] = load(s.addend(), a.addend);
            if (s.input()) input[pass] = load(s.input(), a.input);
        }
#pragma unroll
        for (int pass = 0; pass < N; pass++) {
            const int own = own_row(first_pass + pass);
            Eight saved = {}, to = {};
#pragma unroll
            for (int i = 0; i < 8; i++) {
                Real x = s.turns() ? turned[place(own, own_col() + i)] : widen<Real>(s.from(), from[pass].get(s.from(), i));
                // Compared as integers, NaN is above every number.
                if (s.measures()) largest = max(largest, __float_as_uint(x) & 0x7fffffff);
                if (s.scales()) x *= factor;
                if (s.addend()) x += widen<Real>(s.addend(), addend[pass].get(s.addend(), i));
                if (s.saved()) {
                    // The backward pass reads the rounded value, so the activation uses it too.
                    saved.set(s.saved(), i, round_to(s.saved(), x));
                    x = widen<Real>(s.saved(), saved.get(s.saved(), i));
                }
                if (s.activation() == RELU) x = x < 0 ? 0 : x;
                if (s.activation() == GELU) x *= gate(x);
                if (s.input()) {
                    const Real z = widen<Real>(s.input(), input[pass].get(s.input(), i));
                    x = s.derivative() == GELU ? x * gelu_slope(z) : z <= 0 ? 0 : x;
                }
                if (s.to()) to.set(s.to(), i, round_to(s.to(), x));
                if (s.sums() && i < counts[pass]) sums[i] += s.to() ? widen<Real>(s.to(), to.get(s.to(), i)) : x;
            }
            const i64 row = first_row + own;
            if (s.saved()) saved.store<WHOLE>(s.saved(), a.saved.at(batch, row, col), a.saved.col_step, counts[pass]);
            if (s.to() == SINGLE && is_tile_whole) {
                to.store_in_pairs(a.to.at(batch, row, col));
            } else if (s.to()) {
                to.store<WHOLE>(s.to(), a.to.at(batch, row, col), a.to.col_step, counts[pass]);
            }
        }
    }

    // Adds up the threads' sums in a fixed order.
    INLINE void write_sums(i64 first_col) const {
        __shared__ Real all[THREADS * 8];
#pragma unroll
        for (int i = 0; i < 8; i++) all[threadIdx.x * 8 + i] = sums[i];
        __syncthreads();
        if (threadIdx.x >= COLS || first_col + threadIdx.x >= a.cols) return;
        Real sum = 0;
        for (int at = threadIdx.x; at < THREADS * 8; at += COLS) sum += all[at];
        *(Real*)a.sums.at(0, blockIdx.y, first_col + threadIdx.x) = sum;
    }

    INLINE void write_largest() {
        for (int distance = 16; distance > 0; distance /= 2) {
            largest = max(largest, __float_as_uint(__shfl_xor_sync(~0u, __uint_as_float(largest), distance)));
        }
        if (threadIdx.x % 32 == 0) atomicMax(a.largest, largest);
    }

    INLINE void run() {
        __shared__ float turned[ROWS * COLS];
        factor = a.device_factor ? *a.device_factor : a.factor;
        const i64 first_col = (i64)blockIdx.x * COLS, tiles = (a.rows + ROWS - 1) / ROWS;
        // Backwards, since L2 still holds the last rows of a product.
        for (i64 tile = a.batches * tiles - 1 - blockIdx.y; tile >= 0; tile -= gridDim.y) {
            const i64 batch = a.batches > 1 ? tile / tiles : 0, first_row = (tile - batch * tiles) * ROWS;
            const i64 whole_rows = a.last_cols < a.cols ? a.rows - 1 : a.rows, col = first_col + own_col();
            if (s.turns()) {
                __syncthreads();
                const bool is_whole = a.is_vectorised && first_row + ROWS <= a.rows && first_col + COLS <= a.cols;
                if (is_whole) turn<true>(turned, batch, first_row, first_col, 0);
#pragma unroll 1
                for (int pass = 0; pass < DEPTH && !is_whole; pass++) turn<false>(turned, batch, first_row, first_col, pass);
                __syncthreads();
            }
            const bool is_whole = a.is_vectorised && first_row + own_row(DEPTH - 1) < whole_rows && col + 8 <= a.cols;
            if (is_whole) apply<true>(turned, batch, first_row, col, 0, first_row + ROWS <= whole_rows && first_col + COLS <= a.cols);
#pragma unroll 1
            for (int pass = 0; pass < DEPTH && !is_whole; pass++) apply<false>(turned, batch, first_row, col, pass);
        }
        if (s.measures()) write_largest();
        if (s.sums()) write_sums(first_col);
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) elementwise(const Arguments arguments) {
    const Settings settings = {arguments.settings};
    await_inputs();
    if (settings.is_double()) {
        Thread<double>{arguments, settings}.run();
    } else {
        Thread<float>{arguments, settings}.run();
    }
}
