"""A program on the CPU.

Each kernel is built as a library of its own, which tells whether it waits and how much shared memory it
has. One that uses a global variable then runs from a library of the whole program, where all share it.
"""

import ctypes
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...codegen.raw_parameters import HEADER, Parameter, describing, parameters_in
from ...codegen.raw_source import OUR_FILE, RawSource
from ...errors import NOT_FOUND, BackendError, CompileError, MissingKernelError, MissingNameError
from ..base import Artifact, RawProgram, Unit
from ..bundled import on_cpu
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
_UNDECLARED = r"not declared|not been declared|is not a member|undeclared identifier|no member named"

_wholes: dict[str, "WholeProgram"] = {}


def _exporting(expressions: Sequence[str]) -> str:
    return "".join(
        f"CUBEPACK_EXPORT_THREADS(cubepack_entry_{number}, ::cubepack::raw::kernel_among(&{each}))\n"
        for number, each in enumerate(expressions)
    )


def unit_for(source: RawSource, name: str) -> Unit:
    """One kernel alone, exported as `cubepack_entry_0`."""
    named = [source_name(name)]
    return Unit(name, source.text(_PRELUDE, describing(named) + _exporting(named)), source.compiler_options)


def is_users_variable(symbol: Symbol) -> bool:
    return symbol.is_variable and not symbol.name.startswith(_NOT_THE_USERS)


def _variables_in(binary: bytes) -> list[Symbol]:
    return list(filter(is_users_variable, read_symbols(binary)))


class CpuRawProgram(RawProgram):
    def __init__(self, source: RawSource, who: str) -> None:
        if source.path is not None:
            raise BackendError(f"{who}: {source.path} is code for a GPU, and cannot run on the CPU; pass code= instead")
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

    def log(self, name: str | None) -> str:
        return self._whole.log if name is None else str(self._alone(name)[1].facts.get("log", ""))

    def _alone(self, name: str) -> tuple[Unit, Artifact]:
        unit = unit_for(self._source, name)
        try:
            return unit, compile_for_cpu(unit)[1]
        except CompileError as error:
            first = re.search(r"(?m)^(.*?):\d+:\d+: error: (.*)", error.log)
            if first and first[1] == OUR_FILE and re.search(_UNDECLARED, first[2]):
                raise MissingKernelError(f"{name}(): the code has no kernel of this name {NOT_FOUND}") from None
            raise

    def kernel(self, name: str) -> tuple[CpuKernel, tuple[Parameter, ...]]:
        unit, alone = self._alone(name)
        parameters = parameters_in(alone.binary, 0, name)
        if not _variables_in(alone.binary):
            return load_on_cpu(unit).executable(name, "cubepack_entry_0"), parameters
        return CpuKernel(name, self._whole.library, self._whole.entry(name), alone.facts), parameters

    def variable(self, name: str) -> np.ndarray:
        return self._whole.variable(name)


class WholeProgram:
    def __init__(self, artifact: Artifact, kernels: Sequence[str]) -> None:
        self.library, self.binary, self.kernels = CpuModule(artifact), artifact.binary, kernels
        self.log: str = artifact.facts.get("log", "")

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
        raise MissingNameError(
            f"get_global(): no kernel uses a __device__ or __constant__ variable named {name!r} {NOT_FOUND}"
        )


def _load_whole(source: RawSource, who: str) -> WholeProgram:
    _, survey = _compile(Unit(who, source.text(_PRELUDE + _MARK_KERNELS), source.compiler_options))
    marked = [symbol.name for symbol in read_symbols(survey.binary) if symbol.protected]
    kernels = list(dict.fromkeys(map(source_name, (*source.name_expressions, *marked))))
    ending = f"{_exporting(kernels)}CUBEPACK_KEPT char {_ANCHOR};"
    key, artifact = _compile(Unit(who, source.text(_PRELUDE, ending), source.compiler_options))
    return _wholes.get(key) or _wholes.setdefault(key, WholeProgram(artifact, kernels))


@on_cpu
def _compile(unit: Unit) -> tuple[str, Artifact]:
    """With no limit on shared memory, since that is for each kernel and not for their sum."""

    def build() -> Artifact:
        library = compile_library(unit.source, unit.options, ())
        return Artifact(library.binary, {"log": library.log})

    return compiled(unit, "the CPU", toolchain_identity(), INCLUDE_DIRS, build)
