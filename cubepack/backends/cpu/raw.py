"""A program on the CPU.

Each kernel is built as a library of its own, which tells whether it waits and how much shared memory it
has. One that uses a global variable then runs from a library of the whole program, where all share it.
"""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...codegen.raw_parameters import HEADER, Parameter, describing, parameters_in
from ...codegen.raw_source import RawSource
from ...errors import BackendError, CompileError
from ..base import Artifact, RawProgram, Unit
from ..cache import compiled
from ..names import same_name, source_name
from .compiler import INCLUDE_DIRS, compile_library, toolchain_identity
from .elf import Symbol, read_symbols
from .module import CpuKernel, CpuModule, compile_for_cpu, load_on_cpu

_PRELUDE = f'#include "cubepack/cpu/builtins.h"\n{HEADER}'
# Nothing else has this visibility, so it shows in the symbol table which functions are kernels.
_MARK_KERNELS = '\n#undef __global__\n#define __global__ __attribute__((visibility("protected")))'
_ANCHOR = "cubepack_anchor"  # exported, unlike the user's variables, which are found at their distance from it
_NOT_THE_USERS = ("cubepack_", "completed.", "__dso_handle", "_ZN8cubepack", "_ZZN8cubepack", "_ZStL")

_wholes: dict[str, "WholeProgram"] = {}


def _exporting(expressions: Sequence[str]) -> str:
    return "".join(
        f"CUBEPACK_EXPORT_THREADS(cubepack_entry_{number}, ::cubepack::raw::kernel_among(&{each}))\n"
        for number, each in enumerate(expressions)
    )


def _variables_in(binary: bytes) -> list[Symbol]:
    return [s for s in read_symbols(binary) if s.is_variable and not s.name.startswith(_NOT_THE_USERS)]


class CpuRawProgram(RawProgram):
    def __init__(self, source: RawSource, who: str) -> None:
        self._source, self._who = source, who
        self._loaded: WholeProgram | None = None

    @property
    def _whole(self) -> "WholeProgram":
        self._loaded = self._loaded or _load_whole(self._source, self._who)
        return self._loaded

    @property
    def handle(self) -> Any:
        raise BackendError(f"{self._who}: there is no CUDA module, since there is no GPU to use")

    def load(self) -> None:
        _ = self._whole

    def kernel(self, name: str) -> tuple[CpuKernel, tuple[Parameter, ...]]:
        named = [source_name(name)]
        unit = Unit(name, self._source.text(_PRELUDE, describing(named) + _exporting(named)), self._source.options)
        _, alone = compile_for_cpu(unit)
        parameters = parameters_in(alone.binary, 0, name)
        if not _variables_in(alone.binary):
            return load_on_cpu(unit).executable(name, "cubepack_entry_0"), parameters
        return CpuKernel(name, self._whole.library, self._whole.entry(name), alone.facts), parameters

    def variable(self, name: str) -> np.ndarray:
        return self._whole.variable(name)


class WholeProgram:
    def __init__(self, artifact: Artifact, kernels: Sequence[str]) -> None:
        self.library, self.binary, self.kernels = CpuModule(artifact), artifact.binary, kernels

    def entry(self, name: str) -> str:
        for number, kernel in enumerate(self.kernels):
            if same_name(kernel, name):
                return f"cubepack_entry_{number}"
        raise CompileError(f"{name}() uses a global variable and is static, so list it in name_expressions")

    def variable(self, name: str) -> np.ndarray:
        """Its bytes."""
        anchor = next(symbol for symbol in read_symbols(self.binary) if symbol.name == _ANCHOR)
        for symbol in _variables_in(self.binary):
            if same_name(symbol.name, name):
                address = self.library.address(_ANCHOR) - anchor.offset + symbol.offset
                return np.asarray((ctypes.c_uint8 * symbol.size).from_address(address))
        raise ValueError(f"get_global(): no kernel uses a __device__ or __constant__ variable named {name!r}")


def _load_whole(source: RawSource, who: str) -> WholeProgram:
    _, survey = _compile(Unit(who, source.text(_PRELUDE + _MARK_KERNELS), source.options))
    marked = [symbol.name for symbol in read_symbols(survey.binary) if symbol.protected]
    kernels = list(dict.fromkeys(map(source_name, (*source.name_expressions, *marked))))
    ending = f"{_exporting(kernels)}CUBEPACK_KEPT char {_ANCHOR};"
    key, artifact = _compile(Unit(who, source.text(_PRELUDE, ending), source.options))
    return _wholes.get(key) or _wholes.setdefault(key, WholeProgram(artifact, kernels))


def _compile(unit: Unit) -> tuple[str, Artifact]:
    """With no limit on shared memory, since that is for each kernel and not for their sum."""

    def build() -> Artifact:
        library = compile_library(unit.source, unit.options, ())
        return Artifact(library.binary, {"log": library.log})

    return compiled(unit, "the CPU", toolchain_identity(), INCLUDE_DIRS, build)
