"""One source on each device that it is used on. A module and its kernels share this."""

from collections.abc import Callable
from typing import TextIO

from ..backends import HOST, backend_for
from ..backends.base import RawProgram
from ..codegen.raw_source import RawSource
from ..errors import BackendError, CompileError
from .devices import gpu_in_use


class Programs:
    def __init__(self, source: RawSource, who: str) -> None:
        self.source, self._who = source, who
        self._by_device: dict[int, RawProgram] = {}

    def on(self, device: int) -> RawProgram:
        if device not in self._by_device:
            self._by_device.setdefault(device, backend_for(device).raw_program(self.source, self._who))
        return self._by_device[device]

    def check_early(self, name: str) -> None:
        """Fails when CuPy would, if a GPU is in use. Code that only the CPU can run may still be meant for it."""
        if (device := gpu_in_use()) is None:
            return
        try:
            self.on(device).find(name)
        except (CompileError, BackendError) as error:
            try:
                self.on(HOST).find(name)
            except (CompileError, BackendError):
                raise error from None


def write_log(log_stream: TextIO | None, build: Callable[[], object], log: Callable[[], str]) -> None:
    """Builds, and writes all that the compiler said, whether or not it failed."""
    try:
        build()
    except CompileError as error:
        if log_stream is not None:
            print(error.log or error, file=log_stream)
        raise
    if log_stream is not None and (text := log()):
        print(text, file=log_stream)
