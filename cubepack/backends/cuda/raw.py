"""A program on a CUDA device.

Its kernels share one module and its variables. The same compilation reports their parameter types, if their names
could be guessed; else a second one does, which is never loaded.
"""

import contextlib
import functools
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from ...codegen.raw_kernels import likely_kernels, with_those_that_compile
from ...codegen.raw_parameters import HEADER, Parameter, describing, parameters_in
from ...codegen.raw_source import RawSource
from ...codegen.text import split_capital_macros
from ...errors import NOT_FOUND, BackendError, CompileError, MissingKernelError, MissingNameError
from ...interop.cupy_package import cupy_headers
from ...lazy_imports import importing
from .. import bundled
from ..base import Artifact, Part, RawProgram, Unit
from ..names import same_name, source_name
from ..raw_units import described_parameters, raw_unit
from .device import Device
from .module import CudaKernel, CudaModule, load_on_device
from .nvrtc import compile_for_cuda, compile_for_target

_OLD_STANDARD = r"\s*--?std[= ]c\+\+(03|11|14)\s*"
_NOT_NVCC = (
    "NVRTC stands in for backend='nvcc', and takes no host code. "
    "If the source needs nvcc, build it with `nvcc -cubin` and load it with RawModule(path=...)."
)

Facts = dict[str, Any]
_Result = TypeVar("_Result")


def _unit(source: RawSource, who: str, part: Part, described: Sequence[str]) -> Unit:
    macros, options = split_capital_macros(source.compiler_options)
    text = source.text((HEADER if described else "") + macros, describing(described))
    return raw_unit(source, who, text, part, described)._replace(options=options)


def _whole(source: RawSource, who: str, compile: Callable[[Unit], _Result]) -> _Result:
    names = dict.fromkeys([*map(source_name, source.name_expressions), *likely_kernels(source.code)])
    if any(re.fullmatch(_OLD_STANDARD, option) for option in source.compiler_options):  # raw.h needs C++17
        names.clear()
    return with_those_that_compile(list(names), lambda names: compile(_unit(source, who, ("module",), names)))


def program_on(device: Device, source: RawSource, who: str) -> RawProgram:
    if source.path is None:
        return CudaRawProgram(source, who, device)
    with importing:
        from .prebuilt import PrebuiltProgram  # seldom needed

    return PrebuiltProgram(source.path, device)


def export_kernel(source: RawSource, name: str, target: str, entries: bundled.Exported) -> None:
    """Compiles all that loading this kernel would, with no device."""
    library_dirs = cupy_headers()

    def recorded(unit: Unit, expressions: Sequence[str] = ()) -> Artifact:
        build = functools.partial(compile_for_target, unit, target, expressions, library_dirs)
        return bundled.record(entries, unit, target, build)[1]

    module = _whole(source, name, lambda unit: recorded(unit, source.name_expressions))
    _parameters(source, name, module, _symbol(name, module.facts), recorded)


class CudaRawProgram(RawProgram):
    def __init__(self, source: RawSource, who: str, device: Device) -> None:
        self._source, self._who, self._device = source, who, device
        self._loaded: CudaModule | None = None

    @property
    def _module(self) -> CudaModule:
        if self._loaded is None:
            given = self._device, self._source.name_expressions, cupy_headers()
            try:
                self._loaded = _whole(self._source, self._who, lambda unit: load_on_device(unit, *given))
            except CompileError as error:
                if self._source.backend == "nvcc":
                    error.add_note(_NOT_NVCC)
                raise
        return self._loaded

    @property
    def handle(self) -> Any:
        return self._module.handle

    def load(self) -> None:
        _ = self._module

    def log(self, name: str | None) -> str:
        return str(self._module.facts.get("log", ""))

    def find(self, name: str) -> None:
        _symbol(name, self._module.facts)

    def kernel(self, name: str) -> tuple[CudaKernel, tuple[Parameter, ...]]:
        return _load_kernel(self._source, name, self._module)

    def variable(self, name: str) -> Any:
        return _variable(self._module, name)


def _symbol(name: str, facts: Facts) -> str:
    kernels = _kernels_in(facts)
    symbol: str = facts["symbols"].get(name, name)
    if symbol not in kernels:
        matches = [each for each in kernels if same_name(kernels[each], name)]
        # An `extern "C"` kernel's symbol leaves out its namespace.
        matches = matches or [each for each in kernels if each == name.rpartition("::")[2]]
        if not matches:
            listed = ", ".join(kernels.values()) or "none"
            raise MissingKernelError(f"{name}(): the code has no kernel of this name; it has {listed} {NOT_FOUND}")
        symbol = matches[0]
    return symbol


def _load_kernel(source: RawSource, name: str, module: CudaModule) -> tuple[CudaKernel, tuple[Parameter, ...]]:
    def compiled(unit: Unit) -> Artifact:
        return compile_for_cuda(unit, module.device.arch, (), cupy_headers())[1]

    symbol = _symbol(name, module.facts)
    parameters = _parameters(source, name, Artifact(module.binary, module.facts), symbol, compiled)
    return _executable(module, name, symbol, tuple(each.size for each in parameters)), parameters


@functools.cache
def _executable(module: CudaModule, name: str, symbol: str, sizes: tuple[int, ...]) -> CudaKernel:
    """Shared, as the function and its attributes are."""
    return module.executable(name, symbol, sizes)


def _kernels_in(facts: Facts) -> dict[str, str]:
    """Each one's name in C++, by its symbol."""
    return _named_entries(facts["ptx"], tuple(facts["symbols"].items()))


@functools.cache
def _named_entries(ptx: str, symbols: tuple[tuple[str, str], ...]) -> dict[str, str]:
    given = {symbol: expression for expression, symbol in symbols}
    return {each: source_name(given.get(each, each)) for each in re.findall(r"(?m)^[.\w ]*\.entry\s+([\w$]+)", ptx)}


def _parameters(
    source: RawSource, name: str, module: Artifact, symbol: str, compiled: Callable[[Unit], Artifact]
) -> tuple[Parameter, ...]:
    def described(names: Sequence[str], part: Part) -> Artifact:
        unit = _unit(source, name, part, names)
        options = tuple(option for option in unit.options if not re.fullmatch(_OLD_STANDARD, option))
        return compiled(unit._replace(options=options, reason="parameter types"))

    kernels = _kernels_in(module.facts)
    for spelling in (name, kernels[symbol]):
        if (parameters := described_parameters(module, spelling)) is not None:
            return parameters
    if len(kernels) > 1:
        # Perhaps another kernel's name is the one out of reach, and then no bundle has this either.
        with contextlib.suppress(CompileError, BackendError):
            binary = described(list(kernels.values()), ("types",)).binary
            return parameters_in(binary, list(kernels).index(symbol), name)
    try:
        return parameters_in(described([source_name(name)], ("types", source_name(name))).binary, 0, name)
    except CompileError as error:
        error.add_note("A kernel must be named with its namespace, and cannot be overloaded.")
        raise


def _variable(module: CudaModule, name: str) -> Any:
    for symbol in re.findall(r"(?m)^[.\w ]*?\.(?:global|const)\b.*? \.[busf]\d+ ([\w$]+)", module.facts["ptx"]):
        if same_name(symbol, name):
            return module.variable(symbol)
    raise MissingNameError(
        f"get_global(): the code has no __device__ or __constant__ variable named {name!r} {NOT_FOUND}"
    )
