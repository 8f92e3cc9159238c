"""A persistent, warp-specialized bf16 matrix product for Hopper, with TMA and `wgmma`.

Each block works through tiles of 128 x 256. One thread keeps a ring of stages filled, and two warpgroups multiply 64
rows each. TMA fills and clips at the edges, so no size need be a multiple of a tile. With no GPU it runs through the
PTX route, where the sanitizer checks each wait, fence, arrival, phase and byte count.
"""

from typing import Annotated

import numpy as np
from device import best_device

from cubepack import NEW, In, Out, TensorMap, bf16, f32, kernel, sanitize
from cubepack.symbols import K, M, N

SUMS = ", ".join(f'"+f"(sums[{k}])' for k in range(128))  # a thread's share of 64 x 256, as operands of `asm`
PLACES = ", ".join(f"%{k}" for k in range(128))

INSTRUCTIONS = (
    rf"""
#define SUMS {SUMS}
#define PLACES "{{{PLACES}}}"
"""
    + r"""
constexpr int STAGES = 3, STAGE_BYTES = (128 + 256) * 64 * 2;

__device__ u32 address(const void* shared) { return __cvta_generic_to_shared(shared); }

struct Barrier {
    u64 word;

    __device__ void initialize(int arrivals) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address(this)), "r"(arrivals) : "memory");
    }
    __device__ void arrive() {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address(this)) : "memory");
    }
    __device__ void arrive_expecting(int bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                     ::"r"(address(this)), "r"(bytes) : "memory");
    }
    __device__ void wait(int parity) {
        asm volatile("{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
                     "@!done bra again; }" ::"r"(address(this)), "r"(parity) : "memory");
    }
};

// Where a warpgroup is in the ring. The parity tells one lap from the next.
struct Turn {
    int stage = 0, parity = 0;

    __device__ void advance() {
        if (++stage == STAGES) stage = 0, parity ^= 1;
    }
};

__device__ void load(void* to, const CUtensorMap* map, int row, int column, Barrier& barrier) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%2, %3}], [%4];"
                 ::"r"(address(to)), "l"(map), "r"(column), "r"(row), "r"(address(&barrier)) : "memory");
}

__device__ void store(const CUtensorMap* map, int row, int column, const void* from) {
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
                 ::"l"(map), "r"(column), "r"(row), "r"(address(from)) : "memory");
}

// Rows of 128 swizzled bytes, in groups of 8 that are 1024 bytes apart.
__device__ u64 descriptor(const void* tile) { return address(tile) >> 4 | 1ull << 16 | 64ull << 32 | 1ull << 62; }

__device__ void multiply(float (&sums)[128], const void* a, const void* b, int adds) {
    asm volatile("{ .reg .pred adds; setp.ne.b32 adds, %130, 0;"
                 "wgmma.mma_async.sync.aligned.m64n256k16.f32.bf16.bf16 " PLACES ", %128, %129, adds, 1, 1, 0, 0; }"
                 : SUMS : "l"(descriptor(a)), "l"(descriptor(b)), "r"(adds));
}

// These name the sums, so that the compiler moves no use of them across.
__device__ void fence_sums(float (&sums)[128]) { asm volatile("wgmma.fence.sync.aligned;" : SUMS : : "memory"); }
template <int Left> __device__ void wait_for_products(float (&sums)[128]) {
    asm volatile("wgmma.wait_group.sync.aligned %128;" : SUMS : "n"(Left) : "memory");
}

__device__ void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
__device__ void commit_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }
__device__ void wait_for_stores_to_read() { asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory"); }
__device__ void fence_for_tma() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
__device__ void sync_warpgroup(int group) { asm volatile("bar.sync %0, 128;" ::"r"(group + 1) : "memory"); }
"""
)
SHARED = {
    "a_tiles": ("bf16", 3, 128, 64),
    "b_tiles": ("bf16", 3, 256, 64),
    "c_tiles": ("bf16", 2, 4, 64, 64),  # for each warpgroup, four boxes side by side
}


@kernel(
    grid="min(cdiv(M, 128) * cdiv(N, 256), SM_COUNT)", block=384, min_blocks=1, shared=SHARED, preamble=INSTRUCTIONS
)
def gemm(
    a: Annotated[In[bf16, M, K], TensorMap(box=(128, 64), swizzle=128)],
    b: Annotated[In[bf16, N, K], TensorMap(box=(256, 64), swizzle=128)],
    c: Annotated[Out[bf16, M, N], TensorMap(box=(64, 64), swizzle=128)] = NEW,
) -> str:
    """`a @ b.T`. Every row must start on 16 bytes."""
    return r"""
    __shared__ Barrier full[STAGES], empty[STAGES];
    const int group = __shfl_sync(~0u, UNIT_POS / 128, 0), thread = UNIT_POS % 128;
    const int down = (M + 127) / 128, across = (N + 255) / 256, steps = (K + 63) / 64;
    // Tiles go in bands of 16 rows, so that those in progress share much of a and b in the L2 cache.
    const auto corner_of = [&](int tile) {
        const int first = tile / (16 * across) * 16, height = min(down - first, 16), rest = tile % (16 * across);
        return int2{256 * (rest / height), 128 * (first + rest % height)};
    };
    if (UNIT_POS < STAGES) {
        full[UNIT_POS].initialize(1);
        empty[UNIT_POS].initialize(2);
        fence_for_tma();  // so that it sees them
    }
    __syncthreads();

    Turn turn;
    if (group == 2) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
        for (int tile = CUBE_POS; tile < down * across && thread == 0; tile += CUBE_COUNT) {
            const int2 corner = corner_of(tile);
            for (int step = 0; step < steps; ++step, turn.advance()) {
                empty[turn.stage].wait(turn.parity ^ 1);  // on the first lap this passes at once
                full[turn.stage].arrive_expecting(STAGE_BYTES);
                load(a_tiles[turn.stage], a.map(), corner.y, 64 * step, full[turn.stage]);
                load(b_tiles[turn.stage], b.map(), corner.x, 64 * step, full[turn.stage]);
            }
        }
        return;
    }

    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    float sums[128];
    for (int tile = CUBE_POS; tile < down * across; tile += CUBE_COUNT) {
        int last_stage = 0;
        for (int step = 0; step < steps; ++step, last_stage = turn.stage, turn.advance()) {
            full[turn.stage].wait(turn.parity);
            fence_sums(sums);
            #pragma unroll
            for (int k = 0; k < 64; k += 16)
                multiply(sums, &a_tiles[turn.stage][64 * group][k], &b_tiles[turn.stage][0][k], step + k);
            commit_products();
            wait_for_products<1>(sums);  // this step stays in flight, and the last is done with its stage
            if (step && thread == 0) empty[last_stage].arrive();
        }
        wait_for_products<0>(sums);
        if (thread == 0) empty[last_stage].arrive();

        if (thread == 0) wait_for_stores_to_read();  // the last tile's
        sync_warpgroup(group);  // so the boxes are free
        #pragma unroll
        for (int k = 0; k < 128; k += 2) {
            const int row = thread / 32 * 16 + thread % 32 / 4 + k / 2 % 2 * 8, chunk = k / 4;
            bf16* pair = &c_tiles[group][chunk / 8][row][(chunk % 8 ^ row % 8) * 8 + thread % 4 * 2];
            *reinterpret_cast<__nv_bfloat162*>(pair) = __floats2bfloat162_rn(sums[k], sums[k + 1]);
        }
        fence_for_tma();  // so that it sees the sums
        sync_warpgroup(group);  // so the boxes are full
        if (thread == 0) {
            const int2 corner = corner_of(tile);
            for (int box = 0; box < 4; ++box)
                store(c.map(), corner.y + 64 * group, corner.x + 64 * box, c_tiles[group][box]);
            commit_stores();
        }
    }
    if (thread == 0) wait_for_stores_to_read();  // before the block's memory goes
    """


def main() -> None:
    device, rng = best_device(bf16), np.random.default_rng(0)
    a, b = rng.standard_normal((200, 328)).astype(bf16), rng.standard_normal((296, 328)).astype(bf16)
    c = gemm(device.put(a), device.put(b))
    np.testing.assert_allclose(device.get(c).astype(f32), a.astype(f32) @ b.astype(f32).T, rtol=2**-7, atol=1e-2)
    print(f"TMA and wgmma GEMM on {device.name}: {c.shape} matches NumPy")
    with sanitize():
        gemm(a, b)
    print("the sanitizer finds nothing")


if __name__ == "__main__":
    main()
