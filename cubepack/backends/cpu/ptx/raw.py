"""A raw program on the PTX route: one library with all its kernels, which so share its variables."""

import re
from collections.abc import Sequence
from typing import Any

from ....codegen.raw_kernels import kernels_to_describe, with_those_that_compile
from ....codegen.raw_parameters import HEADER, Parameter, describing, parameters_in, parameters_in_file
from ....codegen.raw_source import RawSource
from ....codegen.stores import written_pointers
from ....codegen.text import split_capital_macros
from ....errors import CompileError
from ...base import Artifact, Unit
from ...diagnostics import short_error
from ...names import missing_kernel, same_name, source_name, symbol_among, types_in_symbol
from ...raw_units import blank_variables_in
from ..routes import TARGET
from .compiler import compile_file, compiled_by_nvrtc, library_of
from .emit import kernels_in, translate
from .nvrtc import Ptx, ptx_of

_DESCRIPTION = "cubepack_parameters_"  # see include/cubepack/raw.h
_LIBRARIES = r"(cub|thrust|at|c10)::"


def gpu_unit(source: RawSource, who: str, described: Sequence[str] = ()) -> Unit:
    macros, options = split_capital_macros(source.compiler_options)
    return Unit(
        who,
        source.text(HEADER * bool(described or source.wanted) + macros, describing(described)),
        options,
        raw=source,
        facts={"described": described},
    )


def compile_raw(source: RawSource, unit: Unit) -> tuple[str, Artifact]:
    """Of `unit`, only the name and the options for the host's processor count."""
    if source.path is not None:
        return compile_file(source.path)
    plain = gpu_unit(source, unit.name)

    def describe(names: Sequence[str]) -> tuple[Ptx, Sequence[str]]:
        try:
            return ptx_of(gpu_unit(source, unit.name, names), source.name_expressions), names
        except CompileError as error:
            error.log = error.log or str(error)
            raise

    def build() -> Artifact:
        guessed = kernels_to_describe(source)
        ptx, described = with_those_that_compile(source, describe)
        given = {symbol: source_name(expression) for expression, symbol in ptx.symbols.items()}
        names = {each.name: given.get(each.name) or source_name(each.name) for each in kernels_in(ptx.module)}
        missed = [name for symbol, name in names.items() if not _first_named(guessed, symbol, name)]
        # Host code instantiates the kernels of libraries too, which nobody launches from here.
        if missed := [name for name in missed if not (source.wanted or re.match(_LIBRARIES, name))]:
            ptx, described = with_those_that_compile(source, describe, [*described, *missed])
        kept = {symbol for symbol, name in names.items() if not (source.wanted or re.match(_LIBRARIES, name))}
        kernels = [each for each in kernels_in(ptx.module) if each.name in kept or each.name in given]
        translation = translate(ptx.module, ptx.origin, kernels)
        for symbol, facts in translation.facts["kernels"].items():
            found = _first_named(described, symbol, names[symbol])
            facts["description"] = found and _description(ptx, described.index(found))
            facts["blank_variables"] = blank_variables_in(ptx.text, symbol)
            facts["written_pointers"] = written_pointers(ptx.text, symbol)
        translation.facts["symbols"] = ptx.symbols
        return library_of(translation, unit, ptx.log)

    processor = [option for option in unit.options if option not in source.compiler_options]
    return compiled_by_nvrtc(plain, ["raw", source.name_expressions, bool(source.wanted), processor], build)


def pointers_written_on_a_gpu(source: RawSource, who: str, name: str) -> list[tuple[int, int]]:
    """For a kernel that takes the source route, and so has no PTX yet."""
    unit = gpu_unit(source, who)

    def build() -> Artifact:
        ptx = ptx_of(unit, [name])
        return Artifact(b"", {"written_pointers": written_pointers(ptx.text, ptx.symbols[name])})

    return list(compiled_by_nvrtc(unit, ["written pointers", name], build)[1].facts["written_pointers"])


def _first_named(names: Sequence[str], symbol: str, name: str) -> str | None:
    """An `extern "C"` kernel's symbol leaves out its namespace."""
    return next((each for each in names if same_name(each, name) or each.rpartition("::")[2] == symbol), None)


def _description(ptx: Ptx, number: int) -> tuple[int, str]:
    variable = next(each for each in ptx.module.variables if each.name == f"{_DESCRIPTION}{number}")
    return number, bytes(value for value in variable.values if isinstance(value, int)).decode("latin-1")


def kernel_of(
    source: RawSource, module_facts: dict[str, Any], name: str
) -> tuple[dict[str, Any], tuple[Parameter, ...]]:
    """Its facts and its parameters."""
    kernels, given = module_facts["kernels"], module_facts.get("symbols", {})
    lowered = next((symbol for expression, symbol in given.items() if same_name(expression, name)), name)
    if (symbol := symbol_among({each: each for each in kernels}, lowered)) is None:
        raise missing_kernel(name, map(source_name, kernels))
    facts = kernels[symbol]
    if facts["refusal"]:
        raise short_error(gpu_unit(source, name), TARGET, facts["refusal"], ())
    if source.path is not None:
        sizes = [size for size, _ in facts["parameters"]]
        declared = [kind if kind[:1] in "usf" else "" for _, kind in facts["parameters"]]
        return facts, parameters_in_file(sizes, declared, types_in_symbol(symbol))
    if not facts["description"]:
        raise CompileError(f"{name}(): a kernel must be named with its namespace, and cannot be overloaded")
    number, text = facts["description"]
    return facts, parameters_in(text.encode("latin-1"), number, name)
