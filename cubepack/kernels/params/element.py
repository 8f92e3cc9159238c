"""`In[T]`, `Out[T]` and `InOut[T]` in @elementwise, where the body sees one element."""

from typing import Self, TypeVar, get_origin

from ...annotations import Vector
from ...codegen.parts import Binding, Item
from ...elements import accumulator, dtype_named, is_record
from .base import Declaration, Leaf
from .lowering import Lowering
from .planning import Planning
from .slot import Site, element_type
from .tensor import ArrayAnnotation, array_annotation


class Element(Leaf):
    kind = "element"
    is_element = True

    def __init__(self, site: Site, annotation: ArrayAnnotation) -> None:
        super().__init__(site)
        self.access, (element,), self.order, optional, self.tensor_map = annotation
        if optional or get_origin(element) is Vector:
            raise TypeError(
                f"{site.label} is one element in @elementwise, so it cannot be optional or a Vector; "
                "a number can stand for an input, and vectors are used wherever they fit"
            )
        self.element = element_type(element, site)
        self.may_allocate = site.allocates(self.access)
        self.keyed_by_type = isinstance(self.element, TypeVar)

    @classmethod
    def match(cls, annotation: object, site: Site) -> Self | None:
        parsed = array_annotation(annotation, site)
        return cls(site, parsed) if parsed and len(parsed.arguments) == 1 else None

    def is_walked(self, planning: Planning) -> bool:
        return planning.fact(self).state != "number"

    def plan(self, planning: Planning) -> None:
        if planning.fact(self).state == "array":
            planning.bind_type(self, planning.fact(self).type)

    def packed_type(self, planning: Planning) -> str:
        stored = planning.type_of(self.element)
        return stored if self.is_walked(planning) else accumulator(stored)

    def place(self, lowering: Lowering) -> None:
        ty = self.packed_type(lowering.planning)
        if not self.is_walked(lowering.planning):
            lowering.add_scalar(self, ty)
            return
        item = Item(dtype_named(ty))
        vector = 1 if is_record(item.elem) else lowering.lanes * item.size  # records move one at a time
        binding = Binding(
            len(lowering.buffers),
            item,
            lowering.form.rank,
            self.path,
            row_alignment=vector * lowering.form.vectorized,
        )
        lowering.add_buffer(self, binding)

    def declare(self, lowering: Lowering) -> Declaration:
        return Declaration(self._type(lowering), lowering.numbers.get(self, f"cubepack_element_{self.slot}"))

    def trait(self, planning: Planning) -> str | None:
        return "number" if planning.fact(self).state == "number" else None

    def parameter(self, lowering: Lowering) -> str:
        """How the loop hands the element to the body."""
        return f"{self._type(lowering)} cubepack_element_{self.slot}"

    def operand(self, lowering: Lowering) -> str:
        buffer, loaded = lowering.buffers[self], str(self.access != "Out").lower()
        kind = f"::cubepack::Operand<{buffer.element}, {loaded}, {lowering.form.rank}>"
        return f"{kind}{{{buffer.pointer}, {lowering.places[self].strides}}}"

    def _type(self, lowering: Lowering) -> str:
        return "::" + accumulator(self.packed_type(lowering.planning)) + ("" if self.access == "In" else "&")
