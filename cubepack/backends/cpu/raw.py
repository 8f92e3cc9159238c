"""A program on the CPU: one library with all its kernels, which so share its variables."""

import contextlib
import ctypes
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...codegen.raw_kernels import kernels_to_describe, with_those_that_compile
from ...codegen.raw_parameters import HEADER, Parameter, describing, descriptions_in, parameters_of
from ...codegen.raw_source import OUR_FILE, RawSource
from ...errors import NOT_FOUND, BackendError, CompileError, MissingKernelError, MissingNameError
from ...lazy_imports import importing
from ..base import Artifact, Part, RawProgram, Unit
from ..bundled import on_cpu, parts_of
from ..names import same_name, source_name
from ..raw_units import advising, place_among_described, raw_unit, written_of
from .elf import read_symbols
from .lockstep import compile_in_step
from .module import ANCHOR, CpuKernel, CpuModule, check_static_shared, module_of
from .routes import always_ptx, by_either_route, compiled_from_source, refuse_export

_PRELUDE = f'#include "cubepack/cpu/raw_module.h"\n#include "cubepack/cpu/only_reads.h"\n{HEADER}'
_UNDECLARED = r"not declared|not been declared|is not a member|undeclared identifier|no member named"


def unit_for(source: RawSource, name: str) -> Unit:
    """One kernel alone, exported as `cubepack_entry_0`."""
    return _unit(source, name, [source_name(name)], ("alone", source_name(name)))


def _unit(source: RawSource, who: str, names: Sequence[str], part: Part) -> Unit:
    lines = zip(describing(names).splitlines(), names, strict=True)
    ending = "".join(
        f"{description} CUBEPACK_EXPORT_THREADS(cubepack_entry_{number}, ::cubepack::raw::kernel_among(&{name})) "
        f"CUBEPACK_FIND_READS({number}, ::cubepack::raw::kernel_among(&{name}))\n"
        for number, (description, name) in enumerate(lines)
    )
    return raw_unit(source, who, source.text(_PRELUDE, f"{ending}CUBEPACK_KEPT char {ANCHOR};"), part, names)


class CpuRawProgram(RawProgram):
    def __init__(self, source: RawSource, who: str) -> None:
        self._source, self._who = source, who
        self._loaded: CpuModule | None = None

    @property
    def _module(self) -> CpuModule:
        with advising(self._source):
            self._loaded = self._loaded or module_of(*_compile_program(self._source, self._who))
        return self._loaded

    @property
    def handle(self) -> Any:
        raise BackendError(f"{self._who}: there is no CUDA module, since there is no GPU to use")

    def load(self) -> None:
        _ = self._module

    def log(self, name: str | None) -> str:
        return str(self._module.facts["log"])

    def kernel(self, name: str) -> tuple[CpuKernel, tuple[Parameter, ...]]:
        try:
            module = self._module
        except BackendError:  # there is no compiler, but a bundle may have it alone
            if self._source.path is None and not always_ptx():
                with contextlib.suppress(BackendError, CompileError):
                    return self._alone(name)
            raise
        if module.route == "source":
            return _kernel_in(module, name) or self._alone(name)
        with importing:
            from .ptx.raw import kernel_of

        facts, parameters = kernel_of(self._source, module.facts, name)
        return CpuKernel(name, module, facts["entry"], facts), parameters

    def may_write(self, name: str, position: int) -> bool:
        """See include/cubepack/cpu/only_reads.h."""
        self.kernel(name)
        if (module := self._loaded) is None or module.route != "source":  # a bundle may have the kernel alone
            return True
        number = place_among_described(Artifact(module.binary, module.facts), name)
        return all(each.name != f"cubepack_only_reads_{number}_{position}" for each in read_symbols(module.binary))

    def is_seen_to_write(self, name: str, position: int, offset: int) -> bool:
        written = self.kernel(name)[0].facts.get("written_pointers", ())
        if self._module.route == "source" and self.may_write(name, position) and _may_ask_nvrtc(self._source):
            with importing:
                from .ptx.raw import pointers_written_on_a_gpu

            with contextlib.suppress(BackendError, CompileError):  # the source route needs no NVRTC
                written = pointers_written_on_a_gpu(self._source, self._who, name)
        return (position, offset) in map(tuple, written)

    def _alone(self, name: str) -> tuple[CpuKernel, tuple[Parameter, ...]]:
        """For a name that the module lacks: a static kernel that a macro defines, or a mistake to explain."""
        try:
            module = module_of(*_compile(unit_for(self._source, name)))
        except CompileError as error:
            first = re.search(r"(?m)^(.*?):\d+:\d+: error: (.*)", error.log)
            if first and first[1] == OUR_FILE and re.search(_UNDECLARED, first[2]):
                raise MissingKernelError(f"{name}(): the code has no kernel of this name {NOT_FOUND}") from None
            raise
        if module.facts["entries"]["cubepack_entry_0"]["uses_variables"]:
            raise CompileError(f"{name}() uses a global variable and is static, so list it in name_expressions")
        found = _kernel_in(module, name)
        assert found
        return found

    def code(self, name: str) -> tuple[Artifact, str]:
        kernel = self.kernel(name)[0]
        return Artifact(self._module.binary, {**self._module.facts, **kernel.facts}), name

    def symbols(self) -> list[str]:
        """On the source route, only those that have no entry, as overloads do not."""
        return list(self._module.facts["unexported" if self._module.route == "source" else "kernels"])

    def variable(self, name: str) -> np.ndarray:
        """Its bytes."""
        for symbol, (address, size) in self._module.variable_spans.items():
            if same_name(symbol, name):
                return np.asarray((ctypes.c_uint8 * size).from_address(address))
        raise MissingNameError(
            f"get_global(): no kernel uses a __device__ or __constant__ variable named {name!r} {NOT_FOUND}"
        )


def _may_ask_nvrtc(source: RawSource) -> bool:
    """nvcc can take a minute, and a bundle promises that nothing is compiled."""
    return source.backend != "nvcc" and not parts_of(lambda: written_of(source))


def _kernel_in(module: CpuModule, name: str) -> tuple[CpuKernel, tuple[Parameter, ...]] | None:
    number = place_among_described(Artifact(module.binary, module.facts), name)
    if number is None or not (facts := module.facts["entries"].get(entry := f"cubepack_entry_{number}")):
        return None
    check_static_shared(facts["static_shared_bytes"], f"{name}() does not compile for the CPU:\n")
    return CpuKernel(name, module, entry, {**module.facts, **facts}), parameters_of(facts["parameters"], name)


def _compile_program(source: RawSource, who: str) -> tuple[str, Artifact]:
    def from_ptx(unit: Unit) -> tuple[str, Artifact]:
        with importing:
            from .ptx.raw import compile_raw

        return compile_raw(source, unit)

    unit = raw_unit(source, who, "", ("module",), ())
    if source.path is not None:
        return from_ptx(unit)
    if always_ptx():
        refuse_export()
        return from_ptx(unit)
    routes = (lambda: _compile_whole(source, who)), (lambda: on_cpu(from_ptx)(unit))
    return by_either_route(source.code, *routes, has_host_code=source.backend == "nvcc")


def _compile_whole(source: RawSource, who: str) -> tuple[str, Artifact]:
    def compile(names: Sequence[str]) -> tuple[str, Artifact]:
        return _compile(_unit(source, who, names, ("module",)))

    key, artifact = with_those_that_compile(source, compile)
    guessed, others = kernels_to_describe(source), map(source_name, artifact.facts.get("unexported", ()))
    if not source.wanted and (missed := [name for name in others if name not in guessed]):
        return with_those_that_compile(source, compile, [*artifact.facts["described"], *dict.fromkeys(missed)])
    return key, artifact


@on_cpu
def _compile(unit: Unit) -> tuple[str, Artifact]:
    def build() -> Artifact:
        # Else a static variable that no kernel writes, or that none reads, would be optimized away.
        library = compile_in_step(unit.source, unit.options, (), keeps_variables=True)
        descriptions = {f"cubepack_entry_{number}": text for number, text in descriptions_in(library.binary).items()}
        facts = {
            "entries": {
                symbol: {**entry._asdict(), "parameters": descriptions[symbol]}
                for symbol, entry in library.entries.items()
            },
            "unexported": library.unexported,
            "initializes_variables": library.initializes_variables,
            "variable_length_arrays": library.variable_length_arrays,
            "log": library.log,
        }
        return Artifact(library.binary, facts)

    key, artifact = compiled_from_source(unit, build)
    # Only CUDA's compilers can tell a variable's initial value from host code, so this leads to the PTX route.
    if unit.raw and unit.raw.backend == "nvcc" and artifact.facts.get("initializes_variables"):
        raise CompileError(f"{unit.name}(): a static initializer, which may be host code, reaches a kernel's variable")
    return key, artifact
