"""A program on a CUDA device.

Its kernels share one module and its variables. The same compilation reports their parameter types, if their names
could be guessed; else a second one does, which is never loaded.
"""

import contextlib
import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

from ...codegen.raw_kernels import with_those_that_compile
from ...codegen.raw_parameters import HEADER, Parameter, describing, parameters_in
from ...codegen.raw_source import RawSource, is_old_standard
from ...codegen.stores import only_reads, written_pointers
from ...codegen.text import split_capital_macros
from ...errors import NOT_FOUND, BackendError, CompileError, MissingNameError
from ...interop.cupy_package import cupy_headers
from ...lazy_imports import importing
from .. import bundled
from ..base import Artifact, Part, RawProgram, Unit
from ..names import missing_kernel, same_name, source_name, symbol_among
from ..raw_units import advising, blank_variables_in, described_parameters, raw_unit
from .device import Device
from .module import CudaKernel, CudaModule, module_of
from .nvrtc import compile_for_cuda, compile_for_target

Facts = dict[str, Any]


def _unit(source: RawSource, who: str, part: Part, described: Sequence[str]) -> Unit:
    macros, options = split_capital_macros(source.compiler_options)
    text = source.text((HEADER if described else "") + macros, describing(described))
    return raw_unit(source, who, text, part, described)._replace(options=options)


def program_for(
    target: Device | str, source: RawSource, who: str, exported: bundled.Exported | None = None
) -> RawProgram:
    """For an architecture, such as "sm_90", the program is only compiled. What it compiles goes into `exported`."""
    if source.path is None:
        return CudaRawProgram(source, who, target, exported)
    if isinstance(target, str):
        raise ValueError(f"{who}(): {source.path} is compiled already, so it takes no architecture")
    with importing:
        from .prebuilt import PrebuiltProgram  # seldom needed

    return PrebuiltProgram(source.path, target)


class CudaRawProgram(RawProgram):
    def __init__(self, source: RawSource, who: str, target: Device | str, exported: bundled.Exported | None) -> None:
        self._source, self._who, self._target, self._exported = source, who, target, exported

    def _compile(self, unit: Unit, expressions: Sequence[str] = ()) -> tuple[str, Artifact]:
        if not isinstance(self._target, str):
            return compile_for_cuda(unit, self._target.arch, expressions, cupy_headers())
        build = functools.partial(compile_for_target, unit, self._target, expressions, cupy_headers())
        return ("", build()) if self._exported is None else bundled.record(self._exported, unit, self._target, build)

    @functools.cached_property
    def _whole(self) -> tuple[str, Artifact]:
        source = self._source

        def compile(names: Sequence[str]) -> tuple[str, Artifact]:
            return self._compile(_unit(source, self._who, ("module",), names), source.name_expressions)

        is_old = any(map(is_old_standard, source.compiler_options))
        with advising(source):
            return with_those_that_compile(source, compile, () if is_old else None)

    @property
    def _facts(self) -> Facts:
        return self._whole[1].facts

    @property
    def _module(self) -> CudaModule:
        assert not isinstance(self._target, str), "an architecture is only compiled for"
        return module_of(self._who, *self._whole, self._target)

    @property
    def handle(self) -> Any:
        return self._module.handle

    def load(self) -> None:
        _ = self._whole if isinstance(self._target, str) else self._module

    def log(self, name: str | None) -> str:
        return str(self._facts["log"])

    def find(self, name: str) -> None:
        _symbol(name, self._module.facts)

    def parameters(self, name: str) -> tuple[Parameter, ...]:
        symbol = _symbol(name, self._facts)
        return _parameters(self._source, name, self._whole[1], symbol, lambda unit: self._compile(unit)[1])

    def kernel(self, name: str) -> tuple[CudaKernel, tuple[Parameter, ...]]:
        parameters, symbol = self.parameters(name), _symbol(name, self._facts)
        return _executable(self._module, name, symbol, tuple(each.size for each in parameters)), parameters

    def code(self, name: str) -> tuple[Artifact, str]:
        symbol = _symbol(name, self._facts)
        blank = blank_variables_in(self._facts["ptx"], symbol)
        return Artifact(self._whole[1].binary, {**self._facts, "blank_variables": blank}), symbol

    def symbols(self) -> list[str]:
        return list(_kernels_in(self._facts))

    def may_write(self, name: str, position: int) -> bool:
        facts = self._module.facts
        return not only_reads(facts["ptx"], _symbol(name, facts), position)

    def is_seen_to_write(self, name: str, position: int, offset: int) -> bool:
        return (position, offset) in written_pointers(self._facts["ptx"], _symbol(name, self._facts))

    def variable(self, name: str) -> Any:
        return _variable(self._module, name)


def _symbol(name: str, facts: Facts) -> str:
    kernels = _kernels_in(facts)
    lowered: str = facts["symbols"].get(name, name)
    if (symbol := lowered if lowered in kernels else symbol_among(kernels, name)) is None:
        raise missing_kernel(name, kernels.values())
    return symbol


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
        options = tuple(option for option in unit.options if not is_old_standard(option))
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
