"""`In`, `Out` and `InOut` as tensors."""

import types
import typing
from typing import Annotated, Any, ForwardRef, Literal, NamedTuple, Self, TypeVar, TypeVarTuple, get_args, get_origin

import numpy as np

from ..._native.call.launcher import KernelLauncher
from ...annotations import In, InOut, Out, Vector
from ...codegen.buffers import mapped_header, tensor_code
from ...codegen.parts import Binding, Item
from ...codegen.tensor_map import TensorMap
from ...elements import dtype_named, f32
from .base import Declaration, Leaf
from .lowering import Lowering
from .planning import AxisSource, ExtentCheck, Planning
from .slot import Site, element_type

STRING_AXIS_ADVICE = (
    "an axis is a type variable, not a string; give a computed one a variable of its own, "
    'as in Out[T, K] with axes={"K": "N - 1"}'
)
NO_AXES = next(iter(types.GenericAlias(tuple, ())))  # `*tuple[()]`, which is how typing spells an empty shape
LITERAL, COMPUTED = -1, -2  # in place of a slot, as in recipe.pxd


class ArrayAnnotation(NamedTuple):
    access: str
    arguments: tuple[Any, ...]
    order: str
    optional: bool
    tensor_map: TensorMap | None = None


def array_annotation(annotation: Any, site: Site) -> ArrayAnnotation | None:
    """Peels off `| None`, "C" or "F" and a TensorMap, in any order."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (In, Out, InOut):
        return ArrayAnnotation(origin.__name__, arguments, "", optional=False)
    if origin in (typing.Union, types.UnionType) and len(arguments) == 2 and types.NoneType in arguments:
        inner = array_annotation(arguments[arguments[0] is types.NoneType], site)
        return inner and inner._replace(optional=True)
    if origin is Annotated and (inner := array_annotation(arguments[0], site)):
        maps = [each for each in (inner.tensor_map, *arguments[1:]) if isinstance(each, TensorMap)]
        orders = tuple(each for each in arguments[1:] if not isinstance(each, TensorMap))
        if orders not in ((), ("C",), ("F",)):
            raise TypeError(f'{site.label} is annotated with {orders}, but an order is "C" or "F"')
        if len(maps) > 1:
            raise TypeError(f"{site.label} has {len(maps)} tensor maps; for each but one, add a parameter")
        return inner._replace(order=orders[0] if orders else inner.order, tensor_map=maps[0] if maps else None)
    return None


def is_empty_shape(annotation: Any) -> bool:
    """`get_type_hints` turns the star into `Unpack`."""
    return not isinstance(annotation, np.dtype) and annotation in (NO_AXES, typing.Unpack[tuple[()]], ())


def _literal_int(annotation: Any) -> int | None:
    match get_args(annotation):
        case (int(value),) if get_origin(annotation) is Literal and 0 <= value < 2**63:
            return int(value)
    return None


class Tensor(Leaf):
    kind = "tensor"

    def __init__(self, site: Site, annotation: ArrayAnnotation) -> None:
        super().__init__(site)
        self.access, (element, *axes), self.order, self.optional, self.tensor_map = annotation
        self.may_allocate = site.allocates(self.access)
        if get_origin(element) is Vector:
            element, width = get_args(element)
            if not _literal_int(width):
                raise TypeError(f"{site.label}: a vector's width is written Literal[4], not {width!r}")
            self.width = Item(f32, _literal_int(width) or 0).vectorization
        self.element = element_type(element, site)
        self.lead: str | None = None
        if axes and isinstance(lead := next(iter(get_args(axes[0])), None), TypeVarTuple):
            self.lead, axes = lead.__name__, axes[1:]
        self.any_rank = not axes and not self.lead
        self.axes = [self._axis(axis) for axis in axes if not is_empty_shape(axis)]
        if len(self.axes) > 64:
            raise ValueError(f"{site.label} has rank {len(self.axes)}, but the limit is 64")

    @classmethod
    def match(cls, annotation: object, site: Site) -> Self | None:
        parsed = array_annotation(annotation, site)
        return cls(site, parsed) if parsed else None

    def _axis(self, axis: object) -> str | int:
        extent = axis.__name__ if isinstance(axis, TypeVar) else _literal_int(axis)
        if isinstance(axis, ForwardRef | str):
            text = getattr(axis, "__forward_arg__", axis)
            raise TypeError(f"{self.site.label} has the axis {text!r}, but {STRING_AXIS_ADVICE}")
        if extent is None:
            raise TypeError(
                f"{self.site.label} has the axis {axis!r}, but an axis is a type variable, an extent such as "
                "Literal[3], or before the others *Lead"
            )
        return extent

    def axis_names(self) -> list[str]:
        return [axis for axis in (self.lead, *self.axes) if isinstance(axis, str)]

    def plan(self, planning: Planning) -> None:
        fact = planning.fact(self)
        if fact.state != "array":
            return
        planning.bind_type(self, fact.type)
        folded = fact.rank - len(self.axes)
        if not self.any_rank and (folded < 0 or (folded and not self.lead)):
            least = "at least " if self.lead else ""
            message = f"{self.site.label} has rank {fact.rank}, but must have rank {least}{len(self.axes)}"
            if folded == 1 and isinstance(self.element, TypeVar) and self.element.__name__[0] != "T":  # In[M, N]
                message += f"; {self.element.__name__} comes first in its annotation, so it is the element type"
            raise ValueError(message)
        if self.lead:
            planning.bind_axis(self.lead, self, 0, folded)
        for at, axis in enumerate(self.axes, folded):
            if isinstance(axis, str):
                planning.bind_axis(axis, self, at)
            else:
                planning.checks.append(ExtentCheck(self, at, None, axis, ""))

    def plan_allocation(self, planning: Planning) -> None:
        first = len(self.new_shape(planning)) - len(self.axes)
        for at, axis in enumerate(self.axes, first):
            if isinstance(axis, str):
                planning.axes.setdefault(axis, AxisSource(self, at, 1))

    def new_shape(self, planning: Planning) -> list[tuple[int, int]]:
        """Where each extent comes from when it is allocated: an axis of a slot, the extent itself, or `axes=`."""
        if self.any_rank:
            for slot, fact in enumerate(planning.facts):
                if fact.state == "array":
                    return [(slot, axis) for axis in range(fact.rank)]
            raise TypeError(f"{self.site.label} cannot be allocated: no array gives its shape")
        shape = []
        for axis in (*([self.lead] if self.lead else ()), *self.axes):
            if isinstance(axis, int):
                shape.append((LITERAL, axis))
            elif axis in planning.computed:
                shape.append((COMPUTED, planning.computed.index(axis)))
            elif source := planning.axes.get(axis):
                shape += [(source.leaf.slot, source.first + k) for k in range(source.folded)]
            else:
                raise TypeError(f"{self.site.label} cannot be allocated: no array gives {axis}")
        return shape

    def stored_rank(self, planning: Planning) -> int:
        fact = planning.fact(self)
        return len(self.new_shape(planning)) if fact.state == "new" else fact.rank

    def packed_type(self, planning: Planning) -> str:
        return planning.type_of(self.element)

    def place(self, lowering: Lowering) -> None:
        planning = lowering.planning
        if planning.fact(self).state != "absent":
            item = Item(dtype_named(self.packed_type(planning)), self.width)
            rank, exclusive = self.stored_rank(planning), self.access == "Out"
            spec = lowering.tensor_maps.get(self)
            binding = Binding(len(lowering.buffers), item, rank, self.path, exclusive=exclusive, tensor_map=spec)
            lowering.add_buffer(self, binding)

    def declare(self, lowering: Lowering) -> Declaration:
        if self in lowering.buffers:
            lead = self.stored_rank(lowering.planning) - len(self.axes) if self.lead else -1
            return Declaration(*tensor_code(lowering.buffers[self], lowering.places[self], lead))
        element = ("const ::" if self.access == "In" else "::") + self.packed_type(lowering.planning)
        kind = f"::cubepack::Tensor<{element}, {len(self.axes) + bool(self.lead)}, {self.width}, -1, false>"
        if self.tensor_map:
            lowering.declarations[mapped_header()] = None
            kind = f"::cubepack::Mapped<{kind}>"
        return Declaration(kind, f"{kind}()")

    def trait(self, planning: Planning) -> str:
        fact = planning.fact(self)
        return f"rank {fact.rank}" if fact.state == "array" else fact.state

    def extents(self, lowering: Lowering) -> list[str]:
        """C++ for the shape that `over=` walks: the body's own, with the last axis in vectors."""
        rank = self.stored_rank(lowering.planning)
        extents = [lowering.extent(self, axis) for axis in range(rank)]
        if self.width > 1 and extents:
            extents[-1] += f" / {self.width}"
        folded = rank - len(self.axes)
        return [" * ".join(extents[:folded]) or "1", *extents[folded:]] if self.lead else extents

    def register(self, launcher: KernelLauncher, value: Any, planning: Planning) -> None:
        if value is not None and self.tensor_map:
            launcher.register_tensor_map(value, self.tensor_map, self.width)
        elif value is not None:
            launcher.register_tensor(value, self.width)
