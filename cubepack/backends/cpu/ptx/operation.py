"""One instruction as it is translated: its modifiers, and C++ for its operands.

No text of the PTX is ever copied into the C++. A name becomes a number of ours, a constant is printed anew, and a
modifier only chooses among our own words.
"""

import re
from collections.abc import Callable, Iterable

from .constants import constant_bits
from .function_context import FunctionContext
from .syntax import BITS, Group, Instruction, Name, Operand, UnsupportedError, Variable
from .tokens import shown

Handler = Callable[["Op"], str]

INTEGERS = "s16 s32 s64 u16 u32 u64"
WORDS = "b16 b32 b64"
HALVES = "f16 f16x2 bf16 bf16x2"
FLOATS = f"f32 f64 {HALVES}"
ANY = "*"

_handlers: dict[tuple[str, str], Handler] = {}
_long_names: set[str] = set()


def handles(names: str, types: str = ANY) -> Callable[[Handler], Handler]:
    """Registers the translation of these instructions, when the first type that they name is among `types`."""

    def register(handler: Handler) -> Handler:
        _handlers.update({(name, kind): handler for name in names.split() for kind in types.split()})
        _long_names.update(name for name in names.split() if "." in name)
        return handler

    return register


def c_type(kind: str) -> str:
    """The integer type that holds a PTX type."""
    return f"{'s' if kind[0] == 's' else 'u'}{BITS[kind]}"


def items_of(operand: Operand) -> tuple[Operand, ...]:
    return operand.items if isinstance(operand, Group) and operand.bracket in "{(" else (operand,)


class Op:
    def __init__(self, instruction: Instruction, index: int, function: FunctionContext) -> None:
        self.instruction, self.index, self.function = instruction, index, function
        words = instruction.opcode.split(".")
        # Some names have several words, such as `cp.async.bulk`.
        length = next((k for k in (4, 3, 2) if ".".join(words[:k]) in _long_names), 1)
        self.name, words = ".".join(words[:length]), words[length:]
        self.types = [word for word in words if word in BITS]
        self.modifiers = [word for word in words if word not in BITS]
        self.type = self.types[0] if self.types else ""
        self.args = instruction.operands
        self._site: int | None = None

    def translate(self) -> str:
        handler = _handlers.get((self.name, self.type)) or _handlers.get((self.name, ANY))
        if handler is None:
            raise UnsupportedError
        code = handler(self)
        if self.modifiers:  # one that the handler did not ask about may change the meaning
            raise UnsupportedError
        return code

    @property
    def site(self) -> int:
        """The number by which the sanitizer knows this instruction."""
        if self._site is None:
            self._site = self.function.new_site()
        return self._site

    def take(self, names: str | Iterable[str]) -> str:
        """Consumes and returns the first modifier that is among these, or "" if none is."""
        wanted = names.split() if isinstance(names, str) else names
        for modifier in self.modifiers:
            if modifier in wanted:
                self.modifiers.remove(modifier)
                return modifier
        return ""

    def need(self, names: str | Iterable[str]) -> str:
        if not (modifier := self.take(names)):
            raise UnsupportedError
        return modifier

    def ignore(self, pattern: str) -> None:
        self.modifiers = [modifier for modifier in self.modifiers if not re.fullmatch(pattern, modifier)]

    def operands(self, least: int, most: int = 0) -> tuple[Operand, ...]:
        if not least <= len(self.args) <= max(least, most):
            raise UnsupportedError(f"it has {len(self.args)} operands")
        return self.args

    def two_types(self) -> list[str]:
        if len(self.types) != 2:
            raise UnsupportedError("it needs two types")
        return self.types

    def number(self, operand: Operand) -> int:
        """An operand that must be a constant."""
        (value, *more) = items_of(operand) or (operand,)
        if more or not isinstance(value, int):
            raise UnsupportedError("an operand must be a constant")
        return value

    def get(self, operand: Operand, kind: str = "") -> str:
        """As an integer: for a floating type, its bits."""
        kind = kind or self.type
        if isinstance(operand, Group):
            if len(operand.items) != 1 or operand.bracket not in "{(":
                raise UnsupportedError("an operand has the wrong form")
            return self.get(operand.items[0], kind)
        if not isinstance(operand, Name):
            return f"({c_type(kind)}){constant_bits(operand, kind):#x}ul"
        value = self.function.value_of(operand)
        if operand.offset:
            value = f"({value} + {operand.offset % 2**64:#x}ul)"
        return f"!{value}" if operand.negated else f"({c_type(kind)}){value}"

    def get_float(self, operand: Operand, kind: str) -> str:
        """An f32 or an f64."""
        if isinstance(operand, Name) and not operand.offset and (register := self._float_register(operand, kind)):
            return register
        return f"{kind.upper()}({self.get(operand, kind)})"

    def sources(self, count: int, kind: str = "") -> list[str]:
        """The operands after the destination."""
        return [self.get(operand, kind) for operand in self.operands(count + 1)[1:]]

    def put(self, operand: Operand, value: str, kind: str = "") -> str:
        """Assigns to a register, and extends the value if the register is wider than its type."""
        if isinstance(operand, Group) and len(operand.items) == 1 and operand.bracket == "{":
            operand = operand.items[0]
        if isinstance(operand, Name) and operand.text == "_":
            return ""
        register = operand.target if isinstance(operand, Name) else None
        if not isinstance(register, Variable) or register.space != "reg":
            name = shown(operand.text) if isinstance(operand, Name) else "its destination"
            raise UnsupportedError(f"{name} is not a register")
        value = f"({c_type(kind or self.type)})({value})"
        if register in self.function.flow.floats:
            value = f"F{8 * register.size}({value})"
        return f"{self.function.register(register)} = {value};"

    def put_float(self, operand: Operand, value: str, kind: str) -> str:
        if register := self._float_register(operand, kind):
            return f"{register} = {value};"
        return self.put(operand, f"BITS{BITS[kind]}({value})", kind)

    def result(self, value: str, kind: str = "") -> str:
        return self.put(self.args[0], value, kind)

    def results(self, value: str, predicate: str, kind: str = "") -> str:
        """For a destination that is written `d` or `d|p`."""
        first = self.args[0]
        if isinstance(first, Group) and first.bracket == "|":
            return self.put(first.items[0], value, kind) + self.put(first.items[1], predicate, "pred")
        return self.result(value, kind)

    def _float_register(self, operand: Operand, kind: str) -> str:
        register = operand.target if isinstance(operand, Name) else None
        if isinstance(register, Variable) and register in self.function.flow.floats and 8 * register.size == BITS[kind]:
            return self.function.register(register)
        return ""
