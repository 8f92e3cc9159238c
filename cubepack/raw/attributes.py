"""A kernel's CUDA function attributes, under CuPy's names. They are those of the current device."""

import operator
from typing import TYPE_CHECKING, Any, Self, overload

from ..backends import HOST
from ..limits import H100_SHARED_BYTES, STATIC_SHARED_BYTES, check_shared_memory
from .devices import device_getter

if TYPE_CHECKING:
    from .kernel import RawKernel

# CUfunction_attribute
MAX_THREADS, STATIC_SHARED, MAX_DYNAMIC_SHARED, CARVEOUT = 0, 1, 8, 9


class Attribute:
    def __init__(self, number: int) -> None:
        self.number = number

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, kernel: None, owner: type) -> Self: ...
    @overload
    def __get__(self, kernel: "RawKernel", owner: type) -> int: ...
    def __get__(self, kernel: "RawKernel | None", owner: type) -> Self | int:
        if kernel is None:
            return self
        device = device_getter()()
        executable: Any = kernel._executable(device)
        if device != HOST:
            return int(executable.attribute(self.number))
        static: int = executable.static_shared_bytes
        known = {MAX_THREADS: 1024, STATIC_SHARED: static, MAX_DYNAMIC_SHARED: STATIC_SHARED_BYTES - static}
        return int(vars(kernel).get(self.name, known.get(self.number, -1)))

    def __set__(self, kernel: "RawKernel", value: int) -> None:
        if self.number not in (MAX_DYNAMIC_SHARED, CARVEOUT):
            raise AttributeError(f"{kernel.name}(): {self.name} is read-only")
        device, value = device_getter()(), operator.index(value)
        executable: Any = kernel._executable(device)
        if self.number == CARVEOUT and not -1 <= value <= 100:
            raise ValueError(f"{kernel.name}(): {self.name} is {value}, but must be a percentage or -1")
        if self.number == MAX_DYNAMIC_SHARED:
            if value < 0:
                raise ValueError(f"{kernel.name}(): {self.name} is {value}, but cannot be negative")
            limit = H100_SHARED_BYTES if device == HOST else executable.device.shared_bytes()
            check_shared_memory(kernel.name, value, executable.static_shared_bytes, limit)
        if device == HOST:
            vars(kernel)[self.name] = value
            return
        executable.set_attribute(self.number, value)
        if self.number == MAX_DYNAMIC_SHARED:
            executable.shared_ready = value  # a launch that needs more raises it again
