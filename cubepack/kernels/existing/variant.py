"""A Global for one key: its code, found as a raw kernel's is, and the table that fills its parameters."""

import contextlib
import functools
import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._native.arrays.dynamo import untraced
from ..._native.call import existing as native
from ..._native.launch.executable import Executable
from ...backends.base import Backend, RawProgram
from ...backends.names import parameters_of_symbol, same_name
from ...backends.templates import advising_of_templates
from ...codegen.raw_source import OUR_FILE, RawSource
from ...elements import dtype_named
from ...errors import CompileError, MissingKernelError
from ..definition import Definition
from ..params.planning import Planning
from .family import Family
from .filling import Filling

ProgramMaker = Callable[[RawSource, str], RawProgram]

_IN_OUR_LINES = rf"{OUR_FILE}|__nv_name_map"


class Found(NamedTuple):
    program: RawProgram
    source: RawSource
    kernel: str  # its name expression
    filling: Filling


class Finder:
    def __init__(self, definition: Definition, planning: Planning, family: Family) -> None:
        assert definition.call
        self._definition, self._call, self._planning, self._family = definition, definition.call, planning, family
        constants = {leaf.path: planning.fact(leaf).value for leaf in definition.leaves if leaf.constant_type}
        self.wanted = family.expressions(definition, planning.types, constants)

    def find(self, program_of: ProgramMaker) -> Found:
        """Compiles, and checks the call against the kernel's parameters and what it writes."""
        found = self._fitting(program_of)
        found.filling.refuse_written_inputs(functools.partial(found.program.is_seen_to_write, found.kernel))
        return found

    def _fitting(self, program_of: ProgramMaker) -> Found:
        companions = sorted({*self.wanted, *self._family.companions(self._planning.types)})
        if len(companions) > len(self.wanted):
            with _unless_a_name_is_refused():  # it may be a companion's
                return self._found(program_of, self.wanted, companions)
        with _unless_a_name_is_refused() as refusals:
            return self._found(program_of, self.wanted, self.wanted)
        return self._among_overloads(program_of, refusals[0])

    def _found(self, program_of: ProgramMaker, wanted: Sequence[str], names: Sequence[str]) -> Found:
        source = self._family.source._replace(name_expressions=tuple(names), wanted=tuple(wanted))
        program = program_of(source, self._definition.name)
        parameters, *probed = map(program.parameters, wanted)
        given = self._definition, self._planning, parameters, probed[0] if probed else ()
        return Found(program, source, wanted[0], Filling(*given, self._where()))

    def _among_overloads(self, program_of: ProgramMaker, refusal: CompileError) -> Found:
        """The one that the arguments fit."""
        who, function = self._definition.name, self._call.function
        symbols = () if self._call.template_arguments else program_of(self._family.source, who).symbols()
        candidates = [parameters_of_symbol(symbol) for symbol in symbols if same_name(symbol, function.lstrip(":"))]
        if len(candidates) < 2:
            with advising_of_templates(self._family.source, None if self._call.template_arguments else function):
                raise refusal
        fitting = []
        for parameters in candidates:
            kernel = f"*static_cast<void (*){parameters}>(&{function})"
            wanted = [kernel, *filter(None, [self._call.probe(kernel)])]
            with contextlib.suppress(TypeError, CompileError):
                fitting.append(self._found(program_of, wanted, wanted))
        if len(fitting) != 1:
            cause = "is ambiguous" if fitting else "fits no overload"
            listed = "".join(f"\n  {function}{parameters}" for parameters in sorted(candidates))
            raise TypeError(f"{who}(): the call {cause}. The candidates are{listed}")
        return fitting[0]

    def _where(self) -> str:
        source, name = self._family.source, self._call.function.rpartition("::")[2]
        if not (match := re.search(rf"__global__[^;{{]*?\b({name})\s*\(", source.code)):
            return self.wanted[0]
        line = source.origin.line + source.code.count("\n", 0, match.start(1))
        return f"{self.wanted[0]} ({source.origin.file}:{line})"


@contextlib.contextmanager
def _unless_a_name_is_refused() -> Iterator[list[CompileError]]:
    """A mistake in the source itself would only come again, after another compile."""
    refusals: list[CompileError] = []
    try:
        yield refusals
    except CompileError as error:
        if not isinstance(error, MissingKernelError) and not re.search(_IN_OUR_LINES, error.log):
            raise
        refusals.append(error)


class ExistingVariant(native.ExistingVariant):
    """The parameters' types come from the compiler, so it is compiled at once. One planned ahead packs nothing."""

    def __init__(
        self, recipe: Any, definition: Definition, planning: Planning, family: Family, backend: Backend | None
    ) -> None:
        self.recipe, self.name, self.finder = recipe, definition.name, Finder(definition, planning, family)
        if backend is None:
            super().__init__(self.name, b"", [], [], [], [], [])
            return
        assert definition.call
        self.found = program, _, kernel, filling = self.finder.find(backend.raw_program)
        (binary, facts), _ = program.code(kernel)
        module, variables = hashlib.sha256(binary).digest(), facts.get("blank_variables", ())
        family.check_variables(self.name, definition.call.function, backend.name, module, variables)
        steps = filling.scalars, filling.integers, filling.arrays, filling.maps
        super().__init__(self.name, bytes(filling.blank), filling.starts, *steps)

    @untraced
    def build(self) -> Executable:
        self.recipe.signature.note_loading(self)
        program, source, kernel, _ = self.found
        executable, parameters = program.kernel(kernel)
        executable.origin = program, source, parameters
        return executable

    def traits(self) -> dict[str, str]:
        return {"kernel": self.finder.wanted[0], "device": self.recipe.backend.name}

    def explanation(self, grid: tuple[int, ...], block: tuple[int, ...], shared_bytes: int, packed: bytes) -> str:
        """Its values are decoded from the very bytes that would be passed."""
        lines = [f"{self.name} on {self.recipe.backend.name}", f"  kernel        {self.found.kernel}"]
        if route := getattr(self.found.program.kernel(self.found.kernel)[0], "route", None):
            lines.append(f"  route         {route}")
        lines += [
            f"  grid          {grid}",
            f"  block         {block}",
            f"  shared memory {shared_bytes} dynamic bytes",
        ]
        for argument, parameter, at in self.found.filling.placed:
            is_number = parameter.element and not parameter.is_pointer
            value = np.frombuffer(packed, dtype_named(parameter.element or "") if is_number else "u8", 1, at)[0]
            lines.append(
                f"    {argument.label}: {parameter.spelling}"
                + f" = {value if is_number else hex(value)}" * bool(is_number or parameter.is_pointer)
            )
        return "\n".join(lines)
