// The product with experts. Each batch's tiles are split into as many tasks as fill whole waves of
// the grid's blocks.
#include "block.cuh"

struct RoutedProduct {
    Product product;
    // From sort.cu.
    const Totals* totals;
    const Batch* batches;
    // A few slots are not worth sorting. If `ids` is not null, sort.cu did not run: each slot is a
    // batch of its own, and these fields are as in its `Sorting`.
    const int* ids;
    u32* experts;
    u64* faults;
    u32 first_slot, count;

    INLINE Batch batch(u32 index) const { return ids ? Batch{(u32)ids[first_slot + index], index, 1} : batches[index]; }
};

// This many batches are in progress at once, so that those of one expert share its weights in L2.
constexpr u32 BAND = 8;

template <class X, class L, class T>
__global__ void __launch_bounds__(T::THREADS, T::RESIDENT) routed(RoutedProduct arguments) {
    const Product& p = arguments.product;
    release_dependents(p.epilogue.is_f32);
    Ring<L, T>::start();
    const u32 tiles = p.tiles(), pass = T::PASS >> p.paired(), passes = (tiles + pass - 1) / pass;
    if (!arguments.ids) await_inputs();
    const Totals totals = arguments.ids ? Totals{p.m, 0} : *arguments.totals;
    const u64 rounds = ((u64)totals.batches * passes + gridDim.x - 1) / gridDim.x;
    const u32 runs = max(min((u64)tiles, rounds * gridDim.x / max(totals.batches, 1u)), 1ull);
    const Shares shares = {tiles / runs, tiles % runs};
    // A down product has the ids of the up product before it, so they can already be guessed.
    if (const u32 batches = min(totals.batches, BAND);
        arguments.ids && p.slots_in_row == 1 && threadIdx.x < 32 && blockIdx.x < batches * runs) {
        const u64 expert = peek(arguments.ids + arguments.first_slot + blockIdx.x % batches);
        const Range run = shares.at(blockIdx.x / batches);
        if (expert < arguments.count) prefetch_tiles(p, (expert * tiles + run.first) * p.tile_stride, run.end - run.first, p.tile_stride);
    }
    await_inputs();
    Block<X, L, T, true>::run(p, [&](auto run_task) {
#pragma unroll 1
        for (u32 band = 0, index = blockIdx.x; band < totals.batches; band += BAND) {
            const u32 batches = min(totals.batches - band, BAND);
#pragma unroll 1
            for (; index < batches * runs; index += gridDim.x) {
                const Batch batch = arguments.batch(band + index % batches);
                const Range run = shares.at(index / batches);
                if (batch.expert < arguments.count) run_task({run.first, run.end - run.first, batch});
            }
            index -= batches * runs;
        }
    });
    // Sorted slots that have no expert come last.
    for (u32 place = totals.slots + blockIdx.x; place < p.m; place += gridDim.x) {
        const u32 expert = arguments.ids ? arguments.batch(place).expert : NO_EXPERT;
        const bool has_expert = expert < arguments.count;
        if (arguments.ids && threadIdx.x == 0) {
            arguments.experts[place] = has_expert ? expert : NO_EXPERT;
            if (!has_expert && expert != NO_EXPERT) report(arguments.faults, arguments.first_slot + place, expert);
        }
        for (u32 column = threadIdx.x; column < p.n && !has_expert && !p.epilogue.adds; column += T::THREADS) {
            p.epilogue.write<X>(Rows<1, 1>{{p.slot_at(place)}}, column, 1);
        }
    }
}
