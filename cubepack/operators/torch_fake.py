"""An operator's results for tensors that have no memory: meta tensors, and the fakes with which torch traces."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from .._native.call.signature import NEW_LIKE
from ..backends import HOST
from ..interop.torch_tensors import TORCH_NAMES, type_of
from ..kernels.params.base import Leaf
from .parameters import Parameters
from .shapes import Array, Holds, Symbol, order_in_memory, output_shapes

torch = import_module("torch")
_SYMBOLS = {torch.SymInt: "i64", torch.SymFloat: "f64", torch.SymBool: "bool_"}


def fake_results(parameters: Parameters, values: Sequence[Any]) -> Any:
    """`values` go by slot."""
    given = zip(parameters.leaves, values, strict=True)
    tensors = {leaf: value for leaf, value in given if isinstance(value, torch.Tensor)}
    device = _one_device(tensors)
    holds = import_module("torch.fx.experimental.symbolic_shapes").guard_or_false
    described = list(map(_described, parameters.leaves, values))
    arrays = output_shapes(parameters, described, holds, lambda: device.index or 0 if device.type == "cuda" else HOST)
    for leaf, array in zip(parameters.made, arrays, strict=True):
        inputs = (each for each in parameters.leaves if each.access in ("In", "InOut") and each in tensors)
        order = _order_of(leaf, len(array.shape), next(map(tensors.get, inputs), None), holds)
        dtype = getattr(torch, TORCH_NAMES[array.type])
        tensors[leaf] = torch.empty_permuted(array.shape, order, dtype=dtype, device=device)
    results = tuple(tensors[leaf] for leaf in parameters.returned)
    return results[0] if len(results) == 1 else results or None


def _one_device(tensors: dict[Leaf, Any]) -> Any:
    """One meta tensor is enough to bring a call here, and a result beside the others would hold no values."""
    (first, like), *others = tensors.items()
    for leaf, tensor in others:
        if tensor.device != like.device:
            raise ValueError(f"{leaf.site.label} is on {tensor.device}, but {first.path} is on {like.device}")
    return like.device


def _described(leaf: Leaf, value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        if not (name := type_of(value)):
            raise TypeError(f"{leaf.site.label} has dtype {value.dtype}, which is not an element type")
        return Array(name, tuple(value.shape))
    return Symbol(_SYMBOLS[type(value)], value) if type(value) in _SYMBOLS else value


def _order_of(leaf: Leaf, rank: int, first_input: Any, holds: Holds) -> list[int]:
    """An output's axes, from the slowest in memory."""
    if leaf.site.new is NEW_LIKE and first_input is not None and first_input.ndim == rank:
        return order_in_memory(first_input.shape, first_input.stride(), holds)
    return sorted(range(rank), reverse=leaf.order == "F")
