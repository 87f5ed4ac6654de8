// Asynchronous copies to shared memory, and the barriers that track them. They need sm_80.
#pragma once
#include "ptx.cuh"

// Starts a predicated copy of 16 bytes if `is_wanted`. Unless the source `exists`, it stores zeros.
INLINE void copy_async(u8* to, const void* from, bool is_wanted, bool exists = true) {
    asm volatile("{ .reg .pred wanted; setp.ne.b32 wanted, %3, 0; @wanted cp.async.cg.shared.global [%0], [%1], 16, %2; }"
                 :
                 : "r"(shared_address(to)), "l"(from), "r"(exists ? 16 : 0), "r"((int)is_wanted));
}

INLINE void await_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// The cache policy for weights. They are read once, so they are evicted from L2 before x and y.
INLINE u64 evict_first() {
    u64 policy;
    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
    return policy;
}

// Asks for a run of bytes to be brought into L2. Both arguments are multiples of 16.
INLINE void prefetch_run(const u8* from, u32 bytes) {
#if __CUDA_ARCH__ >= 900 && __CUDA_ARCH__ < 1100
    asm volatile("cp.async.bulk.prefetch.L2.global.L2::cache_hint [%0], %1, %2;" ::"l"(from), "r"(bytes), "l"(evict_first())
                 : "memory");
#endif
}

template <int WARPS>
INLINE void sync_first_warps() {
    asm volatile("bar.sync 1, %0;" ::"n"(32 * WARPS) : "memory");
}

// An mbarrier. A phase ends with its last arrival, and the next one begins.
struct Barrier {
    u64 state;

    INLINE void start(u32 arrivals) {
        asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals) : "memory");
    }

    // Makes the barriers' initialization visible. Call it after `start`, and before __syncthreads.
    static INLINE void publish() {
#if __CUDA_ARCH__ >= 900
        asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
#endif
    }

    // Waits until the phase with this parity has completed.
    INLINE void await(u32 parity) {
        asm volatile("{ .reg .pred ended; AGAIN:"
#if __CUDA_ARCH__ >= 900
                     "mbarrier.try_wait.parity.shared.b64 ended, [%0], %1;"
#else
                     "mbarrier.test_wait.parity.shared.b64 ended, [%0], %1;"
#endif
                     "@!ended bra AGAIN; }" ::"r"(shared_address(this)), "r"(parity)
                     : "memory");
    }

    INLINE void arrive() { asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared_address(this)) : "memory"); }

    // This thread arrives when its copies have landed.
    INLINE void arrive_after_copies() {
        asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(shared_address(this)) : "memory");
    }

    // A whole warp calls `copy_run` for each contiguous run of bytes, and then `arrive_after_runs`,
    // which makes RUN_ARRIVALS arrivals once all the runs have landed.
#if __CUDA_ARCH__ >= 900 && __CUDA_ARCH__ < 1100
    static constexpr int RUN_ARRIVALS = 1;

    INLINE void copy_run(u8* to, const u8* from, u32 bytes) {
        asm volatile("{ .reg .pred one; elect.sync _|one, 0xffffffff;"
                     "@one cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
                     "[%0], [%1], %2, [%3], %4; }"
                     :
                     : "r"(shared_address(to)), "l"(from), "r"(bytes), "r"(shared_address(this)), "l"(evict_first())
                     : "memory");
    }

    INLINE void arrive_after_runs(u32 all_bytes) {
        asm volatile("{ .reg .pred one; elect.sync _|one, 0xffffffff; @one mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1; }"
                     :
                     : "r"(shared_address(this)), "r"(all_bytes)
                     : "memory");
    }
#else
    static constexpr int RUN_ARRIVALS = 32;

    INLINE void copy_run(u8* to, const u8* from, u32 bytes) {
        for (u32 at = threadIdx.x % 32 * 16; at < bytes; at += 512) copy_async(to + at, from + at, true);
    }

    INLINE void arrive_after_runs(u32) { arrive_after_copies(); }
#endif
};
