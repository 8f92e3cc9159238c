"""The types and shapes of an operator's outputs, before there is memory. An extent may be a library's symbol.

The rules are the executor's own, which take such extents too. This file only hands them the operator's values.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._native.call.broadcast import broadcast_shapes
from .._native.call.outputs import axes_like
from .._native.call.reduction import ReductionWalk
from .._native.values.dtypes import code_of_argument, type_name
from ..backends import HOST, backend_for
from ..elements import name_of
from ..kernels.params.base import Leaf, planned
from ..kernels.params.planning import Fact, Planning
from ..kernels.params.tensor import COMPUTED, Tensor
from .parameters import Parameters, is_written

Shape = tuple[Any, ...]
Holds = Callable[[Any], bool]  # whether a comparison of extents is known to be true

_ABSENT = Fact("absent", "", 0, None)
_PYTHON_TYPES = {bool: "bool_", int: "i64", float: "f64", complex: "c128"}


class Array(NamedTuple):
    type: str
    shape: Shape


class Symbol(NamedTuple):
    """A number whose value is not known yet."""

    type: str
    value: Any


class _Extent:
    """A symbol whose comparisons say whether they are known to hold, and so never tie a trace to a size."""

    def __init__(self, value: Any, holds: Holds) -> None:
        self.value, self.holds = value, holds

    def __repr__(self) -> str:
        return repr(self.value)

    def __eq__(self, other: object) -> bool:
        return self.holds(self.value == _bare(other))

    def __ne__(self, other: object) -> bool:
        return self.holds(self.value != _bare(other))

    def __abs__(self) -> "_Extent":
        return self  # the libraries that have symbols have no negative strides

    def __lt__(self, other: object) -> bool:
        # Of strides that depend on data, it may be known only that one divides the other.
        a, b = self.value, _bare(other)
        return not self.holds(a >= b) and (self.holds(a < b) or self.holds(b % a == 0))


def _extents(shape: Shape, holds: Holds) -> list[_Extent]:
    return [_Extent(extent, holds) for extent in shape]


def _bare(extent: object) -> Any:
    return extent.value if isinstance(extent, _Extent) else extent


def output_shapes(
    parameters: Parameters, values: Sequence[Any], holds: Holds, device: Callable[[], int]
) -> list[Array]:
    """For each output that the operator makes. `values` go by slot, with an `Array` for each array.

    It refuses types, ranks and extents as a call would. All else is left to the call. `device` gives the number of
    the device that it will run on, and is asked only if an axis depends on `SM_COUNT`.
    """
    definition = parameters.definition
    facts = [_ABSENT if leaf.is_walk_argument else _fact(leaf, values[leaf.slot]) for leaf in definition.leaves]
    planning = planned(definition.leaves, facts, [*definition.computed_axes])
    for number, check in enumerate(planning.checks):
        got = values[check.leaf.slot].shape[check.axis]
        expected = values[check.other.slot].shape[check.expected] if check.other else check.expected
        if holds(got != expected):
            raise parameters.handle.signature.recipe(HOST, planning.facts).mismatch(number, got, expected)
    computed = _computed_axes(parameters, planning, values, holds, device)
    walked = _walked(parameters, values, holds)
    shapes = (
        _by_axes(leaf, planning, values, computed) if isinstance(leaf, Tensor) else walked for leaf in parameters.made
    )
    return [Array(planning.type_of(leaf.element), shape) for leaf, shape in zip(parameters.made, shapes, strict=True)]


def _fact(leaf: Leaf, value: Any) -> Fact:
    if leaf.may_allocate:
        return Fact("new", "", 0, None)
    if isinstance(value, Array):
        return Fact("array", value.type, len(value.shape), None)
    if value is None and leaf.optional:
        return _ABSENT
    if isinstance(leaf, Tensor) or is_written(leaf):
        raise TypeError(f"{leaf.site.label} must be an array, not {type(value).__name__}")
    if leaf.is_dtype:
        return Fact("constant", type_name(code_of_argument(value, leaf.site.label)), 0, None)
    if leaf.element is None:
        return Fact("constant", "", 0, value)
    return Fact("number", _number_type(leaf, value), 0, None)


def _number_type(leaf: Leaf, value: Any) -> str:
    if isinstance(value, Symbol):
        return value.type
    if isinstance(value, np.generic):
        return name_of(value.dtype)
    for builtin, name in _PYTHON_TYPES.items():
        if isinstance(value, builtin):
            return name
    raise TypeError(f"{leaf.site.label} must be a number, not {type(value).__name__}")


def _by_axes(leaf: Tensor, planning: Planning, values: Sequence[Any], computed: Sequence[Any]) -> Shape:
    return tuple(
        values[slot].shape[axis] if slot >= 0 else computed[axis] if slot == COMPUTED else axis
        for slot, axis in leaf.new_shape(planning)
    )


def _computed_axes(
    parameters: Parameters, planning: Planning, values: Sequence[Any], holds: Holds, device: Callable[[], int]
) -> list[Any]:
    resolve = parameters.definition.names.resolve

    def value_of(name: str) -> Any:
        kind, slot, axis = resolve(name)
        if kind == "multiprocessors":
            return backend_for(device()).multiprocessors()
        if kind == "axis":
            source = planning.axes.get(name)
            return math.prod(values[source.leaf.slot].shape[source.first :][: source.folded]) if source else 0
        given = values[slot]
        if kind == "number":
            return given.value if isinstance(given, Symbol) else operator.index(given)
        who = f"{parameters.definition.name}(): axes uses {name}"
        if kind.endswith("stride"):
            raise TypeError(f"{who}, but an operator's shapes must follow from shapes alone")
        if not isinstance(given, Array):
            return 0
        if kind != "shape":  # all the axes, or the leading ones
            return math.prod(given.shape[: len(given.shape) - axis])
        if not -len(given.shape) <= axis < len(given.shape):
            raise ValueError(f"{who}, but that array has rank {len(given.shape)}")
        return given.shape[axis]

    return [each.native(resolve).extent_from(value_of, holds) for each in parameters.definition.computed_axes.values()]


def _walked(parameters: Parameters, values: Sequence[Any], holds: Holds) -> Shape:
    """The shape of the outputs of which the body sees one element."""
    leaves = [leaf for leaf in parameters.leaves if leaf.is_element and not leaf.exclusive]
    arrays = [(leaf.site.label, values[leaf.slot]) for leaf in leaves if isinstance(values[leaf.slot], Array)]
    shape = broadcast_shapes([(label, tuple(_extents(array.shape, holds))) for label, array in arrays])
    if isinstance(walk := parameters.definition.walk.native(), ReductionWalk):
        shape = walk.reduced_shape([*shape], *values[-2:])
    return tuple(map(_bare, shape))


def order_in_memory(shape: Shape, strides: Shape, holds: Holds) -> list[int]:
    """The axes of a NEW_LIKE output that follows this array, from the slowest."""
    return axes_like(_extents(shape, holds), _extents(strides, holds))
