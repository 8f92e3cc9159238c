"""`Layout[...]`."""

from typing import Any, Self, get_args, get_origin

from ..._native.call.launcher import KernelLauncher
from ...annotations import Layout
from ...layouts.base import LayoutArgs
from ...layouts.launch import LayoutCode
from .base import Declaration, Leaf
from .lowering import Lowering
from .planning import Planning
from .slot import Site


class LayoutParam(Leaf):
    kind = compound = "layout"

    def __init__(self, site: Site, family: object) -> None:
        super().__init__(site)
        if not isinstance(family, type) or not issubclass(family, LayoutArgs):
            raise TypeError(f"{site.label} is a Layout of {family!r}, which is not a subclass of LayoutArgs")
        self.family = family

    @classmethod
    def match(cls, annotation: object, site: Site) -> Self | None:
        return cls(site, get_args(annotation)[0]) if get_origin(annotation) is Layout else None

    def _code(self, planning: Planning) -> LayoutCode:
        code: LayoutCode = planning.fact(self).value._code
        return code

    def plan(self, planning: Planning) -> None:
        kinds = self._code(planning).kinds
        if not any(issubclass(kind, self.family) for kind in kinds):
            raise TypeError(f"{self.site.label} must be a {self.family.__name__} layout, not {kinds[-1].__name__}")

    def place(self, lowering: Lowering) -> None:
        lowering.start_number("layout", self.slot, lowering.word)
        values = []
        for name, divides, is_list in self._code(lowering.planning).members:
            owner = f"{self.path}.{name}"
            entries = [
                lowering.divisor(lowering.word, owner)
                if is_divisor
                else f"::cubepack::Index({lowering.scalar(lowering.word, owner)})"
                for is_divisor in divides
            ]
            values.append(f"{{{{{', '.join(entries)}}}}}" if is_list else entries[0])
        lowering.numbers[self] = f"{{{{{', '.join(values)}}}}}"

    def declare(self, lowering: Lowering) -> Declaration:
        code, mapping = self._code(lowering.planning), lowering.new_type_name("layout")
        lines = [f"struct {mapping} {{", f"static constexpr int vector_size = {code.vector_size};"]
        for name, divides, is_list in code.members:
            entry = "::cubepack::" + (
                "NoEntry" if not divides else "FastDivmod<::cubepack::Word>" if divides[0] else "Index"
            )
            lines.append(f"::cubepack::List<{entry}, {len(divides)}> {name};" if is_list else f"{entry} {name};")
            lowering.macros.append(name)
        lowering.declarations["\n".join([*lines, code.source, "};"])] = None
        kind = f"::cubepack::Layout<{mapping}>"
        return Declaration(kind, kind + lowering.numbers[self])

    def trait(self, planning: Planning) -> str:
        return type(planning.fact(self).value.chosen).__name__

    def register(self, launcher: KernelLauncher, value: Any, planning: Planning) -> None:
        value.register(launcher)
