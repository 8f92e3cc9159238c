"""What a CUDA device is and allows."""

import functools
from collections.abc import Callable

from ..._native.launch.driver import Context, open_driver
from ...interop.cupy_package import cupy_module

# CUdevice_attribute
_L2_BYTES, _MAJOR, _MINOR, _COOPERATIVE_LAUNCH, _SHARED_OPT_IN, _CLUSTER_LAUNCH = 38, 75, 76, 95, 97, 120


def current_device() -> int:
    open_driver()
    return int(cupy_module().cuda.runtime.getDevice())


def native_device_getter() -> Callable[[], int]:
    getter: Callable[[], int] = cupy_module().cuda.runtime.getDevice
    return getter


class Device:
    def __init__(self, number: int) -> None:
        self.number = number
        self.context = Context(number)
        self.arch = f"sm_{self._attribute(_MAJOR)}{self._attribute(_MINOR)}"
        self.parameter_bytes = 32764 if cupy_module().cuda.runtime.driverGetVersion() >= 12010 else 4096

    def _attribute(self, attribute: int) -> int:
        return int(cupy_module().cuda.runtime.deviceGetAttribute(attribute, self.number))

    def shared_bytes(self) -> int:
        return self._attribute(_SHARED_OPT_IN)

    def l2_bytes(self) -> int:
        return self._attribute(_L2_BYTES)

    def has_clusters(self) -> bool:
        return bool(self._attribute(_CLUSTER_LAUNCH))

    def has_cooperative_launch(self) -> bool:
        return bool(self._attribute(_COOPERATIVE_LAUNCH))


@functools.cache
def device_numbered(number: int) -> Device:
    return Device(number)
