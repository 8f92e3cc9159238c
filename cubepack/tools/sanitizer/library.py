"""A subject compiled with instrumentation and loaded, and the memory that it brings along."""

import ctypes
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from ..._native.launch.executable import Executable
from ...backends.base import Artifact
from ...backends.cpu.elf import constant_spans, read_symbols
from ...backends.cpu.instrumented import GAP_BYTES, frames_at
from ...backends.cpu.module import CpuModule
from ...backends.cpu.routes import always_ptx
from ...backends.cpu.survey import is_users_variable
from ...backends.names import source_name
from .lines import Frames, Lines
from .memory import GLOBAL, PRIVATE, SHARED, Area, bytes_at
from .results import Route
from .subjects import Subject, on_its_route, subject_of

_ORIGIN, _THREAD_INDEX = "cubepack_state_origin", "cubepack_state_thread_index"
_EXTERN_SHARED, _HOOKS = "cubepack_state_extern_shared", "cubepack_hooks"
_NOT_SHARED = ("cubepack_state_", "_ZGV", "__tls_guard")
_PTX_SHARED_WINDOW = 256 << 10  # see backends/cpu/ptx/shared_layout.py
_NOT_THE_USERS_IN_PTX = ("$", "__", "_ZT", "cubepack_")

_modules: dict[str, "Library"] = {}
_locks: dict[int, threading.RLock] = {}
os.register_at_fork(after_in_child=_locks.clear)


def instrumented(executable: Executable, profiles: bool, ptx: bool) -> tuple[Subject, "Library", Lines]:
    """Builds the executable's instrumented twin on first use, and keeps that with it."""
    name, origin = executable.name, executable.origin

    def build(route: Route) -> tuple[Subject, Library, Lines]:
        subject = subject_of(name, origin, route, profiles)
        key, artifact = subject.compile()
        kind = PtxLibrary if route == "ptx" else SourceLibrary
        library = _modules.get(key) or _modules.setdefault(key, kind(artifact))
        return subject, library, Lines(library.frames_at, subject)

    built: dict[object, tuple[Subject, Library, Lines]] = vars(executable).setdefault("_instrumented", {})
    if (request := (profiles, ptx or always_ptx())) not in built:
        route: Route | None = "ptx" if request[1] else getattr(executable, "route", None)
        built[request] = on_its_route(name, origin, route, build)
    return built[request]


class Library(CpuModule, ABC):
    def __init__(self, artifact: Artifact) -> None:
        super().__init__(artifact)
        self.hooks = self.address(_HOOKS)
        self.marks_returns = True
        self.variables: dict[str, Area] = {}  # those of the user's whose values mean the same anywhere, by symbol

    @property
    def lock(self) -> threading.RLock:
        """For its variables, which all threads share."""
        return _locks.setdefault(self.hooks, threading.RLock())

    @abstractmethod
    def entry(self, subject: Subject) -> int:
        """The address of the function that runs blocks."""

    @abstractmethod
    def room_for_shared(self, dynamic_bytes: int) -> int:
        """How many bytes it needs at the address that it gets for dynamic shared memory."""

    @abstractmethod
    def areas(self, subject: Subject, dynamic_shared: int, dynamic_bytes: int) -> Iterator[Area]:
        """Its constants, variables and shared arrays, at the addresses that they have on the calling thread."""

    @abstractmethod
    def frames_at(self, addresses: Sequence[int]) -> Sequence[Frames]:
        """The lines of each of the places that its hooks were called from."""

    def encloses(self, address: int, areas: Sequence[Area]) -> bool:
        """Whether it is among its variables and shared arrays, or in the gap after the last."""
        return False

    def thread_origin(self) -> int:
        """The address of a function that finds its thread-local storage, or 0 if none of that matters."""
        return 0

    def thread_index(self) -> int:
        """The address of a `threadIdx` that the sanitizer must restore after a wait, or 0."""
        return 0


class PtxLibrary(Library):
    """Its shared variables announce themselves, and it numbers its places."""

    def __init__(self, artifact: Artifact) -> None:
        super().__init__(artifact)
        self.marks_returns = self.facts["level"] == "debug"
        self._fixed = []
        for symbol, (_, size, is_private) in self.facts["variables"].items():
            space = PRIVATE if symbol.startswith(_NOT_THE_USERS_IN_PTX) and is_private else GLOBAL
            self._fixed.append(Area(_short_name(symbol), self.address(symbol), size, space))
            if not is_private:
                self.variables[symbol] = self._fixed[-1]

    def entry(self, subject: Subject) -> int:
        return self.address(self.facts["entry"])

    def room_for_shared(self, dynamic_bytes: int) -> int:
        return _PTX_SHARED_WINDOW + dynamic_bytes

    def areas(self, subject: Subject, dynamic_shared: int, dynamic_bytes: int) -> Iterator[Area]:
        return iter(self._fixed)

    def frames_at(self, addresses: Sequence[int]) -> Sequence[Frames]:
        """A real address is of the translation's own call to the runtime, and has no line."""
        sites = self.facts["sites"]
        return [sites[address // 4 - 1] if 0 < address // 4 <= len(sites) else [] for address in addresses]


class SourceLibrary(Library):
    """Its symbols show its memory, and its debugging information its lines."""

    def __init__(self, artifact: Artifact) -> None:
        super().__init__(artifact)
        symbols = [symbol for symbol in read_symbols(self.binary) if symbol.defined and symbol.size]
        self.base = self.hooks - next(symbol.offset for symbol in symbols if symbol.name == _HOOKS)
        self._end = self.base + max(symbol.offset + symbol.size for symbol in symbols)
        self._thread_locals = {symbol.name: symbol for symbol in symbols if symbol.thread_local}
        self._origin = ctypes.CFUNCTYPE(ctypes.c_size_t)(self.thread_origin())
        constants = constant_spans(self.binary)
        self._fixed = [Area("", self.base + start, size, PRIVATE) for start, size in constants]
        for symbol in symbols:
            if symbol.is_variable and not any(0 <= symbol.offset - start < size for start, size in constants):
                space = GLOBAL if is_users_variable(symbol) else PRIVATE
                self._fixed.append(Area(_short_name(symbol.name), self.base + symbol.offset, symbol.size, space))
                if space == GLOBAL and not self._points_inside(self._fixed[-1]):
                    self.variables[symbol.name] = self._fixed[-1]

    def entry(self, subject: Subject) -> int:
        return self.address(subject.entry)

    def room_for_shared(self, dynamic_bytes: int) -> int:
        return dynamic_bytes

    def thread_origin(self) -> int:
        return self.address("cubepack_thread_origin")

    def thread_index(self) -> int:
        return self._thread_address(_THREAD_INDEX) if _THREAD_INDEX in self._thread_locals else 0

    def areas(self, subject: Subject, dynamic_shared: int, dynamic_bytes: int) -> Iterator[Area]:
        yield from self._fixed
        if subject.variable and _EXTERN_SHARED not in self._thread_locals:  # those of `shared=` announce themselves
            yield Area("dynamic shared memory", dynamic_shared, dynamic_bytes, SHARED, unwritten=True)
        for name, symbol in self._thread_locals.items():
            start = self._thread_address(name)
            if name == _EXTERN_SHARED:
                yield Area("the extern __shared__ array", start, dynamic_bytes, SHARED, unwritten=True, per_thread=True)
            elif name.startswith(_NOT_SHARED):
                yield Area("", start, symbol.size, PRIVATE, per_thread=True)
            else:
                yield Area(_short_name(name), start, symbol.size, SHARED, unwritten=True, per_thread=True)

    def encloses(self, address: int, areas: Sequence[Area]) -> bool:
        return any(
            any(each.start <= address for each in neighbours)
            and any(address < each.start + each.size + GAP_BYTES * (each.space != PRIVATE) for each in neighbours)
            for neighbours in (self._fixed, [each for each in areas if each.per_thread])
        )

    def frames_at(self, addresses: Sequence[int]) -> Sequence[Frames]:
        """A return address is just past its call."""
        return frames_at(self.binary, [max(address - 1 - self.base, 0) for address in addresses])

    def _points_inside(self, variable: Area) -> bool:
        words = bytes_at(variable.start, variable.size // 8 * 8).view(np.int64)
        return bool(((words >= self.base) & (words < self._end)).any())

    def _thread_address(self, name: str) -> int:
        return int(self._origin()) - self._thread_locals[_ORIGIN].offset + self._thread_locals[name].offset


def _short_name(symbol: str) -> str:
    return source_name(symbol).rpartition("::")[2]
