// Per-thread asynchronous copies. One warp; each lane owns 16-byte slots.
#include "common.cuh"

// Lane i reads sizes[i] bytes; the rest of the copy is filled with zeros.
#define ZERO_FILL(name, cache, bytes)                                                                  \
    KERNEL name(const uint4* from, const int* sizes, uint4* out) {                                     \
        __shared__ uint4 tile[32];                                                                     \
        int i = threadIdx.x;                                                                           \
        block_fill(tile, sizeof tile);                                                                 \
        __syncthreads();                                                                               \
        asm volatile("cp.async." cache ".shared.global [%0], [%1], " bytes ", %2; cp.async.wait_all;"  \
                     ::"r"(shared_address(tile + i)), "l"(__cvta_generic_to_global(from + i)),         \
                     "r"(sizes[i]) : "memory");                                                        \
        out[i] = tile[i];                                                                              \
    }

ZERO_FILL(ca_4, "ca", "4")
ZERO_FILL(ca_8, "ca", "8")
ZERO_FILL(ca_16, "ca", "16")
ZERO_FILL(cg_16, "cg", "16")

INLINE void copy_16(uint4* to, const uint4* from) {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16;"
                 ::"r"(shared_address(to)), "l"(__cvta_generic_to_global(from)) : "memory");
}

// Three groups and an empty fourth; each is read as early as the rules allow.
KERNEL groups(const uint4* from, uint4* out) {
    __shared__ uint4 tile[96];
    int i = threadIdx.x;
    for (int group = 0; group < 4; ++group) {
        if (group < 3) copy_16(tile + 32 * group + i, from + 32 * group + i);
        asm volatile("cp.async.commit_group;" ::: "memory");
    }
    asm volatile("cp.async.wait_group 3;" ::: "memory");
    out[i] = tile[i];
    asm volatile("cp.async.wait_group 2;" ::: "memory");
    out[32 + i] = tile[32 + i];
    asm volatile("cp.async.wait_group 1;" ::: "memory");
    out[64 + i] = tile[64 + i];
}
