"""How results lie over a mesh whose axes are explicit, where that is part of an array's type."""

from collections.abc import Hashable, Mapping, Sequence
from importlib import import_module
from typing import Any

from numpy.lib.array_utils import normalize_axis_tuple

from ..kernels.params.base import Leaf
from ..kernels.params.tensor import Tensor
from .parameters import Parameters

jax = import_module("jax")


def result_spec(parameters: Parameters, result: Leaf, values: Sequence[Any], operands: Mapping[Leaf, Any]) -> Any:
    """Each axis is split as the first operand that splits the same axis is. `values` go by slot, and have shapes."""
    shape = values[result.slot].shape
    if result in operands:
        return operands[result].sharding.spec
    if isinstance(result, Tensor) and result.any_rank:  # it has the first array's shape
        return next(iter(operands.values())).sharding.spec
    splits: dict[tuple[Hashable, int], Any] = {}
    for leaf, operand in operands.items():
        for name, extent, split in zip(_axis_names(leaf, operand.ndim), operand.shape, spec_of(operand), strict=True):
            if name is not None and split is not None:
                splits.setdefault((name, extent), split)
    names = _axis_names(result, len(shape))
    if result.exclusive:
        walked = max((operand.ndim for leaf, operand in operands.items() if not leaf.exclusive), default=0)
        names = _kept_axes(walked, *values[-2:])
    spec, taken = [], set[str]()
    for key in zip(names, shape, strict=True):
        split = splits.get(key, ())
        mesh_axes = split if isinstance(split, tuple) else (split,)
        if mesh_axes and taken.isdisjoint(mesh_axes):  # an axis of the mesh can split only one of an array's
            spec.append(split)
            taken.update(mesh_axes)
        else:
            spec.append(None)
    return jax.sharding.PartitionSpec(*spec)


def spec_of(array: Any) -> tuple[Any, ...]:
    """For each axis of an array or its type, the mesh axes that split it, or None."""
    spec: tuple[Any, ...] = tuple(getattr(array, "aval", array).sharding.spec)
    return *spec, *[None] * (array.ndim - len(spec))


def with_first_axis(array: Any, split: Any) -> Any:
    first, *others = spec_of(array)
    if first == split:
        return array
    mesh = jax.typeof(array).sharding.mesh
    return jax.sharding.reshard(array, jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec(split, *others)))


def _axis_names(leaf: Leaf, rank: int) -> Sequence[Hashable]:
    """The walk's axes are counted from the last, as in broadcasting. None is an axis that no other array shares."""
    if not isinstance(leaf, Tensor):
        return [None] * rank if leaf.exclusive else range(-rank, 0)
    if leaf.any_rank:
        return [None] * rank
    leading = [(leaf.lead, at) for at in range(rank - len(leaf.axes))]
    return [*leading, *(axis if isinstance(axis, str) else None for axis in leaf.axes)]


def _kept_axes(rank: int, axis: Any, keepdims: bool) -> list[int | None]:
    going = range(rank) if axis is None else normalize_axis_tuple(axis, rank)
    return [None if at in going else at - rank for at in range(rank) if keepdims or at not in going]
