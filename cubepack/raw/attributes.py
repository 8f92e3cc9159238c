"""A kernel's CUDA function attributes, under CuPy's names. They are those of the current device."""

import operator
from typing import Protocol, Self, cast, overload

from .._native.launch.executable import Executable
from ..backends import backend_for, device_getter
from ..backends.base import CARVEOUT, MAX_DYNAMIC_SHARED, STATIC_SHARED, Function
from ..backends.limits import check_shared_memory


class _Kernel(Protocol):
    @property
    def name(self) -> str: ...
    def _executable(self, device: int) -> Executable: ...


def current_function(kernel: _Kernel) -> Function:
    return cast(Function, kernel._executable(device_getter()()))


class Attribute:
    def __init__(self, number: int) -> None:
        self.number = number

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, kernel: None, owner: type) -> Self: ...
    @overload
    def __get__(self, kernel: _Kernel, owner: type) -> int: ...
    def __get__(self, kernel: _Kernel | None, owner: type) -> Self | int:
        return self if kernel is None else current_function(kernel).attribute(self.number)

    def __set__(self, kernel: _Kernel, value: int) -> None:
        if self.number not in (MAX_DYNAMIC_SHARED, CARVEOUT):
            raise AttributeError(f"{kernel.name}(): {self.name} is read-only")
        function, value = current_function(kernel), operator.index(value)
        if self.number == CARVEOUT and not -1 <= value <= 100:
            raise ValueError(f"{kernel.name}(): {self.name} is {value}, but must be a percentage or -1")
        if self.number == MAX_DYNAMIC_SHARED:
            if value < 0:
                raise ValueError(f"{kernel.name}(): {self.name} is {value}, but cannot be negative")
            limit = backend_for(device_getter()()).shared_limit()
            check_shared_memory(kernel.name, value, function.attribute(STATIC_SHARED), limit)
        function.set_attribute(self.number, value)
