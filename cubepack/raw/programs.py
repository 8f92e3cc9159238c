"""One source on each device that it is used on. A module and its kernels share this."""

import functools
from collections.abc import Callable
from typing import TextIO

from .._native.launch.observer import current_observer
from ..backends import HOST, backend_for
from ..backends.base import RawProgram
from ..backends.templates import advising_of_templates
from ..codegen.raw_source import RawSource
from ..errors import BackendError, CompileError
from .devices import chosen_device, gpu_in_use


class Programs:
    def __init__(self, source: RawSource, who: str) -> None:
        self.source, self._who = source, who
        self._by_device: dict[int, RawProgram] = {}

    def on(self, device: int) -> RawProgram:
        if device not in self._by_device:
            self._by_device.setdefault(device, backend_for(device).raw_program(self.source, self._who))
        return self._by_device[device]

    def compile(
        self, name: str | None, log_stream: TextIO | str | None, arch: str | None, device: object
    ) -> RawProgram:
        """One kernel, or with None the module. An architecture may come first, as it does for a decorated kernel."""
        if isinstance(log_stream, str) and arch is None:
            log_stream, arch = None, log_stream
        if isinstance(log_stream, str) or not isinstance(arch, str | None) or (arch and device is not None):
            raise TypeError(f"{self._who}.compile() takes a stream for the log, and either arch='sm_90' or device=")
        if arch is None:
            program = self.on(chosen_device(device, f"{self._who}.compile"))
        else:
            program = backend_for(arch).raw_program(self.source, self._who)
        build = (
            program.load if name is None else functools.partial(program.parameters if arch else program.kernel, name)
        )
        with advising_of_templates(self.source, name):
            _write_log(log_stream, build, lambda: program.log(name))
        if export := current_observer():
            export.see_raw(self.source, name)
        return program

    def check_early(self, name: str) -> None:
        """Fails when CuPy would, if a GPU is in use. Code that only the CPU can run may still be meant for it."""
        if (device := gpu_in_use()) is None:
            return
        try:
            with advising_of_templates(self.source, name):
                self.on(device).find(name)
        except (CompileError, BackendError) as error:
            try:
                self.on(HOST).find(name)
            except (CompileError, BackendError):
                raise error from None


def _write_log(log_stream: TextIO | None, build: Callable[[], object], log: Callable[[], str]) -> None:
    """Builds, and writes all that the compiler said, whether or not it failed."""
    try:
        build()
    except CompileError as error:
        if log_stream is not None:
            print(error.log or error, file=log_stream)
        raise
    if log_stream is not None and (text := log()):
        print(text, file=log_stream)
