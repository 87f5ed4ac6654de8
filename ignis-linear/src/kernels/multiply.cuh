// One warp's part of a task. In each step it multiplies a unit of each of its tiles by that unit of x.
//
// The weights are the A operand of mma or wgmma, and each row of x is a column of B. Codes are
// multiplied as they are, and each group's sum is then scaled in f32. Hopper rounds both
// instructions alike, which PTX does not guarantee. Batch-invariant products rely on that, and a
// GPU test checks it.
#pragma once
#include "ring.cuh"
#include "wgmma.cuh"

template <class X, class L, class T>
struct Multiplier {
    typedef Ring<L, T> R;
    static constexpr int STEPS = R::COLUMNS / 16, GROUP_STEPS = STEPS / L::GROUPS, EIGHTS = T::EIGHTS;
    // A minimum multiplies the sum of its group of x. An A of −1 / GAIN gives that in the totals' units.
    static constexpr u32 SUMMING = SIGNS | POWERS<X, 1 - X::MANTISSA>;
    static_assert(!L::HAS_MINIMUM || L::template GAIN<X> == 1 << X::MANTISSA - 1);
    typedef float TileSums[EIGHTS][4];

    // A lane's part of one unit.
    struct Unit {
        const u8* at;
        typename L::Sides sides;
        Array<u32, 4> words;

        INLINE void start(const u8* unit) { at = unit, sides.load(unit, threadIdx.x % 32 / 4); }

        // Must be called with the steps in order.
        INLINE void decode(int step, u32 (&a)[4]) {
            const u8* const vector = at + L::CODES_AT + step / L::PAIRS_IN_WORD * VECTOR_BYTES;
            if (step % L::PAIRS_IN_WORD == 0) words = ((const Array<u32, 4>*)vector)[threadIdx.x % 32];
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const int half = i % 2, pair = 2 * step + i / 2;
                const u32 word = words.at[2 * half + pair / L::PAIRS_IN_WORD % 2];
                a[i] = L::template decode<X>(word, pair % L::PAIRS_IN_WORD, sides.get(half, step / GROUP_STEPS).zero);
            }
        }

        INLINE void add_group(int index, const TileSums& sums, const TileSums& x_sums, TileSums& totals) const {
#pragma unroll
            for (int at = 0; at < EIGHTS * 4; at++) {
                const auto group = sides.get(at % 4 / 2, index);
                float& total = totals[at / 4][at % 4];
                total = fmaf(sums[at / 4][at % 4], group.scale, total);
                if (L::HAS_MINIMUM) total = fmaf(x_sums[at / 4][at % 4], group.minimum, total);
            }
        }
    };

    // Each load of x serves all the warp's tiles.
    static INLINE void by_warp(const u8* weights, const u8* x, typename T::Sums& totals) {
        const u32 lane = threadIdx.x % 32, row = T::ROWS == 1 ? 0 : lane % 8;
        Unit units[T::TILES];
        u32 b[EIGHTS][4];
#pragma unroll
        for (int own = 0; own < T::TILES; own++) units[own].start(weights + own * T::TEAM * R::TILE_BYTES);
#pragma unroll
        for (int index = 0; index < L::GROUPS; index++) {
            typename T::Sums scaled = {};
            TileSums x_sums = {};
            auto& sums = L::IS_PLAIN ? totals : scaled;
#pragma unroll
            for (int step = index * GROUP_STEPS; step < (index + 1) * GROUP_STEPS; step++) {
                const int odd = step % 2 * 2;
                const u8* const x_at = x + step / 4 * R::HALF_BYTES + row * 128 + ((step % 4 * 2 + lane / 8) ^ row) * 16;
                u32 a[T::TILES][4];
#pragma unroll
                for (int own = 0; own < T::TILES; own++) units[own].decode(step, a[own]);
#pragma unroll
                for (int eight = 0; eight < EIGHTS; eight++) {
                    if (!odd) load_matrices(b[eight], x_at + eight * 8 * 128);
                    if (L::HAS_MINIMUM) X::mma(x_sums[eight], {SUMMING, SUMMING, SUMMING, SUMMING}, b[eight][odd], b[eight][odd + 1]);
#pragma unroll
                    for (int own = 0; own < T::TILES; own++) X::mma(sums[own][eight], a[own], b[eight][odd], b[eight][odd + 1]);
                }
            }
#pragma unroll
            for (int own = 0; own < T::TILES && !L::IS_PLAIN; own++) units[own].add_group(index, sums[own], x_sums, totals[own]);
            if (L::GROUPS > 1) pin(totals);
        }
    }

    // Four warps call it together, for one tile each. The tensor cores read x from shared memory themselves.
    static INLINE void by_warpgroup(const u8* weights, const u8* x, TileSums& totals) {
        Unit unit;
        unit.start(weights);
#pragma unroll
        for (int index = 0; index < L::GROUPS; index++) {
            u32 a[GROUP_STEPS][4], summing[4] = {SUMMING, SUMMING, SUMMING, SUMMING};
            TileSums scaled, x_sums;
            TileSums& sums = L::IS_PLAIN ? totals : scaled;
#pragma unroll
            for (int step = 0; step < GROUP_STEPS; step++) unit.decode(index * GROUP_STEPS + step, a[step]);
            pin(a);
            if (L::IS_PLAIN) pin(sums);
            if (L::HAS_MINIMUM) pin(summing);
            begin_warpgroup_mmas();
#pragma unroll
            for (int step = 0; step < GROUP_STEPS; step++) {
                const int in_unit = index * GROUP_STEPS + step, offset = in_unit / 4 * R::HALF_BYTES + in_unit % 4 * 32;
                warpgroup_mma<X>(sums, a[step], x, offset, L::IS_PLAIN || step > 0);
                if (L::HAS_MINIMUM) warpgroup_mma<X>(x_sums, summing, x, offset, step > 0);
            }
            await_warpgroup_mmas<0>();
            pin(sums);
            if (L::HAS_MINIMUM) pin(x_sums);
            if (!L::IS_PLAIN) unit.add_group(index, sums, x_sums, totals);
        }
    }

    static INLINE void step(const R& ring, u32 team, u32 member, u32 tiles, typename T::Sums& totals) {
        const u8* const weights = ring.weights() + member * R::TILE_BYTES + team * L::UNIT_BYTES;
        const u8* const x = ring.x() + team * 2 * R::HALF_BYTES;
        if constexpr (T::BY_WARPGROUP) {
            show_to_warpgroup_mmas();
#pragma unroll
            for (int own = 0; own < T::TILES; own++) {
                if (own * T::TEAM + member / 4 * 4 >= tiles) break;
                by_warpgroup(weights + own * T::TEAM * R::TILE_BYTES, x, totals[own]);
            }
        } else if (member < tiles) {
            by_warp(weights, x, totals);
        }
    }

    // For two tiles of plain weights: one is loaded while the tensor cores work on the other.
    static INLINE void pipelined(R& ring, Range units, u32 member, typename T::Sums& totals) {
        u32 a[2][STEPS][4];
        Barrier* previous = nullptr;
#pragma unroll 1
        for (u32 index = units.first; index < units.end; index++, ring.advance()) {
            ring.filled()->await(ring.parity);
            show_to_warpgroup_mmas();
            each<2>([&](int own) {
                Unit unit;
                unit.start(ring.weights() + (own * T::TEAM + member) * R::TILE_BYTES);
                each<STEPS>([&](int step) { unit.decode(step, a[own][step]); });
                pin(a[own]), pin(totals[own]);
                begin_warpgroup_mmas();
                each<STEPS>([&](int step) { warpgroup_mma<X>(totals[own], a[own][step], ring.x(), 32 * step, true); });
                // The other tile's have then finished with its registers.
                await_warpgroup_mmas<1>();
                if (own == 0 && index > units.first) previous->arrive();
                if (own == 1 || index > units.first) pin(a[1 - own]);
            });
            previous = ring.emptied();
        }
        await_warpgroup_mmas<0>();
        pin(totals);
        if (units.end > units.first) previous->arrive();
    }

    // The totals are too small by a factor of L::GAIN. A warp may also multiply stale tiles that an
    // earlier task left in the slot; those sums are never stored.
    static INLINE void run(R& ring, Range units, u32 team, u32 member, u32 tiles, typename T::Sums& totals) {
        if constexpr (T::HALVES == 1) {
            pipelined(ring, units, member, totals);
        } else {
#pragma unroll 1
            for (u32 unit = units.first; unit < units.end; unit += T::TEAMS, ring.advance()) {
                ring.filled()->await(ring.parity);
                if (unit + team < units.end) step(ring, team, member, tiles, totals);
                ring.emptied()->arrive();
            }
        }
    }
};
