// The product with one matrix. A block has a run of tiles (blockIdx.x), a range of k (blockIdx.y) and ROWS
// rows of x (blockIdx.z).
#include "block.cuh"

struct FusedProduct {
    Product product;
    Shares tiles;
};

template <class X, class L, class T>
__global__ void __launch_bounds__(T::THREADS, T::RESIDENT) fused(FusedProduct arguments) {
    const Product& p = arguments.product;
    const Range tiles = arguments.tiles.at(blockIdx.x);
    // With more rows the prefetch gains little, and slows the largest products.
    if constexpr (T::ROWS <= 8) Ring<L, T>::prefetch_start(p, tiles);
    // A gated product whose blocks each fill an SM does not release its dependents early. The
    // smaller product that follows it would put two blocks on each SM that comes free first, and
    // none on others.
    if (T::RESIDENT > 1 || !p.paired()) release_dependents(p.epilogue.is_f32);
    Ring<L, T>::start();
    const u32 first_row = blockIdx.z * T::ROWS, rows = min(p.m - first_row, (u32)T::ROWS), pass = T::PASS >> p.paired();
    Block<X, L, T, false>::run(p, [&](auto run_task) {
#pragma unroll 1
        for (u32 tile = tiles.first; tile < tiles.end; tile += pass) run_task({tile, min(tiles.end - tile, pass), {0, first_row, rows}});
    });
}
