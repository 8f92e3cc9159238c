"""Seconds for a tiled matmul on Numba's CUDA simulator, which NUMBA_ENABLE_CUDASIM selects on import."""

import json
import sys
import time
from typing import Any

import numpy as np
from numba import cuda, float32

TILE = 16


@cuda.jit
def matmul(a: Any, b: Any, c: Any) -> None:
    tile_a = cuda.shared.array((TILE, TILE), float32)
    tile_b = cuda.shared.array((TILE, TILE), float32)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    col, row = cuda.grid(2)
    total = float32(0)
    for start in range(0, a.shape[1], TILE):
        tile_a[ty, tx] = a[row, start + tx]
        tile_b[ty, tx] = b[start + ty, col]
        cuda.syncthreads()
        for k in range(TILE):
            total += tile_a[ty, k] * tile_b[k, tx]
        cuda.syncthreads()
    c[row, col] = total


def matmul_seconds(size: int) -> float:
    a, b, c = np.random.default_rng(0).random((3, size, size), np.float32)
    start = time.perf_counter()
    matmul[(size // TILE, size // TILE), (TILE, TILE)](a, b, c)
    seconds = time.perf_counter() - start
    np.testing.assert_allclose(c, a @ b, rtol=1e-4)
    return seconds


if __name__ == "__main__":
    size, repeats = map(int, sys.argv[1:])
    print(json.dumps(min(matmul_seconds(size) for _ in range(repeats))))
