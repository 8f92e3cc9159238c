"""The parameters of @reduction: its inputs and outputs, and those that the walk adds."""

from ...codegen.parts import Binding, Item
from ...elements import dtype_named, u32
from .base import Declaration, Leaf
from .element import Element
from .lowering import Lowering
from .planning import Planning
from .slot import Site
from .tensor import ArrayAnnotation


class Reduced(Element):
    """Outside the expressions that see one element, its name stands for the whole operand."""

    def __init__(self, site: Site, annotation: ArrayAnnotation) -> None:
        super().__init__(site, annotation)
        self.exclusive = self.access != "In"  # it has another shape than the inputs, so it is not broadcast with them

    def is_array(self, planning: Planning) -> bool:
        return super().is_walked(planning)

    def is_walked(self, planning: Planning) -> bool:
        """Outputs are not read in vectors, so they have no say in how wide those are."""
        return self.is_array(planning) and not self.exclusive

    def packed_type(self, planning: Planning) -> str:
        return planning.type_of(self.element) if self.exclusive else super().packed_type(planning)

    def place(self, lowering: Lowering) -> None:
        if not self.is_array(lowering.planning):
            return super().place(lowering)
        item = Item(dtype_named(self.packed_type(lowering.planning)))
        binding = Binding(len(lowering.buffers), item, lowering.form.rank, self.path, exclusive=self.exclusive)
        return lowering.add_buffer(self, binding)

    def declare(self, lowering: Lowering) -> Declaration:
        return Declaration("auto", self.operand(lowering)) if self in lowering.buffers else super().declare(lowering)

    def named(self, lowering: Lowering) -> str:
        """Declares the element that `parameter` hands over, under the parameter's own name."""
        ty, value, _ = super().declare(lowering)
        return f"[[maybe_unused]] {'' if self.exclusive else 'const '}{ty} {self.path} = {value};"


class WalkArgument(Leaf):
    """A parameter that the walk adds and reads itself: `axis` or `keepdims`. The body never sees it."""

    kind = "walk"
    is_walk_argument = True


class Workspace(WalkArgument):
    """Where the blocks that share an output leave their totals. The walk allocates it, and nobody passes it."""

    access = "InOut"
    is_workspace = True

    def place(self, lowering: Lowering) -> None:
        lowering.add_buffer(self, Binding(len(lowering.buffers), Item(u32), 1, self.path))
