"""The little that a convolution asks of an array before the launcher reads it."""

from typing import Any

import numpy as np

from .window import Shape

_IS_NARROW = {"float16": True, "bfloat16": True, "float32": False, "float64": False}


def shape_of(name: str, array: Any) -> Shape:
    if not hasattr(array, "shape") or not hasattr(array, "dtype"):
        raise TypeError(f"{name} must be an array with a shape and a dtype, not {type(array).__name__}")
    return tuple(array.shape)


def is_narrow(name: str, array: Any) -> bool:
    """Whether its elements are f16 or bf16."""
    dtype = getattr(array.dtype, "name", None) or str(array.dtype).removeprefix("torch.")
    if dtype not in _IS_NARROW:
        raise TypeError(f"{name} has dtype {dtype}, but must be f16, bf16, f32 or f64")
    return _IS_NARROW[dtype]


def empty_like(name: str, array: Any, shape: Shape) -> Any:
    """In C order, with the array's library, device and dtype."""
    if isinstance(array, np.ndarray):
        return np.empty(shape, array.dtype)
    libraries = {cls.__module__.partition(".")[0] for cls in type(array).__mro__}
    if "torch" in libraries:
        return array.new_empty(shape)
    if "cupy" in libraries:
        import cupy

        with array.device:
            return cupy.empty(shape, array.dtype)
    raise TypeError(f"out must be given, since {name} is not an array of NumPy, CuPy or torch")
