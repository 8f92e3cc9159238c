"""Registering a kernel with torch's dispatcher: its implementation, its fake and its place in autograd."""

import functools
import re
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

from .._native.call.signature import NEW_LIKE
from ..interop.torch_tensors import TORCH_NAMES, type_of
from ..kernels.kernel import Kernel
from ..kernels.params.base import Leaf
from .parameters import Parameters, is_written
from .shapes import Array, Holds, Symbol, order_in_memory, output_shapes
from .torch_schema import Schema

torch = import_module("torch")
_forward_ad = torch.autograd.forward_ad
_is_grad_enabled, _any_requires_grad = torch.is_grad_enabled, torch._C._any_requires_grad
_in_torch_func = torch._C._are_functorch_transforms_active
_SAVED = object()  # in place of a tensor, which autograd keeps
_PLAIN = {int, float, bool, type(None)}  # asking whether these are tensors is slow
_SYMBOLS = {torch.SymInt: "i64", torch.SymFloat: "f64", torch.SymBool: "bool_"}


class _Defined(NamedTuple):
    signature: str  # the kernel's name and the schema
    definition: Any  # a Library, as is the next; what one registers lasts as long as it does
    implementation: Any


_defined: dict[str, _Defined] = {}


def define(kernel: Kernel, name: str, backward: Callable[..., Any] | None) -> Callable[..., Any]:
    schema = Schema(Parameters(kernel, "torch_op"))
    who = f"{kernel.__name__}()"
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*::[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError(f"{who}: an operator's name is written 'library::operator', not {name!r}")
    if backward is not None and not callable(backward):
        raise TypeError(f"{who}: backward must be a function, not {type(backward).__name__}")
    for leaf in filter(is_written, schema.parameters.taken if backward else ()):
        raise TypeError(f"{leaf.site.label} is written in place, so there can be no backward; give it a default of NEW")
    namespace, short_name = name.split("::")
    signature = kernel.__name__ + schema.text
    # A notebook runs a cell again. The old definition must stay, since calls that were traced point to it.
    if name not in _defined:
        if hasattr(getattr(torch.ops, namespace), short_name):
            raise ValueError(f"{who}: torch already has an operator {name}")
        definition = torch.library.Library(namespace, "FRAGMENT")
        definition.define(short_name + schema.text, tags=[torch.Tag.pt2_compliant_tag])
    elif _defined[name].signature != signature:
        raise ValueError(f"{who}: {name} is already {_defined[name].signature}, and cannot become {signature}")
    else:
        definition = _defined[name].definition
        _defined[name].implementation._destroy()
    library = torch.library.Library(namespace, "FRAGMENT")
    _defined[name] = _Defined(signature, definition, library)
    overload: Callable[..., Any] = getattr(getattr(torch.ops, namespace), short_name).default
    operator = _Operator(schema, overload, backward)
    library.impl(short_name, operator.launch, "CompositeExplicitAutograd")
    library.impl(short_name, operator.autograd, "Autograd", with_keyset=True)
    torch.library.register_fake(name, operator.fake, lib=library)
    return overload


class _Operator:
    """torch passes by position all that it can, and leaves out the last arguments if they equal their defaults."""

    def __init__(self, schema: Schema, overload: Any, backward: Callable[..., Any] | None) -> None:
        self.schema, self.parameters, self.overload, self.backward = schema, schema.parameters, overload, backward
        self.names = list(self.parameters.signature.parameters)
        self.launch = self._launcher()
        if any(leaf.order == "F" or leaf.site.new is NEW_LIKE for leaf in self.parameters.made):
            self.launch = functools.partial(_with_views_hidden, self.launch)
        self.written = list(filter(is_written, self.parameters.taken))
        methods = {"forward": staticmethod(self._forward), "backward": staticmethod(self._backward)}
        function = type(self.parameters.name, (torch.autograd.Function,), methods)
        # Function.apply adds only what torch.func needs, which takes as long as the launch.
        self.record = vars(torch._C._FunctionBase)["apply"].__get__(None, function)

    def _launcher(self) -> Callable[..., Any]:
        """The kernel itself, unless the operator's arguments differ from its own."""
        parameters, kernel = self.parameters, self.parameters.kernel
        if self.schema.respelled:
            return self._launch_by_name
        gaps = [(leaf.slot, parameters.declared[leaf.slot].default) for leaf in parameters.made]
        if not gaps or gaps[0][0] >= len(parameters.taken):
            return kernel

        def launch(*args: Any, **kwargs: Any) -> Any:
            for at, default in gaps:
                if at < len(args):
                    args = (*args[:at], default, *args[at:])
            return kernel(*args, **kwargs)

        return launch

    def _named(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        return dict(zip(self.names, args, strict=False), **kwargs)

    def _launch_by_name(self, /, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = self.parameters.as_call(self.schema.kernel_values(self._named(args, kwargs)))
        return self.parameters.kernel(*args, **kwargs)

    def fake(self, /, *args: Any, **kwargs: Any) -> Any:
        parameters, values = self.parameters, self.schema.kernel_values(self._named(args, kwargs))
        like = next(value for value in values if isinstance(value, torch.Tensor))
        holds = import_module("torch.fx.experimental.symbolic_shapes").guard_or_false
        arrays = output_shapes(parameters, list(map(_described, parameters.leaves, values)), holds)
        inputs = [leaf.slot for leaf in parameters.leaves if leaf.access in ("In", "InOut")]
        for leaf, array in zip(parameters.made, arrays, strict=True):
            first = next((values[slot] for slot in inputs if isinstance(values[slot], torch.Tensor)), None)
            values[leaf.slot] = _empty(like, array, _order_of(leaf, len(array.shape), first, holds))
        outputs = tuple(values[leaf.slot] for leaf in parameters.made)
        return outputs[0] if len(outputs) == 1 else outputs or None

    def autograd(self, keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        # In forward mode no tensor need require grad. The Function then refuses, where we would drop the tangent.
        if (_is_grad_enabled() and _any_requires_grad(*args, **kwargs)) or _forward_ad._current_level >= 0:
            for leaf in self.written:
                if _is_grad_enabled() and getattr(self._named(args, kwargs).get(leaf.path), "requires_grad", False):
                    raise ValueError(
                        f"{leaf.site.label} requires grad, and is written in place; call under torch.no_grad()"
                    )
            if _in_torch_func():
                raise RuntimeError(f"{self.parameters.name}(): torch.func cannot differentiate it; use torch.autograd")
            return self.record(*args, *kwargs.values(), (keys, args, kwargs))
        if _only_the_device_is_left(keys.raw_repr()):
            return self.launch(*args, **kwargs)
        return self._below_autograd(keys, args, kwargs)

    def _below_autograd(self, keys: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with torch._C._AutoDispatchBelowADInplaceOrView():
            return self.overload.redispatch(keys & torch._C._after_autograd_keyset, *args, **kwargs)

    def _forward(self, context: Any, *inputs: Any) -> Any:
        keys, args, kwargs = inputs[-1]
        if self.backward:
            context.keywords, context.numbers, tensors = tuple(kwargs), [*inputs[:-1]], []
            for at, value in enumerate(context.numbers):
                if type(value) not in _PLAIN and isinstance(value, torch.Tensor):
                    tensors.append(value)
                    context.numbers[at] = _SAVED
            context.save_for_backward(*tensors)
        if not _only_the_device_is_left(keys.raw_repr()):
            return self._below_autograd(keys, args, kwargs)
        return self.launch(*args, **kwargs)

    def _backward(self, context: Any, *grads: Any) -> tuple[Any, ...]:
        who, taken = f"{self.parameters.name}()", self.parameters.taken
        if self.backward is None:
            raise RuntimeError(f"{who}: {self.overload.name()} has no gradient; give its torch_op a backward=")
        names = [*self.names[: len(context.numbers) - len(context.keywords)], *context.keywords]
        tensors = iter(context.saved_tensors)
        values = [next(tensors) if value is _SAVED else value for value in context.numbers]
        named = {name: value for name, value in zip(names, values, strict=True) if value is not None}
        inputs = (named[leaf.path] if leaf.path in named else self.schema.default_of(leaf) for leaf in taken)
        found = self.backward(*grads, *inputs)
        found = found if isinstance(found, tuple | list) else (found,)
        arrays = [leaf.path for leaf in taken if leaf.access]
        if len(found) != len(arrays):
            raise TypeError(
                f"{who}: backward returned {len(found)} gradients, but must return one for each of {', '.join(arrays)}"
            )
        by_name = dict(zip(arrays, found, strict=True))
        return *(by_name.get(name) if name in named else None for name in names), None


def _with_views_hidden(launch: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """An output that is not in C order is allocated as a view. If autograd knew, it would forbid writing to it."""
    with torch._C._AutoDispatchBelowADInplaceOrView():
        return launch(*args, **kwargs)


@functools.cache
def _only_the_device_is_left(raw_keys: int) -> bool:
    """Whether the dispatcher would go from autograd straight to our implementation. That trip costs more than
    the launch. Anything that traces, functionalizes or wraps a tensor has a key in between."""
    left = torch._C.DispatchKeySet.from_raw_repr(raw_keys) & torch._C._after_autograd_keyset
    return left.highestPriorityTypeId() in (torch._C.DispatchKey.CPU, torch._C.DispatchKey.CUDA)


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


def _empty(like: Any, array: Array, order: list[int]) -> Any:
    dtype = getattr(torch, TORCH_NAMES[array.type])
    return torch.empty_permuted(array.shape, order, dtype=dtype, device=like.device)
