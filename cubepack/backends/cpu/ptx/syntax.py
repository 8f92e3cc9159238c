"""A PTX module as the parser gives it. Scopes are gone: each name points to what it means."""

from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

# The bits in each type.
BITS = {
    **{f"{kind}{bits}": bits for kind in "bus" for bits in (8, 16, 32, 64)},
    **{"b128": 128, "pred": 8, "s16x2": 32, "u16x2": 32, "e4m3x2": 16, "e5m2x2": 16},
    **{"f16": 16, "bf16": 16, "f16x2": 32, "bf16x2": 32, "tf32": 32, "f32": 32, "f64": 64},
}


class PtxError(Exception):
    """PTX that is malformed or too large, at this line of its text."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(line, problem)
        self.line, self.problem = line, problem


class UnsupportedError(Exception):
    """An instruction that cannot be translated, with the reason if its name is not enough."""


class Place(NamedTuple):
    """In the source that the PTX was made from, as `.loc` says."""

    file: int
    line: int
    caller: "Place | None"  # where it was inlined


class Real(NamedTuple):
    """A floating-point constant."""

    bits: int
    size: int  # 32 or 64


@dataclass(eq=False, slots=True)
class Name:
    """An operand such as `%r1`, `table+4` or `!%p`. A special register has no target, nor has a mistake."""

    text: str
    offset: int = 0
    negated: bool = False
    target: "Variable | Label | Function | None" = None


class Group(NamedTuple):
    """`{a, b}`, `[a]`, `(a, b)` or `a|b`."""

    bracket: str
    items: "tuple[Operand, ...]"


Operand: TypeAlias = Name | Group | Real | int


class AddressPart(NamedTuple):
    """In an initializer: an address, shifted right."""

    name: Name
    shift: int


@dataclass(eq=False, slots=True)
class Variable:
    name: str
    line: int
    space: str
    type: str  # "" for what only a GPU has, such as a texture
    size: int
    alignment: int
    is_array: bool = False
    is_extern: bool = False
    values: list[AddressPart | Real | int] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Label:
    name: str
    targets: tuple[Operand, ...] = ()  # of `.branchtargets`


@dataclass(eq=False, slots=True)
class Instruction:
    opcode: str
    operands: tuple[Operand, ...]
    guard: Name | None
    line: int
    place: Place | None


@dataclass(eq=False, slots=True)
class Function:
    name: str
    line: int
    is_kernel: bool
    results: list[Variable]
    parameters: list[Variable]
    directives: dict[str, list[int]]  # such as `.maxntid`
    body: list[Instruction | Label] | None  # None if it is only declared


class Module(NamedTuple):
    variables: list[Variable]  # global, constant and shared, also those declared in a function
    functions: list[Function]
    files: dict[int, str]
    is_debug: bool  # compiled with `-G`, and so not optimized


def names_in(operand: Operand | None) -> list[Name]:
    if isinstance(operand, Group):
        return [name for item in operand.items for name in names_in(item)]
    return [operand] if isinstance(operand, Name) else []
