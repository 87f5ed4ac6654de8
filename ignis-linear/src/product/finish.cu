// Adds a product's split-K partial sums in a fixed order, and applies the epilogue. Each thread has
// four columns.
#include "epilogue.cuh"

struct Finishing {
    Epilogue epilogue;
    // For each product, `parts` matrices of m × n.
    const float* sums[2];
    u32 parts[2], m, n;
};

template <class X>
__global__ void __launch_bounds__(256) finish(Finishing p) {
    release_dependents(p.epilogue.is_f32);
    await_inputs();
    const u32 column = 4 * (blockIdx.x * 256 + threadIdx.x), count = p.n - column;
    if (column >= p.n) return;
    for (u32 row = blockIdx.y; row < p.m; row += gridDim.y) {
        Array<float, 4> totals[2] = {};
#pragma unroll
        for (int product = 0; product < 2; product++) {
            const float* const first = p.sums[product] + (u64)row * p.n + column;
            const u64 stride = (u64)p.m * p.n;
            // With no branch between them, the loads overlap.
            if (p.n % 4 == 0 && (u64)first % 16 == 0) {
#pragma unroll 4
                for (u32 part = 0; part < p.parts[product]; part++) totals[product] += *(const Array<float, 4>*)(first + part * stride);
            } else {
                for (u32 part = 0; part < p.parts[product]; part++) totals[product] += Array<float, 4>::load(first + part * stride, count);
            }
        }
        p.epilogue.store<X>(Rows<4, 1>{{row}, {totals[0]}, {totals[1]}}, column, column, count);
    }
}
