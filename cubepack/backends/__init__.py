"""Compiling, caching and loading. Only `cpu` and `cuda`, the two implementations of `Backend`, know their device."""

import functools
from collections.abc import Callable

from ..codegen.dialect import Dialect
from ..errors import BackendError
from ..lazy_imports import importing
from .base import Backend

HOST = -1  # the device number of host memory


@functools.cache
def backend_for(target: int | str) -> Backend:
    """Of a device's number, or of an architecture such as "sm_90", for which code is only compiled."""
    with importing:
        if target == HOST:
            from .cpu.backend import CpuBackend

            return CpuBackend()
        from .cuda.backend import CudaBackend

        return CudaBackend(target)


def default_device(dialect: Dialect) -> int:
    """Where code in this dialect runs when no array says."""
    if dialect is Dialect.CPU:
        return HOST
    with importing:
        from .cuda.device import current_device

    return current_device()


@functools.cache
def device_getter() -> Callable[[], int]:
    """Gives the current CUDA device, or the CPU if there is no GPU to use. It runs no Python code."""
    try:
        default_device(Dialect.CUDA)
    except BackendError:
        return HOST.__int__
    from .cuda.device import native_device_getter

    return native_device_getter()
