"""One PTX function as a C++ function."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from . import instructions  # noqa: F401
from .flow import Flow, name_of, registers_in
from .lines import Frame
from .operation import Op, UnsupportedError
from .special_registers import RESERVED_SHARED, SPECIAL_REGISTERS
from .speculation import HeldReads, Use
from .syntax import BITS, Function, Label, Name, Place, Variable
from .tokens import shown

if TYPE_CHECKING:
    from .emit import ModuleCode

MAX_LOCAL_BYTES = 512 << 10  # CUDA's limit, and the size of a fiber's stack


class Refusal(NamedTuple):
    frames: list[Frame]
    ptx_line: int
    problem: str


@dataclass
class Needs:
    """What a function asks of each kernel that reaches it."""

    fibers: bool = False
    barrier: bool = False  # for the block
    calls: list[Function] = field(default_factory=list)
    shared: list[Variable] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)


def value_type(size: int) -> str:
    """Of an argument or a result."""
    return f"u{8 * size}" if size in (1, 2, 4, 8) else f"Bytes<{max(size, 1)}>"


def signature(function: Function, name: str) -> str:
    result = value_type(function.results[0].size) if function.results else "void"
    listed = [] if function.is_kernel else function.parameters
    return f"static {result} {name}(Thread& t{''.join(f', {value_type(v.size)} a{k}' for k, v in enumerate(listed))})"


class FunctionCode:
    def __init__(self, module: "ModuleCode", function: Function) -> None:
        self.module, self.function, self.checked = module, function, module.checked
        self.flow, self.needs = Flow(function.body or []), Needs()
        self.held = HeldReads(self.flow) if module.holds_reads else None
        self._loops = {loop.header: loop for loop in self.flow.loops} if module.takes_steps else {}
        self._positions = {parameter: position for position, parameter in enumerate(function.parameters)}
        self._names: dict[Variable | Label, str] = {}
        self._declarations: list[str] = []
        self._local_bytes = 0
        self._place: Place | None = None
        self._frames: list[Frame] = []  # of the latest instruction that has any
        self._statements = list(map(self._statement, range(len(self.flow.body))))
        if len(function.results) > 1:
            self.needs.refusals.append(Refusal([], function.line, "a function with several results"))
        self._result = self._own_result()

    def text(self) -> str:
        held = [f"HeldRead {self.held_read(load)} = {{}};" for load in sorted(self.held.loads)] if self.held else []
        return "\n".join(
            [
                signature(self.function, self.module.function_name(self.function)) + " {",
                "const u64 window = t.window;",
                *self._declarations,
                *(f"u64 round{loop.first} = 0;" for loop in self._loops.values()),
                *held,
                *filter(None, self._statements),
                f"done: return {self._result};\n}}",
            ]
        )

    def _own_result(self) -> str:
        if not self.function.results:
            return ""
        result = self.function.results[0]
        if result.space == "reg" and not result.is_array and 0 < result.size <= 8:
            return self.value_of(Name(result.name, target=result))
        if result.space == "reg":
            self.needs.refusals.append(Refusal([], result.line, f"the result {shown(result.name)}"))
        return self.storage_of(result)

    def _statement(self, index: int) -> str:
        item = self.flow.body[index]
        if isinstance(item, Label):
            if loop := self._loops.get(item):
                return f"{self._label(item)}: round{loop.first} = 0; again{loop.first}:;"
            return f"{self._label(item)}:;" if item in self.flow.targets else ""
        if item.place is None or item.place is not self._place:
            # With `-G`, inlined code does not say where from, but it follows the line that called it.
            self._place, self._frames = item.place, self.module.lines.frames(item) or self._frames
        op = Op(item, index, self)
        try:
            code = op.translate()
            guard = op.get(item.guard, "pred") if item.guard else ""
            uses = "".join(self._announce(op, use) for use in self.held.uses[index]) if self.held else ""
            if self._local_bytes > MAX_LOCAL_BYTES:
                self._local_bytes = 0
                raise UnsupportedError(f"its function passes the limit of {MAX_LOCAL_BYTES >> 10} KiB of local memory")
        except UnsupportedError as error:
            reason = f" ({error})" if error.args else ""
            self.needs.refusals.append(Refusal(self._frames, item.line, f"{shown(item.opcode)}{reason}"))
            return ""
        return f"{uses}if ({guard}) {{{code}}}" if guard else f"{uses}{{{code}}}"

    def _announce(self, op: Op, use: Use) -> str:
        """Tells the sanitizer of a read that was held back, if this instruction takes its value."""
        guard, condition = op.instruction.guard, "true"
        if guard and use.register is not guard.target:
            condition = op.get(guard, "pred")
        elif name_of(op.instruction) == "selp" and use.register not in registers_in(guard, op.args[3]):
            sides = [(op.args[1], ""), (op.args[2], "!")]
            chosen = [sign + op.get(op.args[3], "pred") for each, sign in sides if use.register in registers_in(each)]
            condition = " || ".join(chosen) or "true"
        return f"if ({condition}) use_held_read(t, {self.held_read(use.load)});"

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

    def jump(self, op: Op, label: Label) -> str:
        if (loop := self._loops.get(label)) and op.index > loop.first:
            return f"++round{loop.first}; goto again{loop.first};"
        return f"goto {self._label(label)};"

    def _position(self, op: Op) -> str:
        """How far a thread has come in this function: each loop that it is in and the round, then the instruction."""
        around = [loop.first for loop in self._loops.values() if loop.first < op.index <= loop.last]
        return f"{{{''.join(f'{first}, round{first}, ' for first in around)}{op.index}}}"

    def step(self, op: Op) -> str:
        """A statement that lets the lanes which are behind catch up. As an expression it is those that are here."""
        self.needs.fibers = True
        return f"keep_step(t, {self._position(op)});"

    def around_call(self, op: Op, call: str) -> str:
        if self.module.takes_steps:
            call = f"u32 depth = extend_position(t, {self._position(op)}); {call} t.depth = depth;"
        if self.checked:
            call = f"enter_site({op.site}); {call} leave_site();"
        return call + "if (t.exited) goto done;" * self.module.has_exits
