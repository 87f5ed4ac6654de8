// Scales each token's slots by their gates, and adds them in their order. A thread has four columns.
#include "epilogue.cuh"
#include "routing.cuh"

struct Combining {
    Epilogue epilogue;
    // A row for each slot, which is aligned and padded to four columns.
    const float* results;
    const float* gates;
    const u32* experts;
    u32 tokens, chosen, n, stride;
};

// The slots whose loads are in flight together.
constexpr int AT_ONCE = 8;

template <class X>
__global__ void __launch_bounds__(256) combine(Combining p) {
    release_dependents(p.epilogue.is_f32);
    await_inputs();
    const u32 column = 4 * (blockIdx.x * 256 + threadIdx.x), count = p.n - column;
    if (column >= p.n) return;
    for (u32 token = blockIdx.y; token < p.tokens; token += gridDim.y) {
        Array<float, 4> total = {};
        for (u32 first = 0; first < p.chosen; first += AT_ONCE) {
            Array<float, 4> results[AT_ONCE] = {};
            float gates[AT_ONCE] = {};
            u32 experts[AT_ONCE];
            each<AT_ONCE>([&](int index) {
                const u32 slot = token * p.chosen + first + index;
                experts[index] = NO_EXPERT;
                if (first + index >= p.chosen) return;
                results[index] = *(const Array<float, 4>*)(p.results + (u64)slot * p.stride + column);
                gates[index] = p.gates[slot], experts[index] = p.experts[slot];
            });
            pin(experts), pin(gates);
            each<AT_ONCE * 4>([&](int at) {
                float& sum = total.at[at % 4];
                sum = experts[at / 4] != NO_EXPERT ? fmaf(gates[at / 4], results[at / 4].at[at % 4], sum) : sum;
            });
        }
        p.epilogue.store<X>(Rows<4, 1>{{token}, {total}}, column, 0, count);
    }
}
