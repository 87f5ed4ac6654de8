// What a block is asked to do, and how it is arranged.
//
// A task is up to PASS tiles times up to ROWS rows of x, over the block's range of k (blockIdx.y). The warps
// that multiply form TEAMS teams, which take the units of that range in turn. The TEAM warps of a team share
// x, and each has TILES tiles of its own. At the end the teams' sums are added in their order.
//
// So the order of a sum depends only on TEAMS and gridDim.y.
#pragma once
#include "epilogue.cuh"
#include "layout.cuh"
#include "routing.cuh"

struct Range {
    u32 first, end;
};

// A split into nearly equal ranges: the first `longer` have `least` + 1 items, and the rest
// `least`.
struct Shares {
    u32 least, longer;

    INLINE Range at(u32 index) const {
        const u32 first = index * least + min(index, longer);
        return {first, first + least + (index < longer)};
    }
};

struct Product {
    Epilogue epilogue;
    // The second is null unless a gate's tiles alternate with the weights'.
    const u8* weights[2];
    const u16* x;
    // If it is not null, sums go here, as [product][gridDim.y][m][n], and the epilogue is not applied.
    float* parts;
    // With experts: the slot of each row, or null if row i is slot i. Each slot has its own row of
    // y, and `slots_in_row` consecutive slots share one row of x.
    const u32* sorted;
    u64 tile_stride, x_stride;
    // A row of x has `x_vectors` 16-byte vectors.
    u32 m, n, x_vectors, slots_in_row;
    Shares units;

    INLINE u32 slot_at(u32 place) const { return sorted ? sorted[place] : place; }
    INLINE u32 paired() const { return weights[1] != nullptr; }
    INLINE u32 tiles() const { return (n + TILE_ROWS - 1) / TILE_ROWS; }
};

struct Task {
    // With a gate, each tile counted here is two: one of the gate and one of the weights.
    u32 first_tile, tiles;
    Batch batch;
};

// tiling.rs explains the parameters.
template <int ROWS_, int TILES_, int TEAM_, int TEAMS_, int DEPTH_, int HALVES_, int RESIDENT_, int SUM_ROWS_, int X_WARPS_, bool BY_WARPGROUP_>
struct Tiling {
    static constexpr int ROWS = ROWS_, TILES = TILES_, TEAM = TEAM_, TEAMS = TEAMS_, DEPTH = DEPTH_;
    static constexpr int HALVES = HALVES_, RESIDENT = RESIDENT_, SUM_ROWS = SUM_ROWS_, X_WARPS = X_WARPS_;
    static constexpr bool BY_WARPGROUP = BY_WARPGROUP_;
    static constexpr bool IS_LARGEST = ROWS > 128;
    // mma takes eight rows of x at a time, as the columns of B.
    static constexpr int EIGHTS = (ROWS + 7) / 8, PASS = TILES * TEAM;
    // After the warps that multiply come those that copy x, and one that copies weights.
    static constexpr int WARPS = TEAM * TEAMS, THREADS = 32 * (WARPS + X_WARPS + 1);
    typedef float Sums[TILES][EIGHTS][4];
};
