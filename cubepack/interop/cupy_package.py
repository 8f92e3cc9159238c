"""The libraries that only a GPU needs."""

from importlib import import_module
from typing import Any

from ..errors import BackendError

INSTALL = "install cubepack with its cuda13 extra, or cuda12 for a CUDA 12 driver: pip install '.[cuda13]'"


def cupy_module() -> Any:
    try:
        return import_module("cupy")
    except ImportError as error:
        raise BackendError(f"launching on a GPU needs CuPy ({error}); {INSTALL}") from error
