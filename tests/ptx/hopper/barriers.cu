// Named barriers.
#include "common.cuh"

INLINE void bar_sync(int id, int threads) { asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory"); }
INLINE void bar_arrive(int id, int threads) { asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory"); }

// Two producer and consumer pairs of warps, each pair on two barriers of its own. from, out: [4 rounds][64].
KERNEL named(const int* from, int* out) {
    __shared__ int slot[64];
    int lane = threadIdx.x % 32, pair = threadIdx.x / 64;
    int full = 1 + 2 * pair, empty = 2 + 2 * pair, i = 32 * pair + lane;
    bool producer = threadIdx.x % 64 < 32;
    for (int round = 0; round < 4; ++round) {
        if (producer) {
            slot[i] = from[64 * round + i];
            bar_arrive(full, 64);
            bar_sync(empty, 64);
        } else {
            bar_sync(full, 64);
            out[64 * round + i] = slot[i ^ 31];
            bar_arrive(empty, 64);
        }
    }
}

// Each half of 128 threads reduces its flags. out: [thread][count, all, any].
KERNEL reduce(const int* flags, int* out) {
    int* mine = out + 3 * threadIdx.x;
    asm volatile("{ .reg .pred p, q; setp.ne.s32 p, %3, 0;\n"
                 "bar.red.popc.u32 %0, %4, 64, p;\n"
                 "bar.red.and.pred q, %4, 64, p; selp.s32 %1, 1, 0, q;\n"
                 "bar.red.or.pred q, %4, 64, p; selp.s32 %2, 1, 0, q; }"
                 : "=r"(mine[0]), "=r"(mine[1]), "=r"(mine[2]) : "r"(flags[threadIdx.x]), "r"(1 + threadIdx.x / 64));
}
