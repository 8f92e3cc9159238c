"""The four operations. An image is (batch, *spatial, channels) and a weight (filters, *taps, channels)."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, SupportsIndex

from .arguments import ConvolutionOperation
from .arrays import empty_like, is_narrow, shape_of
from .kernels import NAMES, plan_for
from .window import PerAxis, Shape, Window, integers


def forward(
    x: Any,
    weight: Any,
    bias: Any = None,
    *,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    out: Any = None,
) -> Any:
    """Cross-correlates `x` with each filter, as deep learning's convolutions do, and adds `bias`.

    Channels come last: `x` is (batch, *image, channels), and `weight` is (filters, *taps, channels).

        y = conv.forward(x, weight, bias, stride=2, padding=1)
    """
    with _errors_of("forward"):
        image, filters = _checked(x=shape_of("x", x), weight=shape_of("weight", weight))
        _require_channels("x", image, "weight.shape[-1]", filters[-1])
        window = Window.of(filters[1:-1], stride, padding, dilation)
        shape = _output_shape(window, image, filters)
    return _launch(ConvolutionOperation.Forward, window, x, weight, bias, out, shape)


def forward_transposed(
    x: Any,
    weight: Any,
    bias: Any = None,
    *,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    output_padding: PerAxis = 0,
    out: Any = None,
) -> Any:
    """The transpose of `forward` with the same weight, plus `bias`: `x` has a channel for each filter.

    For example, `conv.forward_transposed(y, weight, stride=2, padding=1)`.
    """
    with _errors_of("forward_transposed"):
        image, filters = _checked(x=shape_of("x", x), weight=shape_of("weight", weight))
        _require_channels("x", image, "weight.shape[0]", filters[0])
        window = Window.of(filters[1:-1], stride, padding, dilation)
        shape = (image[0], *window.transposed_extents(image[1:-1], output_padding), filters[-1])
    return _launch(ConvolutionOperation.ForwardTransposed, window, x, weight, bias, out, shape)


def backward_data(
    grad_output: Any,
    weight: Any,
    x_shape: Sequence[SupportsIndex],
    *,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    out: Any = None,
) -> Any:
    """The gradient of `forward` with respect to its `x`: `conv.backward_data(grad_y, weight, x.shape, stride=2)`."""
    with _errors_of("backward_data"):
        gradient, filters, image = _checked(
            grad_output=shape_of("grad_output", grad_output),
            weight=shape_of("weight", weight),
            x_shape=integers("x_shape", x_shape, "a shape"),
        )
        _require_channels("x_shape", image, "weight.shape[-1]", filters[-1])
        window = Window.of(filters[1:-1], stride, padding, dilation)
        _require_shape("grad_output", gradient, _output_shape(window, image, filters))
    return _launch(ConvolutionOperation.BackwardData, window, grad_output, weight, None, out, image)


def backward_weight(
    grad_output: Any,
    x: Any,
    weight_shape: Sequence[SupportsIndex],
    *,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    out: Any = None,
) -> Any:
    """The gradient of `forward` with respect to its `weight`.

    For example, `conv.backward_weight(grad_y, x, weight.shape, stride=2)`.
    """
    with _errors_of("backward_weight"):
        gradient, image, filters = _checked(
            grad_output=shape_of("grad_output", grad_output),
            x=shape_of("x", x),
            weight_shape=integers("weight_shape", weight_shape, "a shape"),
        )
        _require_channels("x", image, "weight_shape[-1]", filters[-1])
        window = Window.of(filters[1:-1], stride, padding, dilation)
        _require_shape("grad_output", gradient, _output_shape(window, image, filters))
    return _launch(ConvolutionOperation.BackwardWeight, window, x, grad_output, None, out, filters)


def _launch(
    operation: ConvolutionOperation, window: Window, image: Any, other: Any, bias: Any, out: Any, shape: Shape
) -> Any:
    function, name, _ = NAMES[operation]
    with _errors_of(function):
        plan = plan_for(operation, is_narrow(name, image), window, tuple(image.shape), tuple(other.shape), shape)
        if bias is not None:
            _require_shape("bias", shape_of("bias", bias), shape[-1:])
        if out is None:
            out = empty_like(name, image, shape)
        else:
            _require_shape("out", shape_of("out", out), shape)
    plan.kernel(image, other, bias, out, plan.im2col, plan.args)
    return out


@contextlib.contextmanager
def _errors_of(function: str) -> Iterator[None]:
    """Starts each message with the function's name, as the launcher does."""
    try:
        yield
    except (TypeError, ValueError) as error:
        error.args = (f"{function}(): {error}",)
        raise


def _checked(**shapes: Shape) -> list[Shape]:
    first = next(iter(shapes))
    for name, shape in shapes.items():
        if not 3 <= len(shape) <= 5:
            raise ValueError(f"{name} has rank {len(shape)}, but must have 3 to 5, for 1 to 3 spatial axes")
        if len(shape) != len(shapes[first]):
            raise ValueError(f"{name} has rank {len(shape)}, but {first} has rank {len(shapes[first])}")
        if min(shape) < 0:
            raise ValueError(f"{name} is {shape}, but an extent cannot be negative")
        if 0 in shape[1:-1]:
            raise ValueError(f"{name} has the spatial extents {shape[1:-1]}, but none can be 0")
    return list(shapes.values())


def _output_shape(window: Window, image: Shape, filters: Shape) -> Shape:
    return image[0], *window.output_extents(image[1:-1]), filters[0]


def _require_channels(name: str, shape: Shape, source: str, channels: int) -> None:
    if shape[-1] != channels:
        raise ValueError(f"{name} has {shape[-1]} channels (its last axis), but {source} is {channels}")


def _require_shape(name: str, shape: Shape, expected: Shape) -> None:
    if shape != expected:
        raise ValueError(f"{name} has shape {shape}, but the other arguments call for {expected}")
