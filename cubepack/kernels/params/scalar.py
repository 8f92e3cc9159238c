"""`Scalar[...]`, `int` and `bool`."""

from typing import Any, Self, TypeVar, get_args, get_origin

from ..._native.call.launcher import KernelLauncher
from ...annotations import Scalar
from ...elements import INTEGERS, accumulator, dtype_named
from .base import Declaration, Leaf
from .lowering import Lowering
from .planning import Planning
from .slot import Site, element_type


class ScalarParam(Leaf):
    kind = "scalar"

    def __init__(self, site: Site, element: object) -> None:
        super().__init__(site)
        self.element = element_type(element, site)
        self.keyed_by_type = isinstance(self.element, TypeVar)
        self.is_integer = self.keyed_by_type or self.element in INTEGERS  # a variable's type is checked for each key

    @classmethod
    def match(cls, annotation: object, site: Site) -> Self | None:
        if any(annotation is builtin for builtin in (int, bool, float, complex)):
            return cls(site, annotation)
        return cls(site, get_args(annotation)[0]) if get_origin(annotation) is Scalar else None

    def packed_type(self, planning: Planning) -> str:
        ty = planning.type_of(self.element)
        return accumulator(ty) if isinstance(self.element, TypeVar) else ty

    def place(self, lowering: Lowering) -> None:
        lowering.add_scalar(self, self.packed_type(lowering.planning))

    def declare(self, lowering: Lowering) -> Declaration:
        return Declaration(f"::{self.packed_type(lowering.planning)}", lowering.numbers[self])

    def integer_code(self, lowering: Lowering, label: str) -> str:
        if (ty := self.packed_type(lowering.planning)) not in INTEGERS:
            raise TypeError(f"{label} uses {self.path}, which is {ty} here, but must be an integer")
        return lowering.numbers[self]

    def register(self, launcher: KernelLauncher, value: Any, planning: Planning) -> None:
        launcher.register_scalar(value, dtype_named(self.packed_type(planning)))
