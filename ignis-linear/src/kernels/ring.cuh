// The ring of DEPTH slots in shared memory through which x and the weights reach the warps that multiply.
//
// A slot holds, for each team, one unit of x and one of each of the task's tiles. Its `filled`
// barrier completes when the copies have landed, and its `emptied` barrier when all warps have read
// them. Every warp walks the same slots in the same order, so copying runs ahead across tasks.
//
// If T::HALVES is 1, a unit here is half of one: plain weights have no scales, so either half is contiguous.
#pragma once
#include "async.cuh"
#include "task.cuh"

// The weights that a block asks L2 for at a time: as it starts, and beyond its ring while it waits for the kernel
// before it. More would delay its own first copies, or slow that kernel down.
constexpr u32 PREFETCH_BYTES = 16 << 10;

// A warp calls this, for the first of the `bytes` at offset `start` of each of the tiles.
INLINE void prefetch_tiles(const Product& p, u64 start, u32 tiles, u64 bytes) {
    const u32 paired = p.paired(), lane = threadIdx.x % 32;
    if (lane >= tiles << paired) return;
    const u32 share = (PREFETCH_BYTES >> paired) / tiles & ~15u;
    prefetch_run((lane & paired ? p.weights[1] : p.weights[0]) + start + (lane >> paired) * p.tile_stride, min(bytes, (u64)share));
}

template <class L, class T>
struct Ring {
    // x is in halves of 64 columns. Vector v of row r lies at v ^ r % 8 in its row, which is
    // wgmma's 128-byte swizzle, and also spares ldmatrix any bank conflict.
    static constexpr int HALF_BYTES = T::ROWS * 128, X_BYTES = T::TEAMS * T::HALVES * HALF_BYTES;
    static constexpr int COLUMNS = UNIT_COLUMNS * T::HALVES / 2, UNIT_BYTES = L::UNIT_BYTES * T::HALVES / 2;
    static constexpr int TILE_BYTES = T::TEAMS * UNIT_BYTES, WEIGHT_BYTES = T::PASS * TILE_BYTES;
    static constexpr int BARRIERS_AT = T::DEPTH * (X_BYTES + WEIGHT_BYTES), BYTES = BARRIERS_AT + 16 * T::DEPTH;

    u32 slot = 0, parity = 0;
    bool has_prefetched = false;

    INLINE u8* x() const { return dynamic_shared() + slot * X_BYTES; }
    INLINE u8* weights() const { return dynamic_shared() + T::DEPTH * X_BYTES + slot * WEIGHT_BYTES; }
    INLINE Barrier* filled() const { return (Barrier*)(dynamic_shared() + BARRIERS_AT) + slot; }
    INLINE Barrier* emptied() const { return filled() + T::DEPTH; }

    // Asks L2 for the start of the first task's tiles, since the first copy is some 500 ns of instructions away. The
    // whole block calls this. A warp takes at most one tile, from the last warp on: the first ones are busiest in `start`.
    static INLINE void prefetch_start(const Product& p, Range tiles) {
        constexpr u64 SHARE = PREFETCH_BYTES / T::PASS & ~15u;
        const u32 paired = p.paired(), own = uniform(T::THREADS / 32 - 1 - threadIdx.x / 32), tile = tiles.first + (own >> paired);
        const u64 start = (u64)p.units.at(blockIdx.y).first * L::UNIT_BYTES;
        if (own >= T::PASS || tile >= min(tiles.end, p.tiles()) || start >= p.tile_stride || threadIdx.x % 32 > 0) return;
        prefetch_run((own & paired ? p.weights[1] : p.weights[0]) + tile * p.tile_stride + start, min(SHARE, p.tile_stride - start));
    }

    // The whole block calls this. Initializing a barrier is slow, so the slots are shared among the
    // warps.
    static INLINE void start() {
        for (Ring ring = {uniform(threadIdx.x / 32)}; ring.slot < T::DEPTH && threadIdx.x % 32 == 0; ring.slot += T::THREADS / 32) {
            ring.filled()->start(32 * T::X_WARPS + Barrier::RUN_ARRIVALS), ring.emptied()->start(32 * T::WARPS);
            Barrier::publish();
        }
        __syncthreads();
    }

    INLINE void advance() {
        if (++slot == T::DEPTH) slot = 0, parity ^= 1;
    }

    // A new barrier counts as having just ended an odd phase, so the first trip round the ring does
    // not wait.
    INLINE void await_room() const { emptied()->await(parity ^ 1); }

    // One warp calls this. A short last unit is read whole: the bytes after it decode to finite
    // numbers, which are multiplied by zeros of x.
    template <bool ROUTED>
    INLINE void copy_weights(const Product& p, const Task& task, Range units) {
        const u32 paired = p.paired(), tiles = task.tiles << paired;
        // A tile past the last only keeps a block busy (see `Plan::busy_tiles`), and has no columns
        // in y.
        const u32 first_tile = task.first_tile < p.tiles() ? task.first_tile : task.first_tile - p.tiles();
        u64 start = (task.batch.expert * p.tiles() + first_tile) * p.tile_stride + (u64)units.first * UNIT_BYTES;
        for (u32 unit = units.first; unit < units.end; unit += T::TEAMS, start += TILE_BYTES, advance()) {
            const u32 bytes = min(units.end - unit, (u32)T::TEAMS) * UNIT_BYTES;
            if (!ROUTED && parity && !has_prefetched) {
                prefetch_tiles(p, start, task.tiles, (u64)(units.end - unit) * UNIT_BYTES);
                has_prefetched = true;
            }
            await_room();
            u8* to = weights();
#pragma unroll 2
            for (u32 tile = 0; tile < task.tiles; tile++) {
                const u64 from = start + tile * p.tile_stride;
                filled()->copy_run(to, p.weights[0] + from, bytes), to += TILE_BYTES;
                if (paired) filled()->copy_run(to, p.weights[1] + from, bytes), to += TILE_BYTES;
            }
            filled()->arrive_after_runs(tiles * bytes);
        }
    }

    // X_WARPS warps call this. A crew of 16 lanes copies one row's unit, or with many rows a crew of 8 copies it in
    // pieces, which takes fewer pointers. Rows past the last are not written, since their sums are discarded.
    template <bool ROUTED>
    INLINE void copy_x(const Product& p, const Batch& batch, Range units) {
        constexpr int CREW = T::IS_LARGEST ? 8 : 16, CREWS = 32 * T::X_WARPS / CREW, PIECES = COLUMNS / 8 / CREW;
        constexpr int ROW_STEP = T::ROWS == 1 ? 1 : CREWS, TEAM_STEP = CREWS / ROW_STEP;
        constexpr int OWN_ROWS = (T::ROWS + ROW_STEP - 1) / ROW_STEP;
        const u32 crew = threadIdx.x / CREW - 32 / CREW * T::WARPS, vector = threadIdx.x % CREW;
        const u32 own_row = crew % ROW_STEP, own_team = crew / ROW_STEP;
        const u32 x_pieces = (p.x_vectors + CREW - 1 - vector) / CREW;
        const u16* rows[OWN_ROWS];
#pragma unroll
        for (int index = 0; index < OWN_ROWS; index++) {
            const u32 place = batch.first + min(index * ROW_STEP + own_row, batch.rows - 1);
            rows[index] = p.x + (ROUTED ? p.slot_at(place) / p.slots_in_row : place) * p.x_stride + 8 * vector;
        }
#pragma unroll 1
        for (u32 first = units.first; first < units.end; first += T::TEAMS, advance()) {
            const u32 unit = first + own_team;
            u8* const to = x() + (T::HALVES * own_team + vector / 8) * HALF_BYTES + own_row * 128;
            await_room();
            // In the loop, so that nothing is left to compute when the first wait ends. Later ones return at once.
            // With no units, the block still waits in the warps that multiply.
            if (!ROUTED) await_inputs();
#pragma unroll
            for (int row = 0; row < T::ROWS; row += ROW_STEP) {
                const u16* const from = rows[row / ROW_STEP] + (u64)unit * COLUMNS;
#pragma unroll
                for (int team = 0; team < T::TEAMS; team += TEAM_STEP) {
                    const bool is_wanted = row + own_row < batch.rows && team + own_team < T::TEAMS && unit + team < units.end;
                    each<PIECES>([&](int piece) {
                        copy_async(to + (T::HALVES * team + piece) * HALF_BYTES + row * 128 + (vector ^ own_row + row) % 8 * 16,
                                   from + team * COLUMNS + piece * 8 * CREW, is_wanted, (unit + team) * PIECES + piece < x_pieces);
                    });
                }
            }
            filled()->arrive_after_copies();
        }
    }
};
