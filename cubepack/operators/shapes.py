"""The types and shapes of an operator's outputs, before there is memory. An extent may be a library's symbol."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..backends import HOST
from ..codegen.expressions import Operation, Tree
from ..elements import name_of
from ..kernels.params.base import Leaf, planned
from ..kernels.params.planning import Fact, Planning
from ..kernels.params.tensor import COMPUTED, Tensor
from .parameters import Parameters

Shape = tuple[Any, ...]
Holds = Callable[[Any], bool]  # whether a comparison of extents is known to be true

_ABSENT = Fact("absent", "", 0, None)
_PYTHON_TYPES = {bool: "bool_", int: "i64", float: "f64", complex: "c128"}
_OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "//": operator.floordiv, "%": operator.mod,
    "cdiv": lambda a, b: -(-a // b), "min": min, "max": max, "==": operator.eq, "!=": operator.ne,
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip


class Array(NamedTuple):
    type: str
    shape: Shape


class Symbol(NamedTuple):
    """A number whose value is not known yet."""

    type: str
    value: Any


def output_shapes(parameters: Parameters, values: Sequence[Any], holds: Holds) -> list[Array]:
    """For each output that the operator makes. `values` go by slot, with an `Array` for each array.

    It refuses types, ranks and extents as a call would. All else is left to the call.
    """
    leaves = parameters.definition.leaves
    facts = [_ABSENT if leaf.kind == "walk" else _fact(leaf, values[leaf.slot]) for leaf in leaves]
    planning = planned(leaves, facts, [*parameters.definition.computed_axes])
    computed = list(_computed_axes(parameters, planning, values, holds))
    for number, check in enumerate(planning.checks):
        got = values[check.leaf.slot].shape[check.axis]
        expected = values[check.other.slot].shape[check.expected] if check.other else check.expected
        if holds(got != expected):
            raise parameters.kernel._signature.recipe(HOST, planning.facts).mismatch(number, got, expected)
    walked = _broadcast([leaf for leaf in leaves if leaf.kind == "element" and not leaf.exclusive], values, holds)
    if parameters.is_reduction:
        walked = _reduced(parameters.name, walked, *values[-2:])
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
    if leaf.kind == "tensor" or leaf.access in ("Out", "InOut"):
        raise TypeError(f"{leaf.site.label} must be an array, not {type(value).__name__}")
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


def _computed_axes(parameters: Parameters, planning: Planning, values: Sequence[Any], holds: Holds) -> Iterator[Any]:
    def value_of(tree: Tree) -> Any:
        if isinstance(tree, int):
            return tree
        if isinstance(tree, Operation):
            left = value_of(tree.left)
            if tree.name in ("and", "or"):
                return value_of(tree.right) if bool(left) == (tree.name == "and") else left
            result = _OPERATIONS[tree.name](left, value_of(tree.right))
            return int(bool(result)) if tree.name[0] in "=!<>" else result
        kind, slot = parameters.definition.names.resolve(tree)
        if kind == "axis":
            source = planning.axes.get(tree)
            return math.prod(values[source.leaf.slot].shape[source.first :][: source.folded]) if source else 0
        given = values[slot]
        if kind == "size":
            return math.prod(given.shape) if isinstance(given, Array) else 0
        return given.value if isinstance(given, Symbol) else operator.index(given)

    for formula in parameters.definition.computed_axes.values():
        if holds((extent := value_of(formula.tree)) < 0):
            raise ValueError(f"{formula.label} is {extent}, but cannot be negative")
        yield extent


def _broadcast(elements: Sequence[Leaf], values: Sequence[Any], holds: Holds) -> Shape:
    backwards: list[Any] = []
    for leaf in elements:
        if isinstance(array := values[leaf.slot], Array):
            backwards += [1] * (len(array.shape) - len(backwards))
            for at, extent in enumerate(reversed(array.shape)):
                if holds(backwards[at] == 1):
                    backwards[at] = extent
                elif holds(extent != 1) and holds(extent != backwards[at]):
                    raise ValueError(
                        f"{leaf.site.label} has shape {array.shape}, which does not broadcast with the arrays "
                        f"before it: its axis {-1 - at} must be {backwards[at]} or 1"
                    )
    return tuple(reversed(backwards))


def _reduced(name: str, shape: Shape, axis: Any, keepdims: Any) -> Shape:
    going = set()
    for each in range(len(shape)) if axis is None else axis if isinstance(axis, tuple) else (axis,):
        if isinstance(each, bool) or not isinstance(each, SupportsIndex):
            raise TypeError(f"{name}(): axis must be None, an int or a tuple of ints, not {type(each).__name__}")
        if (at := normalize_axis_index(operator.index(each), len(shape), f"{name}()")) in going:
            raise ValueError(f"{name}(): axis is {axis}, which names an axis twice")
        going.add(at)
    return tuple(1 if at in going else extent for at, extent in enumerate(shape) if keepdims or at not in going)


def order_in_memory(shape: Shape, strides: Shape, holds: Holds) -> list[int]:
    """The axes of a NEW_LIKE output that follows this array, from the slowest, as the executor sorts them."""

    def is_faster(a: Any, b: Any) -> bool:
        # Of strides that depend on data, it may be known only that one divides the other.
        return not holds(a >= b) and (holds(a < b) or holds(b % a == 0))

    order = list(range(len(shape)))
    if any(holds(extent == 0) for extent in shape):
        return order
    moving = [at for at in order if not (holds(shape[at] == 1) or holds(strides[at] == 0))]
    for earlier, later in ((earlier, later) for later in moving for earlier in moving if earlier < later):
        if is_faster(strides[order[earlier]], strides[order[later]]):
            order[earlier], order[later] = order[later], order[earlier]
    return order
