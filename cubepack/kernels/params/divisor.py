"""`FastDivmod[u32]` and `FastDivmod[u64]`."""

from typing import Any, Self, get_args, get_origin

from ..._native.call.launcher import KernelLauncher
from ..._native.values.layout_values import FastDivmodArgs
from ...annotations import FastDivmod
from ...elements import dtype_named
from .base import Declaration, Leaf
from .lowering import Lowering
from .planning import Planning
from .slot import Site, element_type


class Divisor(Leaf):
    kind = "divisor"
    is_integer = True

    def __init__(self, site: Site, element: object) -> None:
        super().__init__(site)
        self.element = element_type(element, site)
        if self.element not in ("u32", "u64"):
            raise TypeError(f"{site.label} must be FastDivmod[u32] or FastDivmod[u64], not of {self.element}")

    @classmethod
    def match(cls, annotation: object, site: Site) -> Self | None:
        return cls(site, get_args(annotation)[0]) if get_origin(annotation) is FastDivmod else None

    def packed_type(self, planning: Planning) -> str:
        return planning.type_of(self.element)

    def place(self, lowering: Lowering) -> None:
        ty = self.packed_type(lowering.planning)
        lowering.start_number("divisor", self.slot, ty)
        lowering.numbers[self] = lowering.divisor(ty, self.path)

    def declare(self, lowering: Lowering) -> Declaration:
        return Declaration(f"::cubepack::FastDivmod<::{self.element}>", lowering.numbers[self])

    def integer_code(self, lowering: Lowering, label: str) -> str:
        return f"{lowering.numbers[self]}.divisor"

    def register(self, launcher: KernelLauncher, value: Any, planning: Planning) -> None:
        FastDivmodArgs(value, dtype_named(self.packed_type(planning))).register(launcher)
