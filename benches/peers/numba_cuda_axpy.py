"""numba-cuda, with its launch configuration prebuilt."""

from typing import Any

import cupy
import numpy as np
from numba import cuda

from ..operands import BLOCK, axpy_operands
from ..timing import Case


@cuda.jit
def axpy(a: Any, x: Any, y: Any, out: Any) -> None:
    r, c = divmod(cuda.grid(1), out.shape[1])
    if r < out.shape[0]:
        out[r, c] = a * x[r, c] + y[r, c]


def cases() -> list[Case]:
    cuda.config.CUDA_LOW_OCCUPANCY_WARNINGS = False
    arrays = axpy_operands(cupy)
    own_arrays = {name: cuda.as_cuda_array(array, sync=False) for name, array in arrays.items()}
    names = {"axpy": axpy[arrays["out"].size // BLOCK, BLOCK], "a": np.float32(2)}
    return [
        Case("numba-cuda, its own arrays", "axpy(a, x, y, out)", names | own_arrays),
        Case("numba-cuda, CuPy arrays", "axpy(a, x, y, out)", names | arrays),
    ]
