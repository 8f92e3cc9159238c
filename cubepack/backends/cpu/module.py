"""Compiling for the CPU through the cache, and loading the result into this process."""

import ctypes
import functools
import itertools
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..._native.launch.cpu import CpuExecutable
from ...errors import BackendError, CompileError
from ...lazy_imports import importing
from ...switches import is_on
from ..base import MAX_DYNAMIC_SHARED, MAX_THREADS, STATIC_SHARED, Artifact, Unit
from ..bundled import on_cpu
from ..faults import SYMBOL, FaultWatch
from ..limits import H100_SHARED_BYTES, STATIC_SHARED_BYTES, check_shared_memory
from .compiler import shared_spans
from .elf import read_symbols
from .lockstep import compile_in_step
from .routes import always_ptx, by_either_route, compiled_from_source, refuse_export
from .survey import ENTRY_PREFIX, is_users_variable

ANCHOR = "cubepack_anchor"  # what a raw module exports, even if it has no kernel
_BLOCK_LIMIT = 1024
_PTX_VARIABLES = "cubepack_variables"  # see ptx/variables.py

_modules: dict[str, "CpuModule"] = {}
_load_numbers = itertools.count()


def compile_for_cpu(unit: Unit) -> tuple[str, Artifact]:
    if unit.kernel and always_ptx():
        refuse_export()
        return _from_ptx(unit)
    return _bundled_or_compiled(unit)


@on_cpu
def _bundled_or_compiled(unit: Unit) -> tuple[str, Artifact]:
    if unit.kernel is None:
        return _from_source(unit)
    body = unit.kernel.body
    return by_either_route(body.preamble + body.code, lambda: _from_source(unit), lambda: _from_ptx(unit))


def _from_ptx(unit: Unit) -> tuple[str, Artifact]:
    with importing:
        from .ptx.generated import compile_generated

    assert unit.kernel
    return compile_generated(unit, unit.kernel)


def _from_source(unit: Unit) -> tuple[str, Artifact]:
    def build() -> Artifact:
        library = compile_in_step(unit.source, unit.options, unit.include_dirs)
        entry = library.entries[ENTRY_PREFIX]
        check_static_shared(entry.static_shared_bytes)
        facts = {**entry._asdict(), "variable_length_arrays": library.variable_length_arrays, "log": library.log}
        return Artifact(library.binary, facts)

    return compiled_from_source(unit, build)


def check_static_shared(size: int, heading: str = "") -> None:
    if size > STATIC_SHARED_BYTES:
        raise CompileError(
            f"{heading}its __shared__ variables take {size} bytes, but the limit is {STATIC_SHARED_BYTES}; "
            "dynamic shared memory can be larger"
        )


def load_on_cpu(unit: Unit) -> "CpuModule":
    return module_of(*compile_for_cpu(unit))


def module_of(key: str, artifact: Artifact) -> "CpuModule":
    return _modules.get(key) or _modules.setdefault(key, CpuModule(artifact))


class CpuModule:
    """A shared library that stays loaded."""

    def __init__(self, artifact: Artifact) -> None:
        self.binary, self.facts = artifact.binary, artifact.facts
        self.route: str = artifact.facts.get("route", "source")
        # From memory, so that what runs is what was verified, whatever happens to the cache meanwhile.
        with open(os.memfd_create("cubepack"), "wb") as file:
            file.write(artifact.binary)
            file.flush()
            # The loader knows a library by its path, and descriptors are reused, so each path is spelled anew.
            spelling = f"{next(_load_numbers):b}".replace("0", "/").replace("1", "./")
            try:
                self._library = ctypes.CDLL(f"/proc/self/fd/{spelling}{file.fileno()}")
            except OSError as error:
                raise BackendError(f"a compiled kernel could not be loaded: {error}") from None

    def address(self, symbol: str) -> int:
        if self.route == "ptx" and symbol in self.facts["variables"]:
            return self._exported(_PTX_VARIABLES) + int(self.facts["variables"][symbol][0])
        return self._exported(symbol)

    def _exported(self, symbol: str) -> int:
        return ctypes.addressof(ctypes.c_char.in_dll(self._library, symbol))

    @functools.cached_property
    def variable_spans(self) -> dict[str, tuple[int, int]]:
        """The address and the size of each, by symbol."""
        if self.route == "ptx":
            return {symbol: (self.address(symbol), size) for symbol, (_, size, _) in self.facts["variables"].items()}
        symbols = read_symbols(self.binary)
        # The user's are not exported, so they are found at their distance from something that is.
        known = next(each for each in symbols if each.name in (ANCHOR, ENTRY_PREFIX))
        base = self._exported(known.name) - known.offset
        return {each.name: (base + each.offset, each.size) for each in symbols if is_users_variable(each)}

    def executable(self, name: str, symbol: str, checked: bool | None = None) -> "CpuKernel":
        return CpuKernel(name, self, symbol, self.facts, checked)

    def fault_watch(self, name: str, parameters: Sequence[str]) -> FaultWatch:
        return _CpuFaultWatch(name, parameters, self.address(SYMBOL))


class CpuKernel(CpuExecutable):
    """One with no `checked` of its own, as a raw kernel, follows CUBEPACK_CHECKED."""

    def __init__(
        self, name: str, module: CpuModule, symbol: str, facts: Mapping[str, Any], checked: bool | None = None
    ) -> None:
        super().__init__(name, module.address(symbol), facts["synchronizes"])
        self._checked = is_on("CUBEPACK_CHECKED") if checked is None else checked
        self._module, self.route, self.facts = module, module.route, facts
        self.require_cluster(facts.get("cluster") or (0, 0, 0))
        if self._checked and self.route == "source":  # translated PTX always poisons its shared memory
            spans = np.array(shared_spans(module.binary), np.int64)
            self.poison_shared(module.address("cubepack_thread_origin"), spans.tobytes())
        self._thread_bound: int = facts["launch_bound"] or _BLOCK_LIMIT
        self._variable_length_arrays: Sequence[str] = facts["variable_length_arrays"]
        self.threads_ready = 0 if self._variable_length_arrays else self._thread_bound
        self.shared_least = int(facts["uses_extern_shared"])
        self.static_shared_bytes: int = facts["static_shared_bytes"]
        self.shared_ready = H100_SHARED_BYTES - self.static_shared_bytes
        self._attributes: dict[int, int] = {
            MAX_THREADS: self._thread_bound,
            STATIC_SHARED: self.static_shared_bytes,
            MAX_DYNAMIC_SHARED: STATIC_SHARED_BYTES - self.static_shared_bytes,
        }

    @property
    def handle(self) -> Any:
        raise BackendError(f"{self.name}(): there is no CUDA function, since there is no GPU to use")

    def attribute(self, number: int) -> int:
        return self._attributes.get(number, -1)

    def set_attribute(self, number: int, value: int) -> None:
        self._attributes[number] = value

    def variable_spans(self) -> dict[str, tuple[int, int]]:
        return self._module.variable_spans if self.facts.get("uses_variables", True) else {}

    def copy(self, target: int, source: int, size: int, stream: int) -> None:
        ctypes.memmove(target, source, size)

    def is_captured(self, stream: int) -> bool:
        return False

    def allow(self, threads: int, shared_bytes: int, cluster: bool, cooperative: bool) -> None:
        check_shared_memory(self.name, shared_bytes, self.static_shared_bytes, H100_SHARED_BYTES)
        # Each is passed over only once its warning is out, so that a warning that is an error stays one.
        if self._variable_length_arrays:
            places = " and ".join(self._variable_length_arrays)
            self._object(CompileError, f"the array at {places} has a variable length", "size it by a constant")
            self._variable_length_arrays, self.threads_ready = (), self._thread_bound
        if threads > self.threads_ready:
            problem = f"a block of {threads} threads is past its __launch_bounds__ of {self._thread_bound}"
            self._object(ValueError, problem, "use a smaller block or raise the bound")
            self.threads_ready = _BLOCK_LIMIT
        if shared_bytes < self.shared_least:
            problem = "it uses extern __shared__ memory but is launched with none"
            self._object(ValueError, problem, "give a RawKernel or a Global shared_mem=, and another kernel shared=")
            self.shared_least = 0

    def _object(self, error: type[Exception], problem: str, remedy: str) -> None:
        message = f"{self.name}(): {problem}, which fails on a GPU; {remedy}"
        if self._checked:
            raise error(message)
        warnings.warn(message, stacklevel=3)


class _CpuFaultWatch(FaultWatch):
    def reset(self, size: int, stream: int) -> None:
        ctypes.memset(self.address, 0, size)

    def fetch(self, record: np.ndarray, stream: int) -> None:
        ctypes.memmove(record.ctypes.data, self.address, record.nbytes)
