"""Copying a launch's arrays and variables to where the sanitizer runs it, and back."""

from collections.abc import Iterable
from typing import Any

from ..._native.launch.cuda import CudaExecutable
from ..._native.launch.driver import RelaxedCapture
from ..._native.launch.streams import Stream, default_stream
from .memory import Group, bytes_at


class HostMirror:
    """Item by item, so that the gaps in a view are neither read nor written."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        pass

    def fetch(self, group: Group) -> None:
        for argument in group.arguments:
            argument.items(group.shift)[...] = argument.items()

    def store(self, group: Group) -> None:
        for argument in group.arguments:
            if argument.writable:
                argument.items()[...] = argument.items(group.shift)

    def address_of(self, variable: Any) -> int:
        return int(variable.ctypes.data)

    def copy(self, to: int, source: int, size: int, to_device: bool) -> None:
        bytes_at(to, size)[...] = bytes_at(source, size)


class DeviceMirror(HostMirror):
    """The device is idle before the launch, and has the results after it, so every stream is in order."""

    def __init__(self, executable: CudaExecutable, streams: Iterable[int]) -> None:
        self._context, self._name, self._streams = executable.context, executable.name, streams

    def __enter__(self) -> None:
        if any(map(self._context.is_capturing, self._streams or [default_stream(self._context.device)])):
            raise ValueError(f"{self._name}(): a sanitized launch runs at once, so it cannot be captured")
        with RelaxedCapture():
            self._context.synchronize(self._name)

    def fetch(self, group: Group) -> None:
        self.copy(group.start + group.shift, group.start, group.size, to_device=False)

    def store(self, group: Group) -> None:
        if any(argument.writable for argument in group.arguments):
            self.copy(group.start, group.start + group.shift, group.size, to_device=True)

    def address_of(self, variable: Any) -> int:
        return int(variable.ptr)

    def copy(self, to: int, source: int, size: int, to_device: bool) -> None:
        if size:
            with self._context, RelaxedCapture():
                (stream := Stream(0, self._name)).copy(to, source, size)
                stream.synchronize()
