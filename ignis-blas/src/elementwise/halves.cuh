// The inline assembly of `elementwise.cu`. Both 16-bit floats round to the nearest, and ties to even.
#pragma once
#include "common.cuh"

// 1 / (1 + 2^z), to within a few ulps of 1.
INLINE float inverse_of_one_plus_power(float z) {
    float power, result;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(z));
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(1 + power));
    return result;
}

struct F16 {
    static INLINE float widen(u16 bits) {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
        return value;
    }

    static INLINE u16 round(float value) {
        u16 bits;
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
        return bits;
    }
};

struct Bf16 {
    static INLINE float widen(u16 bits) { return __uint_as_float((u32)bits << 16); }

    static INLINE u16 round(float value) {
#if __CUDA_ARCH__ >= 800
        u16 bits;
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
        return bits;
#else
        const u32 bits = __float_as_uint(value);
        return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
    }
};
