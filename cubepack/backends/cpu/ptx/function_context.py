"""What the translations of a function's instructions share: its registers, labels and loops, and what it needs."""

from dataclasses import dataclass, field
from typing import NamedTuple

from .accumulators import Accumulators
from .flow import Flow
from .lines import Frame
from .module_context import ModuleContext
from .special_registers import RESERVED_SHARED, SPECIAL_REGISTERS
from .speculation import HeldReads
from .syntax import BITS, Function, Label, Name, UnsupportedError, Variable
from .tokens import shown


class Refusal(NamedTuple):
    frames: list[Frame]
    ptx_line: int
    problem: str


@dataclass
class Needs:
    """What a function asks of each kernel that reaches it."""

    fibers: bool = False
    barrier: bool = False  # for the block or its cluster
    backlog: bool = False  # mbarriers, or work that completes on them or in bulk
    calls: list[Function] = field(default_factory=list)
    shared: list[Variable] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)

    def use_backlog(self) -> None:
        self.backlog = self.fibers = True


def value_type(size: int) -> str:
    """Of an argument or a result."""
    return f"u{8 * size}" if size in (1, 2, 4, 8) else f"Bytes<{max(size, 1)}>"


class FunctionContext:
    """An instruction goes by its index in the body."""

    def __init__(self, module: ModuleContext, function: Function) -> None:
        self.module, self.function, self.checked = module, function, module.checked
        self.flow, self.needs = Flow(function.body or []), Needs()
        self.accumulators = Accumulators(self.flow, self.checked, module.traits.multiplies_at_once)
        self.held = HeldReads(self.flow) if module.holds_reads else None
        self._loops = {loop.header: loop for loop in self.flow.loops} if module.traits.takes_steps else {}
        self._positions = {parameter: position for position, parameter in enumerate(function.parameters)}
        self._names: dict[Variable | Label, str] = {}
        self._declarations: list[str] = []
        self._local_bytes = 0
        self._frames: list[Frame] = []  # of the latest instruction that has any

    def held_read(self, load: int) -> str:
        return f"held{load}"

    def new_site(self) -> int:
        return self.module.new_site(self._frames)

    def value_of(self, name: Name) -> str:
        """As an integer: a register's bits, or an address."""
        target = name.target
        if isinstance(target, Function):
            return self.module.function_address(target)
        if name.text == RESERVED_SHARED:
            target = self.module.reserved_shared
        elif target is None and name.text in SPECIAL_REGISTERS:
            return SPECIAL_REGISTERS[name.text]
        if not isinstance(target, Variable) or not target.type:
            raise UnsupportedError(f"{shown(name.text)} is not a register or a variable that the CPU has")
        if target.space == "reg":
            register = self.register(target)
            return f"BITS{8 * target.size}({register})" if target in self.flow.floats else register
        if target.space in ("local", "param"):
            return f"(u64)({self.bytes_of(target)})"
        if target.space == "shared":
            self.needs.shared.append(target)
        return self.module.address_of(target)

    def register(self, variable: Variable) -> str:
        if name := self.accumulators.name_of(variable):
            return name
        if variable not in self._names:
            if variable.is_array or not variable.type:
                raise UnsupportedError(f"{shown(variable.name)} is a vector of registers")
            kind = "bool" if variable.type == "pred" else f"u{BITS[variable.type]}"
            value = self._argument(variable) or "-1"  # a NaN, if nothing sets it
            if variable in self.flow.floats:
                kind, value = "float" if variable.size == 4 else "double", f"F{8 * variable.size}({value})"
            self._declare(variable, f"{kind} {{}} = {value};")
        return self._names[variable]

    def storage_of(self, variable: Variable) -> str:
        """A variable of ours that has the bytes of a local variable, or of a call's argument or result."""
        if variable not in self._names:
            self._local_bytes += variable.size
            kind, given = value_type(variable.size), self._argument(variable)
            if self.function.is_kernel and given:
                given = f"*({kind}*){given}"
            self._declare(variable, f"alignas({max(variable.alignment, 8)}) {kind} {{}}{f' = {given}' * bool(given)};")
        return self._names[variable]

    def bytes_of(self, variable: Variable) -> str:
        given = self._argument(variable) if self.function.is_kernel else ""
        return f"(u8*){given or '&' + self.storage_of(variable)}"

    def _argument(self, variable: Variable) -> str:
        """What the caller passed: for a kernel, a pointer to it."""
        if (position := self._positions.get(variable)) is None:
            return ""
        if variable.space == "reg" and (self.function.is_kernel or variable.size > 8):
            raise UnsupportedError(f"the parameter {shown(variable.name)} cannot be a register")
        return f"t.host->params[{position}]" if self.function.is_kernel else f"a{position}"

    def _declare(self, variable: Variable, template: str) -> None:
        self._names[variable] = f"r{len(self._names)}"
        self._declarations.append(template.format(self._names[variable]))

    def _label(self, label: Label) -> str:
        return self._names.setdefault(label, f"label{len(self._names)}")

    def jump(self, index: int, label: Label) -> str:
        if (loop := self._loops.get(label)) and index > loop.first:
            return f"++round{loop.first}; goto again{loop.first};"
        return f"goto {self._label(label)};"

    def _position(self, index: int) -> str:
        """How far a thread has come in this function: each loop that it is in and the round, then the instruction."""
        around = [loop.first for loop in self._loops.values() if loop.first < index <= loop.last]
        return f"{{{''.join(f'{first}, round{first}, ' for first in around)}{index}}}"

    def step(self, index: int) -> str:
        """A statement that lets the lanes which are behind catch up. As an expression it is those that are here."""
        self.needs.fibers = True
        return f"keep_step(t, {self._position(index)});"

    def around_call(self, index: int, call: str) -> str:
        if self.module.traits.takes_steps:
            call = f"u32 depth = extend_position(t, {self._position(index)}); {call} t.depth = depth;"
        if self.checked:
            call = f"enter_site({self.new_site()}); {call} leave_site();"
        return call + "if (t.exited) goto done;" * self.module.traits.has_exits
