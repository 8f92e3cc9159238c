"""Seconds for the first call of a CuTe tiled MMA on NumPy arrays."""

import json
import time

import numpy as np

import cubepack
from tests.ptx.headers import cute_options

from ..sources import source

if __name__ == "__main__":
    a, b = np.random.default_rng(0).integers(-4, 5, (2, 64, 32)).astype(np.float16)
    c, kernel = np.zeros((64, 64), np.float32), cubepack.RawKernel(source("cute_mma.cu"), "cute_mma", cute_options())
    start = time.perf_counter()
    kernel((1,), (128,), (a, b, c))
    seconds = time.perf_counter() - start
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.T.astype(np.float32))
    print(json.dumps(seconds))
