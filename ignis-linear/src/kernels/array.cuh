// Adjacent values that are loaded or stored by one instruction, or by several of 16 bytes.
#pragma once
#include "ptx.cuh"

// An unrolled loop.
template <int COUNT, class Work>
INLINE void each(Work work) {
#pragma unroll
    for (int index = 0; index < COUNT; index++) work(index);
}

template <class T, int N>
struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) Array {
    T at[N];

    static INLINE bool is_whole(const T* start, u32 count) { return N == 1 || (count >= N && (u64)start % alignof(Array) == 0); }

    // Only the first `count` values exist (at least one), and they need not be aligned.
    static INLINE Array load(const T* from, u32 count) {
        Array loaded = {};
        if (is_whole(from, count)) return *(const Array*)from;
#pragma unroll
        for (int i = 0; i < N; i++) {
            if (i < count) loaded.at[i] = from[i];
        }
        return loaded;
    }

    INLINE void store(T* to, u32 count) const {
        if (is_whole(to, count)) return void(*(Array*)to = *this);
#pragma unroll
        for (int i = 0; i < N; i++) {
            if (i < count) to[i] = at[i];
        }
    }

    INLINE void operator+=(const Array& other) {
#pragma unroll
        for (int i = 0; i < N; i++) at[i] += other.at[i];
    }
};
