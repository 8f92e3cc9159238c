"""What a CUDA device is and allows."""

import contextlib
import functools
from collections.abc import Callable
from importlib.util import find_spec

from ..._native.launch import driver
from ..._native.values.limits import MAX_PARAMETER_BYTES

# CUdevice_attribute
_MULTIPROCESSORS, _L2_BYTES, _MAJOR, _MINOR = 16, 38, 75, 76
_COOPERATIVE_LAUNCH, _SHARED_OPT_IN, _CLUSTER_LAUNCH = 95, 97, 120
_OLD_PARAMETER_BYTES = 4096  # the limit before CUDA 12.1
_HOST = -1


def current_device() -> int:
    driver.open_driver()
    return driver.current_device()


def native_device_getter() -> Callable[[], int]:
    """A thread with no context is on device 0, or on the CPU if no package for a GPU was installed."""
    for package in ("cuda", "cupy"):
        with contextlib.suppress(ImportError):
            if find_spec(package):
                return driver.current_device
    return functools.partial(driver.current_device, _HOST)


class Device:
    def __init__(self, number: int) -> None:
        self.number = number
        self.context = driver.Context(number)
        self.arch = f"sm_{self.context.attribute(_MAJOR)}{self.context.attribute(_MINOR)}"
        self.parameter_bytes = MAX_PARAMETER_BYTES if driver.driver_version() >= 12010 else _OLD_PARAMETER_BYTES

    def multiprocessors(self) -> int:
        return self.context.attribute(_MULTIPROCESSORS)

    def shared_bytes(self) -> int:
        return self.context.attribute(_SHARED_OPT_IN)

    def l2_bytes(self) -> int:
        return self.context.attribute(_L2_BYTES)

    def has_clusters(self) -> bool:
        return bool(self.context.attribute(_CLUSTER_LAUNCH))

    def has_cooperative_launch(self) -> bool:
        return bool(self.context.attribute(_COOPERATIVE_LAUNCH))


@functools.cache
def device_numbered(number: int) -> Device:
    return Device(number)
