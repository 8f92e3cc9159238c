"""A PTX module as one C++ translation unit, and the facts that a loader needs."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ...._native.values.limits import MAX_PARAMETER_BYTES
from ...limits import STATIC_SHARED_BYTES
from ..routes import REFUSAL
from .function_context import Refusal
from .functions import FunctionCode, signature
from .lines import Origin
from .module_context import ModuleContext
from .shared_layout import SharedLayout, lay_out_shared
from .syntax import Function, Module
from .traits import instructions_in
from .variables import c_string

_MOST_REFUSALS = 4  # in a message
_LARGEST_CLUSTER = 16


class Translation(NamedTuple):
    source: str
    facts: dict[str, Any]
    instructions: int


def translate(
    module: Module, origin: Origin, kernels: Sequence[Function], checked: bool = False, optimized: bool = True
) -> Translation:
    """If `checked`, it tells the sanitizer what it does. A kernel that cannot run has a `refusal` among its facts."""
    return _Translator(ModuleContext(module, origin, checked, optimized)).translation(kernels)


def kernels_in(module: Module) -> list[Function]:
    return [function for function in module.functions if function.is_kernel and function.body is not None]


class _Translator:
    def __init__(self, module: ModuleContext) -> None:
        self._module, self._instructions = module, 0
        self._codes: dict[Function, FunctionCode] = {}

    def translation(self, kernels: Sequence[Function]) -> Translation:
        described: dict[str, dict[str, Any]] = {}
        runnable: dict[Function, SharedLayout] = {}
        needed: dict[Function, FunctionCode] = {}
        for kernel in kernels:
            reached = self._reached_from(kernel)
            layout = lay_out_shared(
                [each for code in reached.values() for each in code.needs.shared], self._module.checked
            )
            described[kernel.name] = self._facts(kernel, reached, layout)
            if not described[kernel.name]["refusal"]:
                runnable[kernel] = layout
                needed |= reached
        lines = [
            f"#define CUBEPACK_PTX_CHECKED {int(self._module.checked)}",
            '#include "cubepack/ptx/runtime.h"',
            *['#include "cubepack/ptx/wgmma.h"'] * any(code.needs.backlog for code in needed.values()),
            "namespace cubepack::ptx {",
            *self._module.variables.definitions(),
            *self._shared_addresses(list(runnable.values())),
            *(f"{signature(function, self._module.function_name(function))};" for function in needed),
            *(code.text() for code in needed.values()),
            *(self._entry(kernel, described[kernel.name], layout) for kernel, layout in runnable.items()),
            "}\n",
        ]
        facts: dict[str, Any] = {"kernels": described, "variables": self._module.variables.facts()}
        facts["sites"] = self._module.sites if self._module.checked else []
        facts["level"] = "optimized" if self._module.is_optimized else "debug"
        return Translation("\n".join(lines), facts, self._instructions)

    def _reached_from(self, kernel: Function) -> dict[Function, FunctionCode]:
        reached: dict[Function, FunctionCode] = {}
        pending = [kernel]
        while pending:
            if (function := pending.pop()) not in reached:
                reached[function] = self._code_of(function)
                pending += reached[function].needs.calls
        return reached

    def _code_of(self, function: Function) -> FunctionCode:
        if function not in self._codes:
            self._instructions += sum(1 for _ in instructions_in(function))
            self._codes[function] = FunctionCode(self._module, function)
        return self._codes[function]

    def _facts(self, kernel: Function, reached: dict[Function, FunctionCode], layout: SharedLayout) -> dict[str, Any]:
        refusals = [refusal for code in reached.values() for refusal in code.needs.refusals]
        own = ["`.blocksareclusters`"] * (".blocksareclusters" in kernel.directives)
        cluster = [*extents, 1, 1][:3] if (extents := kernel.directives.get(".reqnctapercluster")) else None
        if cluster and not 0 < math.prod(cluster) <= _LARGEST_CLUSTER:
            own.append(f"a cluster of {math.prod(cluster)} blocks")
        if sum(parameter.size for parameter in kernel.parameters) > MAX_PARAMETER_BYTES:
            own.append(f"parameters of more than {MAX_PARAMETER_BYTES} bytes")
        if layout.static_bytes > STATIC_SHARED_BYTES:
            own.append(f"__shared__ variables of {layout.static_bytes} bytes, past the limit of {STATIC_SHARED_BYTES}")
        start = next(filter(None, map(self._module.lines.frames, instructions_in(kernel))), [])[-1:]
        refusals += [Refusal(start if self._module.origin.users_file else [], kernel.line, problem) for problem in own]
        bound = 1
        for extent in kernel.directives.get(".maxntid") or kernel.directives.get(".reqntid") or [1024]:
            bound = min(bound * extent, 1024)
        return {
            "entry": f"cubepack_entry_{self._module.numbers[kernel]}",
            "refusal": self._message(refusals),
            "parameters": [[each.size, "" if each.is_array else each.type] for each in kernel.parameters],
            "synchronizes": any(code.needs.fibers for code in reached.values()),
            "cluster": cluster,
            "has_backlog": any(code.needs.backlog for code in reached.values()),
            "has_barrier": any(code.needs.barrier for code in reached.values()),
            "static_shared_bytes": layout.static_bytes,
            "uses_extern_shared": layout.uses_extern,
            "launch_bound": bound,
            "variable_length_arrays": [],
        }

    def _message(self, refusals: list[Refusal]) -> str:
        first_of_each = {refusal.problem: refusal for refusal in reversed(refusals)}
        lines = []
        for frames, ptx_line, problem in list(reversed(first_of_each.values()))[:_MOST_REFUSALS]:
            (file, line), *callers = frames or [(self._module.origin.ptx_file, ptx_line)]
            lines.append(f"{file}:{line}: error: {REFUSAL} {problem}")
            lines += [f"{file}:{line}: note: used from here" for file, line in callers[-1:]]
        return "\n".join(lines)

    def _shared_addresses(self, layouts: list[SharedLayout]) -> Iterator[str]:
        for variable, number in self._module.shared.items():
            addresses = {layout.addresses[variable] for layout in layouts if variable in layout.addresses}
            value = f"{addresses.pop()}u" if len(addresses) == 1 else f"shared_address(t, {number})"
            yield f"#define shared{number} {value}"

    def _entry(self, kernel: Function, facts: dict[str, Any], layout: SharedLayout) -> str:
        arrays = "".join(
            f"{{{self._module.shared[variable]}, {address}, {variable.size}, {int(variable.is_extern)}, "
            f"{c_string(layout.name_of(variable).encode()) if self._module.checked else 'nullptr'}}}, "
            for variable, address in layout.addresses.items()
        )
        code, state = self._module.function_name(kernel), "Backlog" if facts["has_backlog"] else "NoBacklog"
        sizes = "".join(f"{size}, " for size, _ in facts["parameters"])
        return (
            f"CUBEPACK_PTX_EXPORT void {facts['entry']}(Host* host) {{\n"
            f"static const SharedArray arrays[] = {{{arrays}{{}}}};\n"
            f"static const u32 sizes[] = {{{sizes}0}};\n"
            f"static const Kernel kernel = {{arrays, {layout.static_bytes}, {len(kernel.parameters)}, sizes}};\n"
            f"run_blocks<{code}, {int(facts['synchronizes'])}, {state}>(host, kernel);\n}}"
        )
