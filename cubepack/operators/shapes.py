"""The types and shapes of an operator's outputs, before there is memory. An extent may be a library's symbol."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..backends import HOST
from ..elements import name_of
from ..kernels.params.base import Leaf, planned
from ..kernels.params.planning import Fact, Planning
from ..kernels.params.tensor import Tensor
from .parameters import Parameters

Shape = tuple[Any, ...]
Holds = Callable[[Any], bool]  # whether a comparison of extents is known to be true

_PYTHON_TYPES = {bool: "bool_", int: "i64", float: "f64", complex: "c128"}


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
    leaves = parameters.leaves
    planning = planned(leaves, [_fact(leaf, value) for leaf, value in zip(leaves, values, strict=True)])
    for number, check in enumerate(planning.checks):
        got = values[check.leaf.slot].shape[check.axis]
        expected = values[check.other.slot].shape[check.expected] if check.other else check.expected
        if holds(got != expected):
            raise parameters.kernel._signature.recipe(HOST, planning.facts).mismatch(number, got, expected)
    walked = _broadcast([leaf for leaf in leaves if leaf.kind == "element"], values, holds)
    return [
        Array(planning.type_of(leaf.element), _by_axes(leaf, planning, values) if isinstance(leaf, Tensor) else walked)
        for leaf in parameters.made
    ]


def _fact(leaf: Leaf, value: Any) -> Fact:
    if leaf.may_allocate:
        return Fact("new", "", 0, None)
    if isinstance(value, Array):
        return Fact("array", value.type, len(value.shape), None)
    if value is None and leaf.optional:
        return Fact("absent", "", 0, None)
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


def _by_axes(leaf: Tensor, planning: Planning, values: Sequence[Any]) -> Shape:
    return tuple(axis if slot < 0 else values[slot].shape[axis] for slot, axis in leaf.new_shape(planning))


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
