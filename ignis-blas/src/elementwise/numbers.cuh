// Groups of eight elements of any type, and conversions of their values. A kernel is compiled for
// its types, so no branch on a type remains.
#pragma once
#include "halves.cuh"

// `Kind` in array.rs. BITS8 and BITS16 are raw bits, carried unconverted in a float.
enum Kind : u32 { ABSENT, BITS8, BITS16, E4M3, E5M2, HALF, BRAIN, SINGLE, DOUBLE };

INLINE int bytes_of(Kind kind) {
    return kind == DOUBLE ? 8 : kind == SINGLE ? 4 : kind == BITS8 || kind == E4M3 || kind == E5M2 ? 1 : 2;
}

// Saturates, as FP8 does in CUDA.
INLINE u32 round_to_fp8(float value, int mantissa, int bias, float largest) {
    if (value != value) return 0x7f;
    const float size = fminf(fabsf(value), largest);
    const u32 bits = __float_as_uint(size), dropped = 23 - mantissa;
    const u32 normal = (bits + (1u << dropped - 1) - 1 + (bits >> dropped & 1) >> dropped) - (127 - bias << mantissa);
    const u32 subnormal = rintf(size * (1 << bias - 1 + mantissa));
    return (size * (1 << bias - 1) < 1 ? subnormal : normal) | __float_as_uint(value) >> 31 << 7;
}

// Rounds to odd, so that a second rounding to a narrower type equals a single rounding.
INLINE float narrow(double value) {
    const float near = value;
    const u32 bits = __float_as_uint(near);
    if (near == value || value != value || bits % 2 == 1) return near;
    return __uint_as_float((near < value) == (value > 0) ? bits + 1 : bits - 1);
}
INLINE float narrow(float value) { return value; }

template <class Real>
INLINE Real widen(Kind kind, u64 bits) {
    switch (kind) {
        case E4M3: return (bits & 0x7f) == 0x7f ? F16::widen(0x7fff) : 256 * F16::widen((bits & 0x80) << 8 | (bits & 0x7f) << 7);
        case E5M2: return F16::widen(bits << 8);
        case HALF: return F16::widen(bits);
        case BRAIN: return Bf16::widen(bits);
        case DOUBLE: return __builtin_bit_cast(double, bits);
        default: return __uint_as_float(bits);
    }
}

template <class Real>
INLINE u64 round_to(Kind kind, Real value) {
    switch (kind) {
        case E4M3: return round_to_fp8(narrow(value), 3, 7, 448);
        case E5M2: return round_to_fp8(narrow(value), 2, 15, 57344);
        case HALF: return F16::round(narrow(value));
        case BRAIN: return Bf16::round(narrow(value));
        case DOUBLE: return __builtin_bit_cast(u64, (double)value);
        default: return __float_as_uint(value);
    }
}

template <int N>
struct alignas(4 * N) Words {
    u32 word[N];
};

// The elements as they lie in memory.
struct Eight {
    u32 word[16];

    INLINE u64 get(Kind kind, int index) const {
        const int bytes = bytes_of(kind), at = index * bytes;
        if (bytes == 8) return word[at / 4] | (u64)word[at / 4 + 1] << 32;
        return word[at / 4] >> at % 4 * 8 & ~0u >> 32 - 8 * bytes;
    }

    // The elements are set in order, and their bits must be 0 beforehand.
    INLINE void set(Kind kind, int index, u64 bits) {
        const int bytes = bytes_of(kind), at = index * bytes;
        word[at / 4] = bytes == 2 && index % 2 ? __byte_perm(word[at / 4], bits, 0x5410) : word[at / 4] | (u32)bits << at % 4 * 8;
        if (bytes == 8) word[at / 4 + 1] = bits >> 32;
    }

    template <int N>
    INLINE void load_words(int first, const char* from) {
        const Words<N> loaded = *(const Words<N>*)(from + 4 * first);
#pragma unroll
        for (int i = 0; i < N; i++) word[first + i] = loaded.word[i];
    }

    template <int N>
    INLINE void store_words(int first, char* to) const {
        Words<N> stored;
#pragma unroll
        for (int i = 0; i < N; i++) stored.word[i] = word[first + i];
        *(Words<N>*)(to + 4 * first) = stored;
    }

    // If WHOLE, the eight elements are contiguous and aligned. Otherwise `count` are loaded, `step`
    // bytes apart, and the rest are 0.
    template <bool WHOLE>
    static INLINE Eight load(Kind kind, const char* from, i64 step, int count) {
        const int bytes = bytes_of(kind);
        Eight eight = {};
        if (WHOLE && bytes == 1) eight.load_words<2>(0, from);
#pragma unroll
        for (int i = 0; i < 8; i++) {
            const char* at = from + i * step;
            if (WHOLE && i < bytes / 2) eight.load_words<4>(4 * i, from);
            if (WHOLE || i >= count) continue;
            eight.set(kind, i, bytes == 1 ? *(const unsigned char*)at : bytes == 2 ? *(const u16*)at : bytes == 4 ? *(const u32*)at : *(const u64*)at);
        }
        return eight;
    }

    // Stores f32. A whole warp calls this, and lane 2i + 1 has the eight after lane 2i's. The two swap halves, so that
    // each instruction writes whole sectors of 32 bytes, which is nearly half as fast again.
    INLINE void store_in_pairs(char* to) {
        const bool is_odd = threadIdx.x % 2;
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const u32 other = __float_as_uint(__shfl_xor_sync(~0u, __uint_as_float(is_odd ? word[i] : word[4 + i]), 1));
            word[i] = is_odd ? other : word[i], word[4 + i] = is_odd ? word[4 + i] : other;
        }
        store_words<4>(0, to - 16 * is_odd), store_words<4>(4, to + 16 * !is_odd);
    }

    template <bool WHOLE>
    INLINE void store(Kind kind, char* to, i64 step, int count) const {
        const int bytes = bytes_of(kind);
        if (WHOLE && bytes == 1) store_words<2>(0, to);
#pragma unroll
        for (int i = 0; i < 8; i++) {
            char* at = to + i * step;
            if (WHOLE && i < bytes / 2) store_words<4>(4 * i, to);
            if (WHOLE || i >= count) continue;
            if (bytes == 1) *at = get(kind, i);
            if (bytes == 2) *(u16*)at = get(kind, i);
            if (bytes == 4) *(u32*)at = get(kind, i);
            if (bytes == 8) *(u64*)at = get(kind, i);
        }
    }
};
