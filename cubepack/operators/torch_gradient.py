"""Between autograd and the user's `backward`: what it is given, and what it must return."""

import inspect
from collections.abc import Callable
from typing import Any

from .parameters import Parameters, is_written
from .torch_schema import Schema


class Gradient:
    def __init__(self, name: str, parameters: Parameters, schema: Schema, formula: Callable[..., Any] | None) -> None:
        self.who, self.name, self.arguments, self.formula = f"{parameters.name}()", name, schema.arguments, formula
        self.saved_outputs: tuple[int, ...] | None = None
        if formula is None:
            return
        if not callable(formula):
            raise TypeError(f"{self.who}: backward must be a function, not {type(formula).__name__}")
        for leaf in filter(is_written, parameters.taken):
            raise TypeError(
                f"{leaf.site.label} is written in place, so there can be no backward; give it a default of NEW"
            )
        outputs, defaults = [leaf.path for leaf in parameters.returned], _keyword_only_defaults(formula)
        for keyword, default in defaults.items():
            if default is inspect.Parameter.empty and keyword not in outputs:
                raise TypeError(
                    f"{self.who}: backward takes {keyword!r} by keyword only, "
                    f"so it must name an output: {', '.join(outputs)}"
                )
        # With any other default it is the function's own business, such as a kernel's `out=NEW`.
        self.wanted = [
            keyword
            for keyword, default in defaults.items()
            if keyword in outputs and (default is inspect.Parameter.empty or default is None)
        ]
        self.saved_outputs = tuple(map(outputs.index, self.wanted))
        self.arrays = [argument.name for argument in self.arguments if argument.is_tensor]
        self.given = [*(f"grad_{output}" for output in outputs), *(argument.name for argument in self.arguments)]
        self.misfit = _misfit(formula, self.given, self.wanted)

    def backward(self, context: Any, *grads: Any) -> tuple[Any, ...]:
        """Of the autograd.Function, whose inputs are the call as a whole and then its tensor arguments."""
        if self.formula is None:
            raise RuntimeError(f"{self.who}: {self.name} has no gradient; give its torch_op a backward=")
        if self.misfit:
            raise TypeError(
                f"{self.who}: backward is called with ({', '.join(self.given)}), and no ctx, but {self.misfit}"
            )
        count = len(self.arrays)
        if all(grad is None for grad in grads):
            return (None,) * (1 + count)
        saved = context.saved_tensors
        tensors, numbers = iter(saved), iter(context.numbers)
        inputs = []
        for argument in self.arguments:
            value = next(tensors if argument.is_tensor else numbers)
            inputs.append(argument.for_kernel(None) if value is None else value)
        found = self.formula(*grads, *inputs, **dict(zip(self.wanted, tensors, strict=True)))
        found = found if isinstance(found, (tuple, list)) else (found,)
        if len(found) != count:
            raise TypeError(
                f"{self.who}: backward returned {len(found)} gradients, "
                f"but must return one for each of {', '.join(self.arrays)}"
            )
        return None, *(None if tensor is None else grad for tensor, grad in zip(saved, found, strict=False))


def _misfit(function: Callable[..., Any], positional: list[str], keywords: list[str]) -> str | None:
    """What it takes, if it cannot be called with these."""
    if not inspect.isfunction(function):
        return None
    signature = inspect.signature(function, follow_wrapped=False)
    try:
        signature.bind(*positional, **dict.fromkeys(keywords))
    except TypeError:
        return f"takes ({', '.join(signature.parameters)})"
    return None


def _keyword_only_defaults(function: Callable[..., Any]) -> dict[str, Any]:
    if schema := getattr(function, "_schema", None):  # it is an operator
        return {
            each.name: each.default_value if each.has_default_value() else inspect.Parameter.empty
            for each in schema.arguments
            if each.kwarg_only
        }
    try:
        declared = inspect.signature(function).parameters.values()
    except ValueError:  # some built-in functions have none
        return {}
    return {each.name: each.default for each in declared if each.kind is each.KEYWORD_ONLY}
