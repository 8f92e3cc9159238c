"""A matrix product through tiles in shared memory, with the tile's size tuned for the device."""

import numpy as np
from device import best_device

from cubepack import NEW, Const, In, Out, f32, kernel
from cubepack.symbols import K, M, N, T


@kernel(grid=("cdiv(N, TILE)", "cdiv(M, TILE)"), block=("TILE", "TILE"))
def matmul(a: In[T, M, K], b: In[T, K, N], c: Out[T, M, N] = NEW, TILE: Const[int] = 16) -> str:
    return r"""
    __shared__ Acc<T> a_tile[TILE][TILE], b_tile[TILE][TILE + 2];  // padded, to spread a column over the banks
    const Index x = UNIT_POS_X, y = UNIT_POS_Y, row = ABSOLUTE_POS_Y, column = ABSOLUTE_POS_X;
    // Neighbouring threads load neighbours in memory, also if b is transposed.
    const bool turned = b.stride(0) < b.stride(1);
    const Index down = turned ? x : y, across = turned ? y : x, source = column - x + across;
    Acc<T> sum = 0;
    for (Index start = 0; start < K; start += TILE) {
        a_tile[y][x] = row < M && start + x < K ? Acc<T>(a(row, start + x)) : 0;
        b_tile[down][across] = start + down < K && source < N ? Acc<T>(b(start + down, source)) : 0;
        __syncthreads();
        for (int k = 0; k < TILE; ++k) sum += a_tile[y][k] * b_tile[k][x];
        __syncthreads();
    }
    if (row < M && column < N) c(row, column) = T(sum);
    """


tuned_matmul = matmul.autotune({"TILE": (8, 16, 32)}, key=("M", "N", "K"))


def main() -> None:
    device, rng = best_device(), np.random.default_rng(0)
    a, b = rng.standard_normal((100, 70), f32), rng.standard_normal((90, 70), f32)
    operands = device.put(a), device.put(b).T  # the transpose is a view, and is read in place
    c = tuned_matmul(*operands)  # the first call times the candidates, unless the cache has the choice
    np.testing.assert_allclose(device.get(c), a @ b.T, atol=1e-4)
    print(f"matmul on {device.name}: {c.shape} matches NumPy")
    times = ", ".join(f"{1e6 * matmul.time(*operands, TILE=tile):.0f} us at {tile}" for tile in (8, 16, 32))
    print(f"tuning chose {tuned_matmul.best(*operands)}; a launch takes {times}")


if __name__ == "__main__":
    main()
