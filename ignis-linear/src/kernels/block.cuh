// One thread block of the product on packed weights. It is warp-specialized: producer warps fill
// the ring, and the others multiply its contents and write the sums.
#pragma once
#include "multiply.cuh"

template <class X, class L, class T, bool ROUTED>
struct Block {
    typedef Ring<L, T> R;
    // The teams' sums are reduced SUM_ROWS rows at a time. The rows are padded to avoid bank
    // conflicts.
    static constexpr int SUM_STRIDE = T::PASS * TILE_ROWS + 4, TEAM_STRIDE = T::SUM_ROWS * SUM_STRIDE;
    // The adjacent columns that a thread writes.
    static constexpr int WIDTH = T::SUM_ROWS * T::PASS * TILE_ROWS > 32 * T::WARPS ? 4 : 1;
    typedef Array<float, WIDTH> Values;

    static INLINE float* sums() { return (float*)(dynamic_shared() + R::BYTES); }
    static INLINE u32* slots() { return (u32*)(sums() + T::TEAMS * TEAM_STRIDE); }

    static INLINE Values add_teams(const float* first) {
        Values total = *(const Values*)first;
#pragma unroll
        for (int team = 1; team < T::TEAMS; team++) total += *(const Values*)(first + team * TEAM_STRIDE);
        return total;
    }

    // A thread keeps its columns, and takes every so many rows.
    static INLINE void write_rows(const Product& p, const Task& task, u32 first_row) {
        constexpr u32 IN_ROW = T::PASS * TILE_ROWS / WIDTH, SWEEP = 32 * T::WARPS / IN_ROW;
        constexpr int AT_ONCE = T::IS_LARGEST ? 2 : 1;
        const u32 paired = p.paired(), rows = min(task.batch.rows - first_row, (u32)T::SUM_ROWS);
        const u32 own = threadIdx.x << paired, offset = own % IN_ROW * WIDTH >> paired, tile = offset / TILE_ROWS;
        const u32 column = task.first_tile * TILE_ROWS + offset, count = p.n - column, step = SWEEP << paired;
        if (tile >= task.tiles || column >= p.n) return;
#pragma unroll 1
        for (u32 top = own / IN_ROW; top < rows; top += AT_ONCE * step) {
            Rows<WIDTH, AT_ONCE> own_rows;
            each<AT_ONCE>([&](int index) {
                const u32 row = top + index * step < rows ? top + index * step : top;
                const float* const from = sums() + row * SUM_STRIDE + offset + paired * tile * TILE_ROWS;
                own_rows.indices[index] = ROUTED ? slots()[first_row + row] : task.batch.first + first_row + row;
                own_rows.first[index] = add_teams(from);
                own_rows.second[index] = paired ? add_teams(from + TILE_ROWS) : Values{};
            });
            if (ROUTED || !p.parts) {
                p.epilogue.store<X>(own_rows, column, task.batch.expert * p.n + column, count);
                continue;
            }
            each<AT_ONCE>([&](int index) {
                float* const to = p.parts + ((u64)blockIdx.y * p.m + own_rows.indices[index]) * p.n + column;
                own_rows.first[index].store(to, count);
                if (paired) own_rows.second[index].store(to + (u64)gridDim.y * p.m * p.n, count);
            });
        }
    }

    // Puts this lane's totals for the SUM_ROWS rows from `first_row` into shared memory. Registers cannot be indexed
    // dynamically, so it bisects the rounds from FIRST to END.
    template <int FIRST, int END>
    static INLINE void share(u32 first_row, volatile float* to, const typename T::Sums& totals) {
        constexpr int MIDDLE = (FIRST + END) / 2, EIGHTS = (T::SUM_ROWS + 7) / 8;
        if constexpr (END - FIRST > 1) {
            first_row < MIDDLE * T::SUM_ROWS ? share<FIRST, MIDDLE>(first_row, to, totals) : share<MIDDLE, END>(first_row, to, totals);
        } else {
            each<EIGHTS * T::TILES * 4>([&](int at) {
                const int own = at / 4 % T::TILES, eight = at / 4 / T::TILES, i = at % 4;
                if (T::SUM_ROWS == 1 && threadIdx.x % 4 * 2 + i % 2 > 0) return;
                to[(8 * eight + i % 2) * SUM_STRIDE + own * T::TEAM * TILE_ROWS + i / 2 * 8] =
                    totals[own][FIRST * EIGHTS + eight][i] * L::template GAIN<X>;
            });
        }
    }

    // With experts, each of the first ROWS threads passes the slot of one row.
    static INLINE void write(const Product& p, const Task& task, u32 team, u32 member, u32 slot, const typename T::Sums& totals) {
        const u32 lane = threadIdx.x % 32;
        float* const own = sums() + team * TEAM_STRIDE + lane % 4 * 2 * SUM_STRIDE + member * TILE_ROWS + lane / 4;
        sync_first_warps<T::WARPS>();
        if (ROUTED && threadIdx.x < T::ROWS) slots()[threadIdx.x] = slot;
#pragma unroll 1
        for (u32 first_row = 0; first_row < T::ROWS && first_row < task.batch.rows; first_row += T::SUM_ROWS) {
            if (first_row > 0) sync_first_warps<T::WARPS>();
            share<0, T::ROWS / T::SUM_ROWS>(first_row, own, totals);
            sync_first_warps<T::WARPS>();
            write_rows(p, task, first_row);
        }
    }

    // `for_each_task` calls its argument with each task. If ROUTED, the caller has called
    // await_inputs. Otherwise this does, and the frozen weights are copied while the previous
    // kernel still runs.
    template <class Tasks>
    static INLINE void run(const Product& p, Tasks for_each_task) {
        const Range whole = p.units.at(blockIdx.y), units = {2 / T::HALVES * whole.first, 2 / T::HALVES * whole.end};
        const u32 warp = uniform(threadIdx.x / 32);
        R ring;
        if (warp >= T::WARPS) {
            // The block starts with 168 for each of its three warpgroups.
            if constexpr (T::IS_LARGEST) shrink_registers<72>();
            if (warp == T::WARPS + T::X_WARPS) {
                for_each_task([&](const Task& task) { ring.template copy_weights<ROUTED>(p, task, units); });
            } else {
                for_each_task([&](const Task& task) { ring.template copy_x<ROUTED>(p, task.batch, units); });
            }
        } else {
            if constexpr (T::IS_LARGEST) grow_registers<216>();
            const u32 member = warp % T::TEAM, team = warp / T::TEAM;
            if (!ROUTED) await_inputs();
            for_each_task([&](const Task& task) {
                const Batch& batch = task.batch;
                const u32 slot = ROUTED && threadIdx.x < batch.rows ? p.slot_at(batch.first + threadIdx.x) : 0;
                const u32 tiles = uniform(task.tiles << p.paired());
                typename T::Sums totals = {};
                Multiplier<X, L, T>::run(ring, units, team, member, tiles, totals);
                write(p, task, team, member, slot, totals);
            });
        }
        await_copies();
    }
};
