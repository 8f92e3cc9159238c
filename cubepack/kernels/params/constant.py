"""`Const[int]`, `Const[bool]`, `Const[float]` and `Const[SomeEnum]`."""

import math
import struct
from enum import Enum
from typing import Annotated, Any, Self, get_args, get_origin

from ...annotations import Marker
from ...codegen.text import check_identifier
from .base import Declaration, Leaf
from .lowering import Lowering
from .planning import Planning
from .slot import Site


class Constant(Leaf):
    def __init__(self, site: Site, cls: Any) -> None:
        super().__init__(site)
        self.members: dict[str, Enum] = {}
        self.constant_type, self.is_integer = cls, cls in (int, bool)
        if cls in (int, bool, float):
            self.kind = cls.__name__
        elif isinstance(cls, type) and issubclass(cls, Enum):
            self.kind, self.cls, self.members = "enum", cls, dict(cls.__members__)
            for name in (cls.__name__, *self.members):
                check_identifier(name, f"{site.label}: the enum's name")
        else:
            raise TypeError(f"{site.label} is a Const of {cls!r}, but must be of int, bool, float or an Enum")

    @classmethod
    def match(cls, annotation: object, site: Site) -> Self | None:
        is_const = get_origin(annotation) is Annotated and Marker.CONST in get_args(annotation)[1:]
        return cls(site, get_args(annotation)[0]) if is_const else None

    def declare(self, lowering: Lowering) -> Declaration:
        value = lowering.planning.fact(self).value
        if self.kind == "bool":
            return Declaration("bool", str(value).lower(), constant=True)
        if self.kind == "float":
            return Declaration("double", _float_literal(value), constant=True)
        if self.kind == "int":
            return Declaration("int" if -(2**31) <= value < 2**31 else "long long", _int_literal(value), True)
        name = type(value).__name__
        members = ", ".join(f"{key} = {_int_literal(constant_number(member))}" for key, member in self.members.items())
        lowering.declarations[f"enum class {name} : long long {{ {members} }};"] = None
        lowering.macros += [name, *self.members]
        return Declaration(f"::{name}", f"::{name}({_int_literal(constant_number(value))})", constant=True)

    def trait(self, planning: Planning) -> str:
        return str(planning.fact(self).value)


def constant_number(value: Enum | float) -> Any:
    """An enum's is its value if all are 64-bit integers, and else its place."""
    if not isinstance(value, Enum):
        return value
    members = list(type(value).__members__.values())
    if all(isinstance(each.value, int) and each.value.bit_length() < 64 for each in members):
        return int(value.value)
    return members.index(value)


def _int_literal(value: int) -> str:
    return f"{int(value)}" if value > -(2**63) else f"({value + 1}LL - 1)"


def _float_literal(value: float) -> str:
    if math.isfinite(value):
        return repr(value)
    return f"__builtin_bit_cast(double, 0x{struct.pack('>d', value).hex()}ULL)"  # NVRTC has no constexpr infinity
