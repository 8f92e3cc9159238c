"""Copying a launch's arrays and variables to where the sanitizer runs it, and back."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from ..._native.launch.cuda import CudaExecutable
from ..._native.launch.driver import RelaxedCapture
from ...errors import LaunchError
from ...interop.cupy_package import cupy_module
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
        self._executable, self._streams = executable, streams
        self._runtime = cupy_module().cuda.runtime

    def __enter__(self) -> None:
        with self._on_device():
            streams = self._streams or [cupy_module().cuda.get_current_stream(self._executable.context.device).ptr]
            if any(map(CudaExecutable.is_capturing, streams)):
                raise ValueError(
                    f"{self._executable.name}(): a sanitized launch runs at once, so it cannot be captured"
                )
            self._runtime.deviceSynchronize()

    def __exit__(self, *exception: object) -> None:
        with self._on_device():
            self._runtime.deviceSynchronize()

    def fetch(self, group: Group) -> None:
        self.copy(group.start + group.shift, group.start, group.size, to_device=False)

    def store(self, group: Group) -> None:
        if any(argument.writable for argument in group.arguments):
            self.copy(group.start, group.start + group.shift, group.size, to_device=True)

    def address_of(self, variable: Any) -> int:
        return int(variable.ptr)

    def copy(self, to: int, source: int, size: int, to_device: bool) -> None:
        runtime = self._runtime
        if size:
            with self._on_device():
                runtime.memcpy(
                    to, source, size, runtime.memcpyHostToDevice if to_device else runtime.memcpyDeviceToHost
                )

    @contextlib.contextmanager
    def _on_device(self) -> Iterator[None]:
        try:
            with self._executable.context, RelaxedCapture():
                yield
        except self._runtime.CUDARuntimeError as error:
            raise LaunchError(f"{self._executable.name}(): {error}") from None
