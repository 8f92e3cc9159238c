"""Where the examples run: on a GPU if CuPy finds one, and else on the CPU."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


class Cpu:
    name = "CPU"

    def put(self, array: NDArray[Any]) -> Any:
        return array.copy()

    def get(self, array: Any) -> NDArray[Any]:
        return np.asarray(array)

    def wait(self) -> None:
        """A launch on the CPU has finished when it returns."""


class Gpu:
    def __init__(self, cupy: Any) -> None:
        self.cupy = cupy
        self.name = f"CUDA ({cupy.cuda.runtime.getDeviceProperties(0)['name'].decode()})"

    def put(self, array: NDArray[Any]) -> Any:
        return self.cupy.asarray(array)

    def get(self, array: Any) -> NDArray[Any]:
        return np.asarray(array.get())

    def wait(self) -> None:
        self.cupy.cuda.get_current_stream().synchronize()


def best_device(dtype: DTypeLike = np.float32) -> Cpu | Gpu:
    try:
        import cupy

        cupy.empty(1, dtype)  # fails with no GPU, or for a dtype that this CuPy lacks
    except (ImportError, RuntimeError, ValueError):
        return Cpu()
    return Gpu(cupy)
