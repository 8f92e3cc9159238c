"""The arrays that contenders share."""

from types import ModuleType
from typing import Any

import numpy as np

SHAPE = (64, 128)
BLOCK = 256


def axpy_operands(
    library: ModuleType, shape: tuple[int, int] = SHAPE, transposed: bool = True, dtype: Any = np.float32
) -> dict[str, Any]:
    """`x`, `y` and `out` from NumPy or CuPy; `y` is the one that may be a transposed view."""
    random = np.random.default_rng(0)

    def array(shape: tuple[int, ...]) -> Any:
        return library.asarray(random.random(shape, np.float32).astype(dtype, copy=False))

    return {"x": array(shape), "y": array(shape[::-1]).T if transposed else array(shape), "out": array(shape)}
