"""Which device a raw kernel is for, where its arrays do not say."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .._native.raw import device_number
from ..backends import HOST
from ..errors import BackendError
from ..extras import cupy_module

_DLPACK_CUDA = (2, 13)


@functools.cache
def device_getter() -> Callable[[], int]:
    """Gives CuPy's current device, or the CPU if there is no GPU to use. It runs no Python code."""
    from ..cuda.device import current_device

    try:
        current_device()
    except BackendError:
        return HOST.__int__
    getter: Callable[[], int] = cupy_module().cuda.runtime.getDevice
    return getter


def chosen_device(device: object, who: str) -> int:
    return device_getter()() if device is None else device_number(device, who)


def likely_device(args: Iterable[Any]) -> int:
    """A guess from before the parameters are known. A wrong one costs only a compilation."""
    on_host = False
    for argument in args:
        if isinstance(argument, np.ndarray):
            on_host |= argument.dtype.kind != "V" or argument.size != 1  # else probably a struct, by value
        elif hasattr(argument, "device_id") and hasattr(argument, "ptr"):
            return int(argument.device_id)
        elif hasattr(argument, "__dlpack_device__"):
            try:
                kind, number = argument.__dlpack_device__()
            except Exception:  # the reader will refuse it, and say why
                kind = None
            if kind in _DLPACK_CUDA:
                return int(number)
            on_host = True
        elif hasattr(argument, "__cuda_array_interface__"):
            return device_getter()()
    return HOST if on_host else device_getter()()
