// Hopper's product for four warps, with A in registers and B in shared memory. It needs sm_90a.
#pragma once
#include "ptx.cuh"

// A proxy fence that makes shared memory written by cp.async visible to wgmma.
INLINE void show_to_warpgroup_mmas() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

INLINE void begin_warpgroup_mmas() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

// Ends a group of them, and waits until only the last PENDING groups may still be running.
template <int PENDING>
INLINE void await_warpgroup_mmas() {
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// A whole warpgroup calls one of these, to give registers to the block's other warps or to take them.
template <int COUNT>
INLINE void shrink_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}

template <int COUNT>
INLINE void grow_registers() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}

#define EIGHT(i) "+f"(d[i][0]), "+f"(d[i][1]), "+f"(d[i][2]), "+f"(d[i][3])

// The asm operands are numbered in order: the registers of d (`sums`), then a and b (`after`), then
// `flag`.
#define WGMMA(type, n, sums, after, flag, ...)                                                              \
    asm volatile("{ .reg .pred adds; setp.ne.b32 adds, " flag ", 0;"                                        \
                 "wgmma.mma_async.sync.aligned.m64n" n "k16.f32." type "." type " {" sums "}, " after       \
                 ", adds, 1, 1, 0; }"                                                                       \
                 : __VA_ARGS__                                                                              \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(descriptor), "r"((int)adds))

#define SUMS_8 "%0, %1, %2, %3"
#define SUMS_16 SUMS_8 ", %4, %5, %6, %7"
#define SUMS_32 SUMS_16 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define SUMS_64 SUMS_32 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define SUMS_144                                                                                            \
    SUMS_64 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49"    \
            ", %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65, %66, %67"    \
            ", %68, %69, %70, %71"
#define SIX_EIGHTS(i) EIGHT(i), EIGHT(i + 1), EIGHT(i + 2), EIGHT(i + 3), EIGHT(i + 4), EIGHT(i + 5)

#define WGMMA_OF_ANY_WIDTH(type)                                                                            \
    if constexpr (EIGHTS == 1) WGMMA(type, "8", SUMS_8, "{%4, %5, %6, %7}, %8", "%9", EIGHT(0));            \
    if constexpr (EIGHTS == 2) WGMMA(type, "16", SUMS_16, "{%8, %9, %10, %11}, %12", "%13", EIGHT(0), EIGHT(1)); \
    if constexpr (EIGHTS == 4)                                                                              \
        WGMMA(type, "32", SUMS_32, "{%16, %17, %18, %19}, %20", "%21", EIGHT(0), EIGHT(1), EIGHT(2), EIGHT(3)); \
    if constexpr (EIGHTS == 18)                                                                             \
        WGMMA(type, "144", SUMS_144, "{%72, %73, %74, %75}, %76", "%77", SIX_EIGHTS(0), SIX_EIGHTS(6), SIX_EIGHTS(12)); \
    if constexpr (EIGHTS % 8 == 0)                                                                          \
        WGMMA(type, "64", SUMS_64, "{%32, %33, %34, %35}, %36", "%37", EIGHT(0), EIGHT(1), EIGHT(2), EIGHT(3), \
              EIGHT(4), EIGHT(5), EIGHT(6), EIGHT(7))

// Like one mma for each eight columns: d += a·b if `adds`, and otherwise d = a·b. `b` is aligned to
// 1,024 bytes, and has 128-byte rows in the 128-byte swizzle. `offset` is the byte at which the 16
// columns start in the first row.
template <class X, int EIGHTS>
INLINE void warpgroup_mma(float (&all)[EIGHTS][4], const u32 (&a)[4], const u8* b, int offset, bool adds) {
    constexpr u64 SWIZZLE_128 = 1ull << 62, EIGHT_STRIDE = 1024ull / 16 << 32;
#pragma unroll
    for (int first = 0; first < EIGHTS; first += EIGHTS % 8 ? EIGHTS : 8) {
        const u64 descriptor = SWIZZLE_128 | EIGHT_STRIDE | (shared_address(b) & 0x3ffff) / 16 + (offset + first * 1024) / 16;
        auto* const d = all + first;
        if constexpr (X::MANTISSA == F16::MANTISSA) {
            WGMMA_OF_ANY_WIDTH("f16");
        } else {
            WGMMA_OF_ANY_WIDTH("bf16");
        }
    }
}
