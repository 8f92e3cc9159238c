"""A PTX module as one C++ translation unit, and the facts that a loader needs."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ...limits import STATIC_SHARED_BYTES
from ..routes import REFUSAL
from .flow import is_volatile, name_of
from .functions import FunctionCode, Refusal, signature
from .lines import Frame, Lines, Origin
from .operation import UnsupportedError
from .shared_layout import SharedLayout, lay_out_shared
from .syntax import AddressPart, Function, Instruction, Module, Variable, names_in
from .tokens import shown
from .variables import Variables, c_string

MAX_PARAMETER_BYTES = 32764

_MOST_REFUSALS = 4  # in a message
_FIRST_FUNCTION = 1 << 62  # the address of no memory
_CLUSTER_DIRECTIVES = (".explicitcluster", ".reqnctapercluster", ".blocksareclusters")


class Translation(NamedTuple):
    source: str
    facts: dict[str, Any]
    instructions: int


def translate(
    module: Module, origin: Origin, kernels: Sequence[Function], checked: bool = False, optimized: bool = True
) -> Translation:
    """If `checked`, it tells the sanitizer what it does. A kernel that cannot run has a `refusal` among its facts."""
    return ModuleCode(module, origin, checked, optimized).translation(kernels)


def kernels_in(module: Module) -> list[Function]:
    return [function for function in module.functions if function.is_kernel and function.body is not None]


def instructions_in(function: Function) -> Iterator[Instruction]:
    return (item for item in function.body or () if isinstance(item, Instruction))


class ModuleCode:
    def __init__(self, module: Module, origin: Origin, checked: bool, optimized: bool) -> None:
        self.checked, self.holds_reads, self._is_optimized = checked, checked and optimized, optimized
        self.lines, self._origin = Lines(origin, module.files), origin
        self.reserved_shared = Variable("the shared memory of cooperative groups", 0, "shared", "b8", 1024, 16)
        self._numbers = {function: number for number, function in enumerate(module.functions)}
        self._variables = Variables(module.variables, self.function_address, with_gaps=checked)
        self._shared: dict[Variable, int] = {}
        self._codes: dict[Function, FunctionCode] = {}
        self._sites: list[list[Frame]] = []
        self._instructions = 0

        self.takes_steps = self.has_exits = False
        named = [value.name for each in module.variables for value in each.values if isinstance(value, AddressPart)]
        for function in module.functions:
            for instruction in instructions_in(function):
                name = name_of(instruction)
                self.takes_steps |= name == "activemask" or is_volatile(instruction)
                self.has_exits |= name == "exit" and not function.is_kernel
                if name == "mov":
                    named += names_in(next(reversed(instruction.operands), None))
        targets = dict.fromkeys(name.target for name in named)
        self.addressed = [each for each in targets if isinstance(each, Function) and each.body is not None]

    def function_name(self, function: Function) -> str:
        return f"function{self._numbers[function]}"

    def function_address(self, function: Function) -> str:
        return f"{_FIRST_FUNCTION + 16 * self._numbers[function]:#x}ul"

    def address_of(self, variable: Variable) -> str:
        if variable.space == "shared":  # it may differ by kernel, so it is settled last
            return f"shared{self._shared.setdefault(variable, len(self._shared))}"
        if variable.is_extern:
            raise UnsupportedError(f"{shown(variable.name)} is not defined")
        return self._variables.address_of(variable)

    def constant_span(self) -> str:
        """The address and the size of all the constant variables."""
        return self._variables.constant_span()

    def new_site(self, frames: list[Frame]) -> int:
        self._sites.append(frames)
        return len(self._sites) - 1

    def translation(self, kernels: Sequence[Function]) -> Translation:
        described: dict[str, dict[str, Any]] = {}
        runnable: dict[Function, SharedLayout] = {}
        needed: dict[Function, FunctionCode] = {}
        for kernel in kernels:
            reached = self._reached_from(kernel)
            layout = lay_out_shared([each for code in reached.values() for each in code.needs.shared], self.checked)
            described[kernel.name] = self._facts(kernel, reached, layout)
            if not described[kernel.name]["refusal"]:
                runnable[kernel] = layout
                needed |= reached
        lines = [
            f"#define CUBEPACK_PTX_CHECKED {int(self.checked)}",
            '#include "cubepack/ptx/runtime.h"',
            "namespace cubepack::ptx {",
            *self._variables.definitions(),
            *self._shared_addresses(list(runnable.values())),
            *(f"{signature(function, self.function_name(function))};" for function in needed),
            *(code.text() for code in needed.values()),
            *(self._entry(kernel, described[kernel.name], layout) for kernel, layout in runnable.items()),
            "}\n",
        ]
        facts: dict[str, Any] = {"kernels": described, "variables": self._variables.facts()}
        facts["sites"] = self._sites if self.checked else []
        facts["level"] = "optimized" if self._is_optimized else "debug"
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
            self._codes[function] = FunctionCode(self, function)
        return self._codes[function]

    def _facts(self, kernel: Function, reached: dict[Function, FunctionCode], layout: SharedLayout) -> dict[str, Any]:
        refusals = [refusal for code in reached.values() for refusal in code.needs.refusals]
        own = [f"a cluster launch ({name})" for name in kernel.directives if name in _CLUSTER_DIRECTIVES]
        if sum(parameter.size for parameter in kernel.parameters) > MAX_PARAMETER_BYTES:
            own.append(f"parameters of more than {MAX_PARAMETER_BYTES} bytes")
        if layout.static_bytes > STATIC_SHARED_BYTES:
            own.append(f"__shared__ variables of {layout.static_bytes} bytes, past the limit of {STATIC_SHARED_BYTES}")
        start = next(filter(None, map(self.lines.frames, instructions_in(kernel))), [])[-1:]
        refusals += [Refusal(start if self._origin.users_file else [], kernel.line, problem) for problem in own]
        bound = 1
        for extent in kernel.directives.get(".maxntid") or kernel.directives.get(".reqntid") or [1024]:
            bound = min(bound * extent, 1024)
        return {
            "entry": f"cubepack_entry_{self._numbers[kernel]}",
            "refusal": self._message(refusals),
            "parameters": [[each.size, "" if each.is_array else each.type] for each in kernel.parameters],
            "synchronizes": any(code.needs.fibers for code in reached.values()),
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
            (file, line), *callers = frames or [(self._origin.ptx_file, ptx_line)]
            lines.append(f"{file}:{line}: error: {REFUSAL} {problem}")
            lines += [f"{file}:{line}: note: used from here" for file, line in callers[-1:]]
        return "\n".join(lines)

    def _shared_addresses(self, layouts: list[SharedLayout]) -> Iterator[str]:
        for variable, number in self._shared.items():
            addresses = {layout.addresses[variable] for layout in layouts if variable in layout.addresses}
            value = f"{addresses.pop()}u" if len(addresses) == 1 else f"shared_address(t, {number})"
            yield f"#define shared{number} {value}"

    def _entry(self, kernel: Function, facts: dict[str, Any], layout: SharedLayout) -> str:
        arrays = "".join(
            f"{{{self._shared[variable]}, {address}, {variable.size}, {int(variable.is_extern)}, "
            f"{c_string(layout.name_of(variable).encode()) if self.checked else 'nullptr'}}}, "
            for variable, address in layout.addresses.items()
        )
        sizes = "".join(f"{size}, " for size, _ in facts["parameters"])
        return (
            f"CUBEPACK_PTX_EXPORT void {facts['entry']}(Host* host) {{\n"
            f"static const SharedArray arrays[] = {{{arrays}{{}}}};\n"
            f"static const u32 sizes[] = {{{sizes}0}};\n"
            f"static const Kernel kernel = {{arrays, {layout.static_bytes}, {len(kernel.parameters)}, sizes}};\n"
            f"run_blocks<{self.function_name(kernel)}, {int(facts['synchronizes'])}>(host, kernel);\n}}"
        )
