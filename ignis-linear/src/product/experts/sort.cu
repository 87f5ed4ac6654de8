// Sorts the slots by expert, and cuts each expert's slots into batches. Everything that it writes
// is in range, whatever the caller's ids or ends are.
//
// The order within an expert varies from run to run. No result depends on it.
#include "routing.cuh"

struct Sorting {
    // One of the two is null.
    const int *ids, *ends;
    u32 *experts, *sorted;
    Batch* batches;
    Totals* totals;
    // Two words: the first invalid id, and the first invalid end.
    u64* faults;
    // This launch sorts `slots` of the layer's `all_slots`, starting at `first_slot`. `count` is
    // the number of experts.
    u32 first_slot, slots, all_slots, count, batch_rows, unused;
};

constexpr int HELD = 8;

// An inclusive scan over the first `count` threads. Each thread's result is returned, and left in
// `values`.
template <class Combine>
INLINE u64 scan(u64* values, u32 count, u64 value, Combine combine) {
    const u32 own = threadIdx.x;
    for (u32 distance = 1;; distance *= 2) {
        if (own < count) values[own] = value;
        __syncthreads();
        if (distance >= count) return value;
        if (own < count && own >= distance) value = combine(values[own - distance], value);
        __syncthreads();
    }
}

// The first group that ends after `slot`.
INLINE u32 group_of(const u64* ends, u32 count, u32 slot) {
    u32 low = 0;
    for (u32 high = count; low < high;) {
        const u32 middle = (low + high) / 2;
        if (ends[middle] > slot) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return low;
}

// A block has at least a thread for each expert, and 20 bytes of shared memory for each, plus 4. Every block counts
// all the slots. Scattering them is slower, so the blocks, a power of two of them, take turns at the experts.
__global__ void __launch_bounds__(1024) sort(Sorting p) {
    u64* const group_ends = (u64*)dynamic_shared();
    u64* const scanned = group_ends + p.count;
    u32* const counters = (u32*)(scanned + p.count);
    const u32 own = threadIdx.x;
    release_dependents(false);
    if (own < p.count) counters[own] = 0;
    __syncthreads();
    await_inputs();

    if (p.ends) {
        // A group that ends before an earlier one is empty.
        const int end = own < p.count ? p.ends[own] : 0, before = own > 0 && own < p.count ? p.ends[own - 1] : 0;
        if (end < max(before, 0) || end > (int)p.all_slots) report(p.faults + 1, own, end);
        scan(group_ends, p.count, max(end, 0), [](u64 a, u64 b) { return max(a, b); });
    }
    // A thread takes several slots at a time, so that their loads overlap.
    u32 held[HELD];
    const auto each_held = [&](u32 first, auto work) {
#pragma unroll
        for (int turn = 0; turn < HELD; turn++) {
            if (const u32 slot = first + turn * blockDim.x; slot < p.slots) work(slot, held[turn]);
        }
    };
    const auto find_experts = [&](u32 first) {
        if (p.ids) each_held(first, [&](u32 slot, u32& expert) { expert = p.ids[p.first_slot + slot]; });
        if (p.ends) each_held(first, [&](u32 slot, u32& expert) { expert = group_of(group_ends, p.count, p.first_slot + slot); });
    };
    for (u32 first = own; first < p.slots; first += HELD * blockDim.x) {
        find_experts(first);
        each_held(first, [&](u32 slot, u32& expert) {
            if (expert < p.count) {
                atomicAdd(counters + expert, 1u);
            } else if (p.ids && expert != NO_EXPERT) {
                report(p.faults, p.first_slot + slot, expert);
            }
            if (blockIdx.x == 0) p.experts[slot] = expert < p.count ? expert : NO_EXPERT;
        });
    }
    __syncthreads();

    const u32 slots = own < p.count ? counters[own] : 0, batches = (slots + p.batch_rows - 1) / p.batch_rows;
    const u64 ends = scan(scanned, p.count, (u64)batches << 32 | slots, [](u64 a, u64 b) { return a + b; });
    const u32 start = (u32)ends - slots, first_batch = (ends >> 32) - batches;
    if (own < p.count) counters[own] = start;
    if (own == p.count - 1) counters[p.count] = ends;
    if (own == p.count - 1 && blockIdx.x == 0) *p.totals = {(u32)(ends >> 32), (u32)ends};
    for (u32 batch = blockIdx.x; batch < batches; batch += gridDim.x) {
        p.batches[first_batch + batch] = {own, start + batch * p.batch_rows, min(slots - batch * p.batch_rows, p.batch_rows)};
    }
    __syncthreads();
    for (u32 first = own; first < p.slots; first += HELD * blockDim.x) {
        if (p.slots > HELD * blockDim.x) find_experts(first);
        each_held(first, [&](u32 slot, u32& expert) {
            const u32 counter = min(expert, p.count);
            expert = (counter & gridDim.x - 1) == blockIdx.x ? atomicAdd(counters + counter, 1u) : ~0u;
        });
        each_held(first, [&](u32 slot, u32& place) {
            if (place < p.slots) p.sorted[place] = slot;
        });
    }
}
