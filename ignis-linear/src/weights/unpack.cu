// Turns rows of packed weights into a dense matrix.
#include "layout.cuh"

struct Unpacking {
    const u8* packed;
    void* dense;
    // Where each packed column goes, or ~0 for nowhere. If it is null they stay in their order.
    const u32* columns;
    u64 tile_stride, dense_stride;
    u32 rows, k, units, unused;
};

template <class T> constexpr int SCALE_OF = -1;
template <> constexpr int SCALE_OF<F16> = SCALE_F16;
template <> constexpr int SCALE_OF<Bf16> = SCALE_BF16;

template <class T, class L>
INLINE void decode_pair(u32 word, int pair, const typename L::Group& group, typename T::Bits* to) {
    // Scales of the output's type need no detour through f32 to be rounded once.
    if constexpr (HAS_PAIRS && L::SCALE_KIND == SCALE_OF<T>) {
        static_assert(L::CODE == INT4 || L::template GAIN<T> == 1);
        u32 both = L::template decode<T>(word, pair, group.zero);
        if (L::CODE == INT4) both = T::fma_pairs(both, POWERS<T, T::MANTISSA - 1>, SIGNS);
        both = T::fma_pairs(both, T::round(group.scale) * 0x10001u, SIGNS);
        to[0] = both, to[1] = both >> 16;
    } else {
        const u32 codes = L::template decode<F16>(word, pair, group.zero);
        each<2>([&](int e) {
            const float code = L::CODE == PLAIN_BF16 ? Bf16::widen(codes >> 16 * e) : F16::widen(codes >> 16 * e);
            to[e] = T::round(fmaf(code * L::template GAIN<F16>, group.scale, -group.minimum));
        });
    }
}

// A warp takes one unit at a time, and a lane eight adjacent weights of eight of its rows.
template <class T, class L>
__global__ void __launch_bounds__(256, 2) unpack(Unpacking p) {
    typedef Array<typename T::Bits, 8> Eight;
    release_dependents(sizeof(typename T::Bits) == 4);
    const u32 pair = threadIdx.x % 16, half = threadIdx.x / 16 % 2, word = pair / L::PAIRS_IN_WORD;
    const u64 all_units = (u64)((p.rows + TILE_ROWS - 1) / TILE_ROWS) * p.units;
    const bool is_aligned = !p.columns && p.dense_stride % 8 == 0;
    for (u64 index = blockIdx.x * 8ull + threadIdx.x / 32; index < all_units; index += gridDim.x * 8ull) {
        // Backwards, so that L2 still holds the rows that a product reads first.
        const u32 from_end = all_units - 1 - index, tile = from_end / p.units, in_tile = from_end % p.units;
        const u32 column = in_tile * UNIT_COLUMNS + 8 * pair;
        if (column >= p.k) continue;
        const u8* const unit = p.packed + tile * p.tile_stride + (u64)in_tile * L::UNIT_BYTES;
        const u32* const words = (const u32*)(unit + L::CODES_AT + word / 2 * VECTOR_BYTES) + 2 * half + word % 2;
        // Do all the loads before the first store: the compiler cannot move them past it.
        Eight values[8];
#pragma unroll
        for (int r = 0; r < 8; r++) {
            const auto group = L::group_at(unit, 2 * r + half, pair * L::GROUPS / 16);
#pragma unroll
            for (int lane = 0; lane < 4; lane++) {
                decode_pair<T, L>(words[16 * r + 4 * lane], pair % L::PAIRS_IN_WORD, group, values[r].at + 2 * lane);
            }
        }
        await_inputs();
#pragma unroll
        for (int r = 0; r < 8; r++) {
            const u32 row = tile * TILE_ROWS + 8 * half + r;
            if (row >= p.rows) break;
            auto* const to = (typename T::Bits*)p.dense + row * p.dense_stride;
            if (is_aligned && column + 8 <= p.k) {
                *(Eight*)(to + column) = values[r];
                continue;
            }
#pragma unroll
            for (int e = 0; e < 8; e++) {
                const u32 place = column + e >= p.k ? ~0u : p.columns ? p.columns[column + e] : column + e;
                if (place != ~0u) to[place] = values[r].at[e];
            }
        }
    }
    await_inputs();
}
