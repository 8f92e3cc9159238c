"""Importing CuPy, which only its own arrays and the objects that a raw module hands out need."""

import functools
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..errors import BackendError

INSTALL = "install cubepack with its cuda13 extra, or cuda12 for a CUDA 12 driver: pip install '.[cuda13]'"
FLOOR = (13, 6)


@functools.cache
def cupy_module() -> Any:
    try:
        cupy = import_module("cupy")
    except ImportError as error:
        raise BackendError(f"this needs CuPy ({error}); {INSTALL}") from error
    if tuple(map(int, cupy.__version__.split(".")[:2])) < FLOOR:
        raise BackendError(
            f"found CuPy {cupy.__version__}, but cubepack needs {FLOOR[0]}.{FLOOR[1]} or later; {INSTALL}"
        )
    return cupy


def cupy_headers() -> list[Path]:
    """The folder from which a raw kernel includes <cupy/...>, if CuPy is installed. It is not imported for that."""
    try:
        spec = find_spec("cupy")
    except ImportError:
        return []
    return [Path(spec.origin).parent / "_core" / "include"] if spec and spec.origin else []
