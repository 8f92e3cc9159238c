"""CuPy's arrays: read from their struct if that is shown to agree with their attributes, else by those."""

import functools
import os
from importlib import import_module
from typing import Any

import numpy as np

from .._native.readers import CupyReader, Loan, Reader


def _allocate(like: object, shape: tuple[int, ...], dtype: np.dtype[Any], device: int, transposed: bool) -> Any:
    cupy = import_module("cupy")
    with cupy.cuda.Device(device):
        array = cupy.ndarray(shape, dtype)
    return array.T if transposed else array


class _AttributeReader(Reader):
    def __init__(self) -> None:
        super().__init__(_allocate, True)
        self._cuda = import_module("cupy").cuda

    def describe(self, array: Any, label: str) -> Loan:
        memory = array.data
        return Loan(memory.ptr, array.shape, array.strides, array.dtype, memory.device_id, True)

    def current_stream(self, device: int) -> int:
        return int(self._cuda.get_current_stream(device).ptr)


def _struct_is_as_expected() -> bool:
    """Tries arrays over made-up addresses, which need no driver and are never touched."""
    cupy = import_module("cupy")
    samples = [((2, 3, 5), (240, -40, 8), np.float32, 3), ((7,), (16,), np.float64, 1), ((), (), np.int8, 0)]
    for shape, strides, dtype, device in samples:
        memory = cupy.cuda.UnownedMemory(0x7000_0000, 4096, None, device)
        array = cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, 1024), strides)
        if not CupyReader.matches(array):
            return False
    return True


def _fast_reader() -> Reader | None:
    exported = getattr(import_module("cupy_backends.cuda.stream"), "__pyx_capi__", {})
    for name, signature, takes_device in (
        ("get_stream_ptr", '"intptr_t (int)"', True),
        ("get_current_stream_ptr", '"intptr_t (void)"', False),
    ):
        if signature in repr(exported.get(name)) and _struct_is_as_expected():
            return CupyReader(_allocate, exported[name], takes_device)
    return None


@functools.cache
def cupy_reader() -> Reader:
    if os.environ.get("CUBEPACK_PUBLIC_API_ONLY", "0") not in ("", "0"):
        return _AttributeReader()
    try:
        return _fast_reader() or _AttributeReader()
    except (ImportError, AttributeError, TypeError, ValueError):  # a later CuPy may change what is private
        return _AttributeReader()


def uses_public_api() -> bool:
    return not isinstance(cupy_reader(), CupyReader)
