"""Registering a kernel with torch's dispatcher: its implementation, its fake, autograd and autocast."""

import functools
import re
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple, TypeVar

from .._native.arrays.dynamo import untraced
from .._native.call.dispatch import Dispatcher
from .._native.operators.torch_autocast import POLICIES, Autocast
from .._native.operators.torch_entry import Entry, Operator, Torch
from ..errors import BackendError
from ..interop.torch_autograd import comes_from_a_kernel, mark_written
from ..interop.torch_tensors import torch_reader
from .parameters import Parameters, is_written
from .torch_compile import CompiledUses
from .torch_fake import fake_results
from .torch_gradient import Gradient
from .torch_schema import Schema

torch = import_module("torch")
OLDEST_TORCH = 2, 8
_DEVICES = "CPU", "CUDA"


class _Defined(NamedTuple):
    signature: str  # the kernel's name and the schema
    definition: Any  # a Library, as is the next; what one registers lasts as long as it does
    implementation: Any
    uses: CompiledUses


_defined: dict[str, _Defined] = {}


def define(
    kernel: Dispatcher,
    name: str,
    backward: Callable[..., Any] | None,
    materialize_grads: bool,
    autocast: str | None,
) -> Callable[..., Any]:
    parameters = Parameters(kernel, "torch_op")
    who = f"{parameters.name}()"
    if tuple(map(int, re.findall(r"\d+", torch.__version__)[:2])) < OLDEST_TORCH:
        oldest = ".".join(map(str, OLDEST_TORCH))
        raise BackendError(f"{who}: torch_op needs torch {oldest} or later, but this is {torch.__version__}")
    schema = Schema(parameters)
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*::[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError(f"{who}: an operator's name is written 'library::operator', not {name!r}")
    if not isinstance(materialize_grads, bool):
        raise TypeError(f"{who}: materialize_grads must be a bool, not {type(materialize_grads).__name__}")
    gradient = Gradient(name, parameters, schema, backward)
    cast_places = _cast_places(parameters, autocast)

    uses = CompiledUses(name, parameters, autocast)
    library = _library_for(name, parameters.name, schema, uses)
    namespace, short_name = name.split("::")
    overload = getattr(getattr(torch.ops, namespace), short_name).default
    operator = _Operator(parameters, schema, overload, gradient, materialize_grads, uses)
    library.impl(short_name, untraced(operator.implementation), "CompositeExplicitAutograd")
    library.impl(short_name, untraced(operator.autograd), "Autograd", with_keyset=True)
    torch.library.register_fake(name, untraced(operator.fake), lib=library)
    if autocast is not None:
        for device in _DEVICES:
            key = f"Autocast{device}"
            library.impl(short_name, Autocast(torch, overload, autocast, cast_places, device.lower(), _keys(key)), key)
    # With our own kernels taken off torch's list, any that appear there are the user's, and need the dispatcher.
    ours = [f"{namespace}/{short_name}/{key}" for key in ("CompositeExplicitAutograd", "Autograd")]
    torch.library._impls.difference_update(ours)
    keys = (*_DEVICES, *(f"Autograd{device}" for device in _DEVICES))
    operator.overrides = (*ours, *(f"{namespace}/{short_name}/{key}" for key in keys))
    if not isinstance(overload._op, Entry):
        overload._op = Entry(overload._op)
    overload._op.target = operator
    return overload  # type: ignore[no-any-return]


def _cast_places(parameters: Parameters, policy: str | None) -> dict[str, int]:
    """The positions of the arguments that autocast converts, by name."""
    if policy is None:
        return {}
    if policy not in POLICIES:
        raise ValueError(f"{parameters.name}(): autocast is {policy!r}, but must be one of {', '.join(POLICIES)}")
    generic = [leaf for leaf in parameters.taken if leaf.access and isinstance(leaf.element, TypeVar)]
    inputs = [leaf for leaf in generic if not is_written(leaf)]
    for leaf in filter(is_written, generic):
        if any(other.element is leaf.element for other in inputs):
            raise TypeError(
                f"{leaf.site.label} is written in place, so autocast cannot convert it with the inputs that share "
                "its type; give it a type variable of its own"
            )
    if not inputs:
        raise TypeError(f"{parameters.name}() has no input whose dtype is a type variable, for autocast to convert")
    return {leaf.path: parameters.taken.index(leaf) for leaf in inputs}


def _library_for(name: str, kernel_name: str, schema: Schema, uses: CompiledUses) -> Any:
    """Where to register the operator's kernels, once it has its schema and no others."""
    namespace, short_name = name.split("::")
    signature, before = kernel_name + schema.text, _defined.get(name)
    if before is None:
        if hasattr(getattr(torch.ops, namespace), short_name):
            raise ValueError(f"{kernel_name}(): torch already has an operator {name}")
        definition = torch.library.Library(namespace, "FRAGMENT")
        definition.define(short_name + schema.text, tags=[torch.Tag.pt2_compliant_tag])
    elif before.signature != signature:
        raise ValueError(f"{kernel_name}(): {name} is already {before.signature}, and cannot become {signature}")
    else:  # a notebook runs a cell again; the schema must stay, since calls that were traced point to it
        definition = before.definition
        before.implementation._destroy()
        before.uses.forget()
    library = torch.library.Library(namespace, "FRAGMENT")
    _defined[name] = _Defined(signature, definition, library, uses)
    return library


def _keys(first: str, *others: str) -> Any:
    keys = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, first))
    return keys | _keys(*others) if others else keys


@functools.cache
def _torch() -> Torch:
    plain = _keys("BackendSelect", "ADInplaceOrView", *_DEVICES, *(f"Autograd{device}" for device in _DEVICES))
    autograd = _keys("AutogradFunctionality", "AutogradOther", "AutogradNestedTensor")
    return Torch(torch, torch_reader().abi, plain, autograd)


class _Operator(Operator):
    def __init__(
        self,
        parameters: Parameters,
        schema: Schema,
        overload: Any,
        gradient: Gradient,
        materialize_grads: bool,
        uses: CompiledUses,
    ) -> None:
        args, kwargs = parameters.as_call(parameters.by_slot({}))
        returned = tuple(map(parameters.made.index, parameters.returned))
        super().__init__(
            _torch(),
            parameters.kernel,
            schema.arguments,
            schema.positional,
            (*args, *kwargs.values()),
            kwargs,
            returned if parameters.returned != parameters.made else None,
        )
        self.parameters, self.schema, self.overload, self.uses = parameters, schema, overload, uses
        self.saved_outputs, self.materializes = gradient.saved_outputs, materialize_grads

        def backward(context: Any, *grads: Any) -> Any:  # compiled autograd can trace only a plain function
            return gradient.backward(context, *grads)

        methods = {"forward": staticmethod(self.forward), "backward": staticmethod(backward)}
        function = type(parameters.name, (torch.autograd.Function,), methods)
        # Function.apply adds only what torch.func needs, which takes as long as the launch.
        self.apply = vars(torch._C._FunctionBase)["apply"].__get__(None, function)

    def fake(self, /, *args: Any, **kwargs: Any) -> Any:
        self.uses.note_results()
        given = zip(self.schema.arguments, self.values_of(args, kwargs), strict=True)
        values = self.parameters.by_slot({argument.name: argument.for_kernel(value) for argument, value in given})
        return fake_results(self.parameters, values)

    def redispatch(self, keys: Any, values: tuple[Any, ...]) -> Any:
        count = self.schema.positional
        named = {
            argument.name: value for argument, value in zip(self.schema.arguments[count:], values[count:], strict=True)
        }
        with torch._C._AutoDispatchBelowADInplaceOrView():
            return self.overload.redispatch(keys & torch._C._after_autograd_keyset, *values[:count], **named)

    def record_with_care(self, keys: Any, values: tuple[Any, ...]) -> Any:
        """For a call that is being traced or transformed, or that writes in place."""
        if torch._C._are_functorch_transforms_active():
            raise RuntimeError(f"{self.parameters.name}(): torch.func cannot differentiate it; use torch.autograd")
        self.uses.note_gradient()
        tensors = [
            (argument, value)
            for argument, value in zip(self.schema.arguments, values, strict=True)
            if argument.is_tensor and value is not None
        ]
        written = [(argument.label, tensor) for argument, tensor in tensors if argument.is_written]
        for label, tensor in written:
            if tensor.requires_grad and torch.is_grad_enabled() and not comes_from_a_kernel(tensor):
                raise ValueError(f"{label} requires grad, and is written in place; call under torch.no_grad()")
        results = self.apply((keys, values), *self.pick(values, True))
        if torch.is_grad_enabled():
            mark_written(self.parameters.name, [tensor for _, tensor in written], [tensor for _, tensor in tensors])
        return results
