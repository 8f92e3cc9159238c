"""A kernel as a JAX primitive, which is lowered to one call of our XLA handler."""

import functools
import operator
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import numpy as np

from .._native.call.dispatch import Dispatcher
from .._native.call.signature import ZEROS
from .._native.operators.xla import handlers
from ..backends import HOST
from ..elements import dtype_named, is_record, name_of, u32
from ..kernels.params.base import Leaf
from .jax_sharding import result_spec, spec_of, with_first_axis
from .parameters import Parameters, is_written
from .shapes import Array, output_shapes
from .xla_launch import xla_launch

jax = import_module("jax")
_TARGET = "cubepack_launch"


class JaxOperator:
    def __init__(self, kernel: Dispatcher) -> None:
        self._parameters = Parameters(kernel, "jax_op")
        self.__name__, self.__signature__ = self._parameters.name, self._parameters.signature
        self.__doc__ = kernel.__doc__

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        parameters = self._parameters
        try:
            values = parameters.by_slot(parameters.signature.bind(*args, **kwargs).arguments)
        except TypeError as error:
            raise TypeError(f"{parameters.name}(): {error}") from None
        operands = tuple(leaf for leaf in parameters.taken if _is_operand(leaf, values[leaf.slot]))
        fixed = tuple(None if leaf in operands else values[leaf.slot] for leaf in parameters.leaves)
        call = _Call(parameters, operands, fixed, tuple((type(value), repr(value)) for value in fixed))
        results = dict(zip(call.results, _launch(call, *(values[leaf.slot] for leaf in operands)), strict=True))
        written = tuple(results.get(leaf) for leaf in parameters.leaves if is_written(leaf))
        return written[0] if len(written) == 1 else written

    def __repr__(self) -> str:
        return f"<JAX operator {self.__name__}({', '.join(self.__signature__.parameters)})>"

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.methodcaller("jax_op"), (self._parameters.kernel,)


def _is_operand(leaf: Leaf, value: Any) -> bool:
    if isinstance(value, np.ndarray | np.void) and is_record(value.dtype):
        raise TypeError(f"{leaf.site.label} holds records, which jax_op cannot take")
    if not isinstance(value, jax.Array | np.ndarray):
        if not isinstance(value, Hashable):
            raise TypeError(f"{leaf.site.label} cannot be a {type(value).__name__}")
        return False
    if not leaf.access:
        raise TypeError(
            f"{leaf.site.label} is fixed when the call is traced, so it cannot be an array or a traced value; "
            "make it a static argument of jax.jit, or declare it In[...] and read it in the kernel"
        )
    return True


@dataclass(frozen=True)
class _Call:
    """All of a call but its arrays. JAX compiles once for each that differs."""

    parameters: Parameters
    operands: tuple[Leaf, ...]
    fixed: tuple[Any, ...]  # by slot
    spellings: tuple[tuple[type, str], ...] = field(repr=False)  # 1 and 1.0 are equal, as are 0.0 and -0.0

    def __repr__(self) -> str:
        return self.parameters.name

    @property
    def results(self) -> list[Leaf]:
        leaves = self.parameters.leaves
        return [leaf for leaf in leaves if leaf.may_allocate or (is_written(leaf) and leaf in self.operands)]

    def values(self, operands: Sequence[Any]) -> list[Any]:
        """By slot, with an `Array` for each operand and each result."""
        values = list(self.fixed)
        for leaf, operand in zip(self.operands, operands, strict=True):
            if not all(isinstance(extent, int) for extent in operand.shape):
                raise TypeError(f"{leaf.site.label} has the symbolic shape {operand.shape}, but sizes must be known")
            try:
                values[leaf.slot] = Array(name_of(operand.dtype), operand.shape)
            except TypeError:
                raise TypeError(f"{leaf.site.label} has dtype {operand.dtype}, which is not an element type") from None
        made = output_shapes(self.parameters, values, bool, _default_device)
        for leaf, array in zip(self.parameters.made, made, strict=True):
            if jax.dtypes.canonicalize_dtype(dtype := dtype_named(array.type)) != dtype:
                raise TypeError(f"{leaf.site.label} is {array.type}, which JAX has only with jax_enable_x64")
            values[leaf.slot] = array
        return values


def _default_device() -> int:
    """A trace knows no device. If the launch's has another `SM_COUNT`, it refuses the outputs' shapes."""
    return HOST if jax.default_backend() == "cpu" else int(jax.local_devices()[0].local_hardware_id)


@functools.partial(jax.jit, static_argnums=0, inline=True)
def _launch(call: _Call, *operands: Any) -> Any:
    return _primitive.bind(*operands, call=call)


def _run_eagerly(*operands: Any, call: _Call) -> Any:
    with jax.disable_jit(False):
        return _launch(call, *operands)


def _result_types(*operands: Any, call: _Call) -> list[Any]:
    values = call.values(operands)
    # Inside shard_map, a result varies over each axis of the mesh that any operand does, as this one would.
    (scalar,) = jax.make_jaxpr(lambda *arrays: sum(map(jax.numpy.any, arrays)))(*operands).out_avals
    by_leaf, types = dict(zip(call.operands, operands, strict=True)), []
    for leaf in call.results:
        sharding = scalar.sharding.update(spec=result_spec(call.parameters, leaf, values, by_leaf))
        shape, dtype = values[leaf.slot].shape, dtype_named(values[leaf.slot].type)
        types.append(scalar.update(shape=shape, dtype=dtype, weak_type=False, sharding=sharding))
    return types


def _lower(platform: str, context: Any, *operands: Any, call: _Call) -> Any:
    """What must start as zeros is an operand of zeros that a result takes over, and so XLA clears it for each run."""
    values, results = call.values(context.avals_in), call.results
    cleared = {leaf: aval for leaf, aval in zip(results, context.avals_out, strict=True) if leaf.site.new is ZEROS}
    given = [*call.operands, *cleared]
    indices = {leaf.slot: index for index, leaf in enumerate((*given, *results))}
    # Which of the GPUs will run the program is not known yet. The launch is the same for all.
    devices = [HOST] if platform == "cpu" else [each.local_hardware_id for each in jax.local_devices(backend=platform)]
    launch, *_ = [xla_launch(call.parameters, values, indices, device) for device in devices]
    operands = (*operands, *(_zeros(context, aval) for aval in cleared.values()))
    avals_in, avals_out = [*context.avals_in, *cleared.values()], list(context.avals_out)
    if launch.workspace_words:
        workspace, aval = call.parameters.definition.leaves[-1], jax.core.ShapedArray((launch.workspace_words,), u32)
        given, avals_in, operands = [workspace, *given], [aval, *avals_in], (_zeros(context, aval), *operands)
        results, avals_out = [*results, workspace], [*avals_out, aval]
    rule = jax.ffi.ffi_lowering(
        _TARGET,
        operand_layouts=list(map(_layout, given, avals_in)),
        result_layouts=list(map(_layout, results, avals_out)),
        operand_output_aliases={at: results.index(leaf) for at, leaf in enumerate(given) if leaf in results},
    )
    made = rule(context.replace(avals_in=avals_in, avals_out=avals_out), *operands, plan=launch.attribute)
    return [_with_its_sharding(context, value, aval) for value, aval in zip(made, context.avals_out, strict=False)]


def _with_its_sharding(context: Any, value: Any, aval: Any) -> Any:
    """XLA knows nothing of how a custom call's results are split, unless it is told."""
    if not aval.sharding.mesh.explicit_axes:
        return value
    rule = jax.interpreters.mlir.lower_fun(lambda x: [jax.sharding.reshard(x, aval.sharding)], multiple_results=True)
    return rule(context.replace(avals_in=[aval], avals_out=[aval]), value)[0]


def _layout(leaf: Leaf, aval: Any) -> tuple[int, ...]:
    """From the minor axis to the major one."""
    return tuple(range(aval.ndim))[:: 1 if leaf.order == "F" else -1]


def _zeros(context: Any, aval: Any) -> Any:
    rule = jax.interpreters.mlir.lower_fun(lambda: [jax.numpy.zeros(aval.shape, aval.dtype)], multiple_results=True)
    return rule(context.replace(avals_in=[], avals_out=[aval]))[0]


def _batch(operands: Sequence[Any], axes: Sequence[int | None], *, call: _Call) -> tuple[Any, list[int]]:
    batched = {at: jax.numpy.moveaxis(operands[at], axis, 0) for at, axis in enumerate(axes) if axis is not None}

    def launch(members: dict[int, Any]) -> Any:
        return _launch(call, *(members.get(at, operand) for at, operand in enumerate(operands)))

    split = spec_of(next(iter(batched.values())))[0]
    if _is_one_more_axis(call, [call.operands[at] for at in batched]):
        # The members must pass as they stand, and broadcasting might forgive them.
        jax.eval_shape(launch, {at: jax.ShapeDtypeStruct(x.shape[1:], x.dtype) for at, x in batched.items()})
        results = launch(_aligned(call, operands, batched))
    else:  # a loop cannot run along an axis that is split
        results = jax.lax.map(launch, {at: with_first_axis(x, None) for at, x in batched.items()})
    return [with_first_axis(result, split) for result in results], [0] * len(results)


def _aligned(call: _Call, operands: Sequence[Any], batched: dict[int, Any]) -> dict[int, Any]:
    """With the batch's axis ahead of all that the members broadcast over, in each array that is mapped or written."""
    size = len(next(iter(batched.values())))
    elements = {at: leaf for at, leaf in enumerate(call.operands) if leaf.is_element}
    rank = max(operands[at].ndim - (at in batched) for at in elements)
    for at, leaf in elements.items():
        if at in batched:
            batched[at] = jax.numpy.expand_dims(batched[at], range(1, rank + 2 - batched[at].ndim))
        elif is_written(leaf):
            batched[at] = jax.numpy.broadcast_to(operands[at], (size, *operands[at].shape))
    return batched


def _is_one_more_axis(call: _Call, batched: Sequence[Leaf]) -> bool:
    """Whether one launch over the whole batch is sure to give what a launch for each member would.

    Only an elementwise kernel's does, if it can see neither a size nor its position.
    """
    return (
        not call.parameters.is_reduction
        and all(leaf.is_element for leaf in (*batched, *call.results))
        and not call.parameters.definition.requirements
        and not call.parameters.handle.may_read_position
    )


def _refuse_derivative(*_: Any, call: _Call) -> None:
    raise TypeError(f"{call.parameters.name}() has no derivative; give it one with jax.custom_vjp or jax.custom_jvp")


_primitive = import_module("jax.extend.core").Primitive(_TARGET)
_primitive.multiple_results = True
_primitive.def_impl(_run_eagerly)
_primitive.def_abstract_eval(_result_types)
jax.interpreters.batching.primitive_batchers[_primitive] = _batch
jax.interpreters.ad.primitive_jvps[_primitive] = _refuse_derivative
for _platform, _handler in handlers().items():
    jax.ffi.register_ffi_target(_TARGET, _handler, platform=_platform)
    _name = _platform.lower()
    jax.interpreters.mlir.register_lowering(_primitive, functools.partial(_lower, _name), platform=_name)
