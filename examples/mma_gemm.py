"""A bf16 matrix product on tensor cores: `cp.async` three stages deep, swizzled tiles, `ldmatrix` and `mma.sync`.

With no GPU it runs through the PTX route, where the sanitizer checks each of its waits and barriers.
"""

import numpy as np
from device import best_device

from cubepack import NEW, In, Out, bf16, f32, kernel, sanitize
from cubepack.symbols import K, M, N

INSTRUCTIONS = r"""
constexpr int TILE = 64, STAGES = 3;

// A row of a tile is eight chunks of 16 bytes, which span all the banks. The chunks of each row are permuted
// differently, so that a column of eight, which is what ldmatrix reads, spans them too.
struct Tile {
    uint4 chunks[TILE][8];

    __device__ unsigned at(int row, int chunk) const { return __cvta_generic_to_shared(&chunks[row][chunk ^ row % 8]); }
};

// With nothing to read it writes zeros, which pad the matrix to whole tiles.
__device__ void copy_async(unsigned to, const bf16* from, int bytes) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes) : "memory");
}

__device__ void commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int Left> __device__ void wait_until_left() {
    asm volatile("cp.async.wait_group %0;" ::"n"(Left) : "memory");
}

__device__ void load_matrices(unsigned (&to)[4], unsigned from) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(from) : "memory");
}

__device__ void multiply(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}
"""


@kernel(grid=("cdiv(N, 64)", "cdiv(M, 64)"), block=128, preamble=INSTRUCTIONS)
def gemm(a: In[bf16, M, K], b: In[bf16, N, K], c: Out[f32, M, N] = NEW) -> str:
    """`a @ b.T`, for rows that are dense and start on 16 bytes. Each of four warps makes a quarter of a tile."""
    return r"""
    __shared__ Tile a_tiles[STAGES], b_tiles[STAGES];
    assert(a.stride(1) == 1 && b.stride(1) == 1);
    const int lane = UNIT_POS % 32, warp_top = UNIT_POS / 64 * 32, warp_left = UNIT_POS / 32 % 2 * 32;
    const Index top = CUBE_POS_Y * TILE, left = CUBE_POS_X * TILE, steps = (K + TILE - 1) / TILE;

    const auto fetch = [&](const Tile& tile, const auto& matrix, Index first_row, Index step) {
        for (int row = UNIT_POS / 8; row < TILE && step < steps; row += 16) {
            const Index column = step * TILE + UNIT_POS % 8 * 8;
            const bool inside = first_row + row < matrix.shape(0) && column < K;
            const bf16* from = inside ? &matrix(first_row + row, column) : &matrix(0, 0);
            copy_async(tile.at(row, UNIT_POS % 8), from, inside ? 2 * min(K - column, 8) : 0);
        }
    };
    const auto fetch_step = [&](Index step) {
        fetch(a_tiles[step % STAGES], a, top, step);
        fetch(b_tiles[step % STAGES], b, left, step);
        commit();  // also an empty group, so that the wait always counts the same
    };

    float sums[2][4][4] = {};
    for (int step = 0; step < STAGES - 1; ++step) fetch_step(step);
    for (Index step = 0; step < steps; ++step) {
        wait_until_left<STAGES - 2>();  // this thread's share of the step has come
        __syncthreads();                // so has everyone's, and the last step's tiles are free
        fetch_step(step + STAGES - 1);
        for (int chunk = 0; chunk < 8; chunk += 2) {
            unsigned x[2][4], y[2][4];
            #pragma unroll
            for (int i = 0; i < 2; ++i) {
                load_matrices(x[i], a_tiles[step % STAGES].at(warp_top + 16 * i + lane % 16, chunk + lane / 16));
                load_matrices(y[i], b_tiles[step % STAGES].at(warp_left + 16 * i + lane % 16, chunk + lane / 16));
            }
            #pragma unroll
            for (int n = 0; n < 8; ++n)
                multiply(sums[n / 4][n % 4], x[n / 4], y[n / 2 % 2][n % 2], y[n / 2 % 2][n % 2 + 2]);
        }
    }

    // The sums go out through the tiles' memory, so that each warp writes whole rows.
    auto& staged = reinterpret_cast<float (&)[TILE][TILE + 8]>(a_tiles);
    __syncthreads();
    #pragma unroll
    for (int n = 0; n < 32; ++n) {
        const int i = n / 16, j = n / 4 % 4, r = n % 4;
        staged[warp_top + 16 * i + lane / 4 + r / 2 * 8][warp_left + 8 * j + lane % 4 * 2 + r % 2] = sums[i][j][r];
    }
    __syncwarp();
    const int column = warp_left + lane;
    for (int row = warp_top; row < warp_top + 32; ++row)
        if (top + row < M && left + column < N) c(top + row, left + column) = staged[row][column];
    """


def main() -> None:
    device, rng = best_device(bf16), np.random.default_rng(0)
    a, b = rng.standard_normal((100, 328)).astype(bf16), rng.standard_normal((70, 328)).astype(bf16)
    c = gemm(device.put(a), device.put(b))
    np.testing.assert_allclose(device.get(c), a.astype(f32) @ b.astype(f32).T, atol=1e-3)
    print(f"mma.sync GEMM on {device.name}: {c.shape} matches NumPy")
    with sanitize():
        gemm(a, b)
    ways = max(line.conflict_ways or 0 for line in gemm.profile(a, b).lines if line.access == "load")
    print(f"the sanitizer finds nothing, and no load needs a bank more than {ways:g} time")


if __name__ == "__main__":
    main()
