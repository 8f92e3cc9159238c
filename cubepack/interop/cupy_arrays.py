"""CuPy's arrays: read from their struct if that is shown to agree with their attributes, else by those."""

import contextlib
import functools
from typing import Any

import numpy as np

from .._native.arrays.allocators import CupyAllocator
from .._native.arrays.readers import CupyReader, Loan, Reader
from ..switches import is_on
from .cupy_package import cupy_module
from .cupy_streams import cupy_stream


class _AttributeReader(Reader):
    def __init__(self) -> None:
        super().__init__(CupyAllocator(cupy_module()), True)
        self._cuda = cupy_module().cuda

    def describe(self, array: Any, label: str) -> Loan:
        memory = array.data
        return Loan(memory.ptr, array.shape, array.strides, array.dtype, memory.device_id, True)

    def current_stream(self, device: int) -> int:
        return int(self._cuda.get_current_stream(device).ptr)


def _struct_is_as_expected() -> bool:
    """Tries arrays over made-up addresses, which need no driver and are never touched."""
    cupy = cupy_module()
    samples = [((2, 3, 5), (240, -40, 8), np.float32, 3), ((7,), (16,), np.float64, 1), ((), (), np.int8, 0)]
    for shape, strides, dtype, device in samples:
        memory = cupy.cuda.UnownedMemory(0x7000_0000, 4096, None, device)
        array = cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, 1024), strides)
        if not CupyReader.matches(array):
            return False
    return True


@functools.cache
def cupy_reader() -> Reader:
    # A later CuPy may change what is private.
    with contextlib.suppress(ImportError, AttributeError, TypeError, ValueError):
        if not is_on("CUBEPACK_PUBLIC_API_ONLY") and (streams := cupy_stream()) and _struct_is_as_expected():
            return CupyReader(CupyAllocator(cupy_module()), streams)
    return _AttributeReader()


def uses_public_api() -> bool:
    return not isinstance(cupy_reader(), CupyReader)
