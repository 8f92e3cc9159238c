"""The libraries that only a GPU needs."""

import functools
from importlib import import_module
from typing import Any

from ..errors import BackendError

INSTALL = "install cubepack with its cuda13 extra, or cuda12 for a CUDA 12 driver: pip install '.[cuda13]'"
FLOOR = (13, 6)


@functools.cache
def cupy_module() -> Any:
    try:
        cupy = import_module("cupy")
    except ImportError as error:
        raise BackendError(f"launching on a GPU needs CuPy ({error}); {INSTALL}") from error
    if tuple(map(int, cupy.__version__.split(".")[:2])) < FLOOR:
        raise BackendError(
            f"found CuPy {cupy.__version__}, but cubepack needs {FLOOR[0]}.{FLOOR[1]} or later; {INSTALL}"
        )
    return cupy
