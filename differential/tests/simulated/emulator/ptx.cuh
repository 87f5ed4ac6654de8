// Stands in for ignis-linear's inline assembly and for CUDA's built-in functions, so that its kernels compile as C++.
// It includes nothing, since it is compiled for each kernel. runtime.cpp has the rest.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

#define INLINE inline
#define __global__
#define __device__
// One block runs at a time.
#define __shared__ static
#define __launch_bounds__(...)

struct Dim {
    u32 x, y, z;
};
extern Dim threadIdx, blockIdx, blockDim, gridDim;

// `size` has the grid, the threads in a block, and the bytes of dynamic shared memory.
void run_grid(void (*body)(), const u32* size);

template <auto KERNEL, class Arguments>
void launch(void (*)(Arguments), const u32* size, const void* given) {
    static Arguments arguments;
    __builtin_memcpy(&arguments, given, sizeof arguments);
    run_grid([] { KERNEL(arguments); }, size);
}

extern "C" float fmaf(float, float, float) noexcept, fminf(float, float) noexcept, fmaxf(float, float) noexcept,
    fabsf(float) noexcept, rintf(float) noexcept, expf(float) noexcept, logf(float) noexcept, sqrtf(float) noexcept;
extern "C" double exp(double) noexcept, sqrt(double) noexcept;

template <class T> T min(T a, T b) { return b < a ? b : a; }
template <class T> T max(T a, T b) { return a < b ? b : a; }
template <u32 MASK, u32 FLIP> u32 mask_and_flip(u32 word) { return word & MASK ^ FLIP; }

inline u32 turned_left(u32 word, u32 bits) { return word << bits % 32 | word >> -bits % 32; }
inline u32 with_low_byte(u32 high, u32 word, int index) { return high & ~0xffu | word >> 8 * index & 0xff; }
inline u32 hidden_one() { return 1; }
inline float __uint_as_float(u32 bits) { return __builtin_bit_cast(float, bits); }
inline u32 __float_as_uint(float value) { return __builtin_bit_cast(u32, value); }
inline void atomicMin(u64* at, u64 value) { *at = min(*at, value); }
template <class T> void atomicMax(T* at, decltype(+*at) value) { *at = max(*at, value); }
inline u32 atomicAdd(u32* at, u32 value) { return (*at += value) - value; }
inline void release_dependents(bool) {}
inline void await_inputs() {}
inline u32 uniform(u32 value) { return value; }
template <class T> void pin(T&) {}
inline void show_to_warpgroup_mmas() {}
inline void begin_warpgroup_mmas() {}
template <int PENDING> void await_warpgroup_mmas() {}
template <int COUNT> void shrink_registers() {}
template <int COUNT> void grow_registers() {}
inline u32 peek(const int* at) { return *at; }
inline float logistic(float z) { return 1 / (1 + expf(-z)); }
inline float inverse_of_one_plus_power(float z) { return logistic(-0.69314718f * z); }
inline u32 __byte_perm(u32 low, u32 high, u32) { return low & 0xffff | high << 16; }
inline void prefetch_run(const u8*, u32) {}
constexpr bool HAS_PAIRS = true;

u8* dynamic_shared();
void sync_threads(int barrier, int threads);
template <int WARPS> void sync_first_warps() { sync_threads(1, 32 * WARPS); }
void __syncwarp();
inline void __syncthreads() { sync_threads(0, blockDim.x); }
float __shfl_xor_sync(u32 lanes, float value, int distance);
void copy_async(u8* to, const void* from, bool is_wanted, bool exists = true);
inline void await_copies() {}
void load_matrices(u32 (&to)[4], const u8* row);

struct Barrier {
    static constexpr int RUN_ARRIVALS = 1;
    u16 arrivals, missing;
    u32 phase;

    void start(u32 count) { arrivals = missing = count, phase = 0; }
    static void publish() {}
    void await(u32 parity);
    void arrive();
    void arrive_after_copies();
    void copy_run(u8* to, const u8* from, u32 bytes);
    void arrive_after_runs(u32 all_bytes);
};

template <int MANTISSA_, int BIAS_>
struct Half {
    typedef u16 Bits;
    static constexpr int MANTISSA = MANTISSA_, BIAS = BIAS_;

    static float widen(u16 bits);
    static u16 round(double value);
    static u32 fma_pairs(u32 a, u32 b, u32 c);
    static void mma(float (&d)[4], const u32 (&a)[4], u32 b0, u32 b1);
};

template <class X, int EIGHTS>
void warpgroup_mma(float (&d)[EIGHTS][4], const u32 (&a)[4], const u8* b, int offset, bool adds) {
    sync_threads(2 + threadIdx.x / 128, 128);
    for (int eight = 0; eight < EIGHTS; eight++) {
        const auto word = [&](int at) {
            const u32 plain = b - dynamic_shared() + offset + (8 * eight + threadIdx.x % 32 / 4) * 128 + threadIdx.x % 4 * 4 + at;
            return *(const u32*)(dynamic_shared() + (plain ^ plain / 128 % 8 * 16));
        };
        for (int i = 0; i < 4 && !adds; i++) d[eight][i] = 0;
        X::mma(d[eight], a, word(0), word(16));
    }
}

typedef Half<10, 15> F16;
typedef Half<7, 127> Bf16;

struct __nv_bfloat16 {
    u16 bits;

    __nv_bfloat16(float value) : bits(Bf16::round(value)) {}
    operator float() const { return Bf16::widen(bits); }
};

struct F32 {
    typedef float Bits;

    static float widen(float bits) { return bits; }
    static float round(float value) { return value; }
};
