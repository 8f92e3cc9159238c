"""Which device a raw kernel is for, where its arrays do not say."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._native.launch.tensor_maps import MappedArray
from .._native.raw.kernel import device_number
from ..backends import HOST, device_getter

_DLPACK_CUDA = (2, 13)


def chosen_device(device: object, who: str) -> int:
    return device_getter()() if device is None else device_number(device, who)


def gpu_in_use() -> int | None:
    """The current device, if this thread already uses it. Asking starts nothing, so a later fork is safe."""
    try:
        started = sys.modules["cupy"].cuda.driver.ctxGetCurrent()
    except (KeyError, AttributeError, RuntimeError):  # no CuPy, no driver, or one that has not been started
        return None
    return device_getter()() if started else None


def likely_device(args: Iterable[Any]) -> int:
    """A guess from before the parameters are known. A wrong one costs only a compilation."""
    on_host = False
    for argument in (each.array if isinstance(each, MappedArray) else each for each in args):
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
