"""A subject compiled with instrumentation and loaded, and the memory that it brings along."""

import ctypes
import os
import threading
from collections.abc import Iterator

import numpy as np

from ..._native.launch.executable import Executable
from ...backends.base import Artifact
from ...backends.cpu.elf import constant_spans, read_symbols
from ...backends.cpu.instrumented import compile_instrumented
from ...backends.cpu.module import CpuModule
from ...backends.cpu.raw import is_users_variable
from ...backends.names import source_name
from .lines import Lines
from .memory import GLOBAL, PRIVATE, SHARED, Area, bytes_at
from .subjects import Subject, subject_of

_ORIGIN, _THREAD_INDEX = "cubepack_state_origin", "cubepack_state_thread_index"
_EXTERN_SHARED, _HOOKS = "cubepack_state_extern_shared", "cubepack_hooks"
_NOT_SHARED = ("cubepack_state_", "_ZGV", "__tls_guard")

_modules: dict[str, "Library"] = {}
_locks: dict[int, threading.RLock] = {}
os.register_at_fork(after_in_child=_locks.clear)


def instrumented(executable: Executable, profiles: bool) -> tuple[Subject, "Library", Lines]:
    """Builds the executable's instrumented twin on first use, and keeps that with it."""
    built: dict[bool, tuple[Subject, Library, Lines]] = vars(executable).setdefault("_instrumented", {})
    if profiles not in built:
        subject = subject_of(executable.name, executable.origin)
        key, artifact = compile_instrumented(subject.unit, optimized=not profiles)
        library = _modules.get(key) or _modules.setdefault(key, Library(artifact))
        built[profiles] = subject, library, Lines(artifact.binary, library.base, subject)
    return built[profiles]


class Library(CpuModule):
    def __init__(self, artifact: Artifact) -> None:
        super().__init__(artifact)
        symbols = [symbol for symbol in read_symbols(self.binary) if symbol.defined and symbol.size]
        self.hooks = self.address(_HOOKS)
        self.base = self.hooks - next(symbol.offset for symbol in symbols if symbol.name == _HOOKS)
        self._end = self.base + max(symbol.offset + symbol.size for symbol in symbols)
        self._thread_locals = {symbol.name: symbol for symbol in symbols if symbol.thread_local}
        self._origin = ctypes.CFUNCTYPE(ctypes.c_size_t)(self.address("cubepack_thread_origin"))
        constants = constant_spans(self.binary)
        self._fixed = [Area("", self.base + start, size, PRIVATE) for start, size in constants]
        self.variables: dict[str, Area] = {}  # those of the user's whose values mean the same anywhere, by symbol
        for symbol in symbols:
            if symbol.is_variable and not any(0 <= symbol.offset - start < size for start, size in constants):
                space = GLOBAL if is_users_variable(symbol) else PRIVATE
                self._fixed.append(Area(_short_name(symbol.name), self.base + symbol.offset, symbol.size, space))
                if space == GLOBAL and not self._points_inside(self._fixed[-1]):
                    self.variables[symbol.name] = self._fixed[-1]

    @property
    def lock(self) -> threading.RLock:
        """For its variables, which all threads share."""
        return _locks.setdefault(self.base, threading.RLock())

    @property
    def has_extern_shared(self) -> bool:
        return _EXTERN_SHARED in self._thread_locals

    def thread_index(self) -> int:
        return self._thread_address(_THREAD_INDEX) if _THREAD_INDEX in self._thread_locals else 0

    def areas(self, dynamic_shared_bytes: int) -> Iterator[Area]:
        """Its constants, variables and shared arrays, at the addresses that they have on the calling thread."""
        yield from self._fixed
        for name, symbol in self._thread_locals.items():
            start = self._thread_address(name)
            if name == _EXTERN_SHARED:
                yield Area("the extern __shared__ array", start, dynamic_shared_bytes, SHARED, unwritten=True)
            elif name.startswith(_NOT_SHARED):
                yield Area("", start, symbol.size, PRIVATE)
            else:
                yield Area(_short_name(name), start, symbol.size, SHARED, unwritten=True)

    def _points_inside(self, variable: Area) -> bool:
        words = bytes_at(variable.start, variable.size // 8 * 8).view(np.int64)
        return bool(((words >= self.base) & (words < self._end)).any())

    def _thread_address(self, name: str) -> int:
        return int(self._origin()) - self._thread_locals[_ORIGIN].offset + self._thread_locals[name].offset


def _short_name(symbol: str) -> str:
    return source_name(symbol).rpartition("::")[2]
