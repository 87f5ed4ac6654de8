// The instructions that the kernels need beyond plain C++. No CUDA header is included, so that they
// compile where only the runtime libraries are installed.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

#define INLINE __device__ __forceinline__

// Lets the stream's next kernel start, up to its own await_inputs. From Blackwell on, cuBLAS's
// kernels may read α and β before they wait (NVIDIA's bug CUB-10409), so there a kernel that may
// write f32 does not release its dependents early.
INLINE void release_dependents(bool may_write_f32) {
#if __CUDA_ARCH__ >= 1000
    if (may_write_f32) return;
#endif
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Returns once the kernels before this one have finished. Every block calls it, and before that touches only
// frozen memory, or else uses `peek`.
INLINE void await_inputs() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Reads a word that an earlier kernel may still be writing, and leaves no stale copy in L1.
INLINE u32 peek(const int* at) {
    u32 value;
    asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(at));
    return value;
}

// 1 / (1 + e^−z), to within a few ulps of 1.
INLINE float logistic(float z) {
    float power, result;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(z * -1.442695041f));
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(1 + power));
    return result;
}

INLINE u8* dynamic_shared() {
    extern __shared__ __align__(1024) u8 shared[];
    return shared;
}

INLINE u32 shared_address(const void* at) { return __cvta_generic_to_shared(at); }

// Marks a value as warp-uniform. The shuffle tells the compiler so, and keeps it from recomputing
// the value.
INLINE u32 uniform(u32 value) { return __shfl_sync(~0u, value, 0); }

// Keeps the compiler from moving the work on these registers across the assembly around it.
INLINE void pin(u32& value) { asm volatile("" : "+r"(value)::"memory"); }
INLINE void pin(float& value) { asm volatile("" : "+f"(value)::"memory"); }

template <class T, int N>
INLINE void pin(T (&values)[N]) {
#pragma unroll
    for (int i = 0; i < N; i++) pin(values[i]);
}

// Loads four 8 × 8 matrices. Lane 8i + r gives the address of row r of matrix i.
INLINE void load_matrices(u32 (&to)[4], const u8* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row))
                 : "memory");
}

// (word & MASK) ^ FLIP in one instruction. With two constants, the compiler would use two.
template <u32 MASK, u32 FLIP>
INLINE u32 mask_and_flip(u32 word) {
    u32 result;
    asm("lop3.b32 %0, %1, %2, %3, 0x6a;" : "=r"(result) : "r"(word), "n"(MASK), "n"(FLIP));
    return result;
}

// `high`, with byte `index` of `word` in place of its lowest.
INLINE u32 with_low_byte(u32 high, u32 word, int index) { return __byte_perm(word, high, 0x7650 + index); }

INLINE u32 turned_left(u32 word, u32 bits) { return __funnelshift_l(word, word, bits); }

// A 1 that the compiler cannot see. It would turn a multiplication by a known power of two into a
// shift, which runs on the pipe that the masks already keep busy. A constant that is multiplied by
// this also stays in a register, where the compiler would load it anew for each use.
INLINE u32 hidden_one() { return blockDim.y; }

// Whether both 16-bit types have `fma_pairs`.
constexpr bool HAS_PAIRS = __CUDA_ARCH__ >= 800;

#define PAIR_INSTRUCTIONS(type)                                                                     \
    static INLINE u32 fma_pairs(u32 a, u32 b, u32 c) {                                              \
        u32 d;                                                                                      \
        asm("fma.rn." type "x2 %0, %1, %2, %3;" : "=r"(d) : "r"(a), "r"(b), "r"(c));                \
        return d;                                                                                   \
    }                                                                                               \
    static INLINE void mma(float (&d)[4], const u32 (&a)[4], u32 b0, u32 b1) {                      \
        asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "                          \
            "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                       \
            : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                                        \
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));                        \
    }

struct F16 {
    typedef u16 Bits;
    static constexpr int MANTISSA = 10, BIAS = 15;

    PAIR_INSTRUCTIONS("f16")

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
    typedef u16 Bits;
    static constexpr int MANTISSA = 7, BIAS = 127;

#if __CUDA_ARCH__ >= 800
    PAIR_INSTRUCTIONS("bf16")
#endif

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

struct F32 {
    typedef float Bits;

    static INLINE float widen(float bits) { return bits; }
    static INLINE float round(float value) { return value; }
};
