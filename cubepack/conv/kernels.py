"""The kernel for each operation, and the arguments that launch it."""

import functools
import math
from pathlib import Path
from typing import NamedTuple, TypeVarTuple

from cubepack import ConcreteLayoutLaunch, In, Item, Kernel, Layout, Out, f32

from ..symbols import C, K, Lead, N, T
from .arguments import ConvolutionOperation, RuntimeArgsLaunch
from .im2col import Im2col, TransposedIm2col
from .window import Shape, Window

Pixels = TypeVarTuple("Pixels")
Rows = TypeVarTuple("Rows")

_TILE, _DEPTH, _THREADS = 64, 16, 256
_MAX_SHAPE_K = 2**31 - _TILE  # a tile's last index must fit Index at U32

# The public functions' own names, so that the launcher's errors speak of what the caller wrote.
NAMES = {
    ConvolutionOperation.Forward: ("forward", "x", "weight"),
    ConvolutionOperation.ForwardTransposed: ("forward_transposed", "x", "weight"),
    ConvolutionOperation.BackwardData: ("backward_data", "grad_output", "weight"),
    ConvolutionOperation.BackwardWeight: ("backward_weight", "x", "grad_output"),
}


class ProductLaunch(NamedTuple):
    kernel: Kernel
    im2col: ConcreteLayoutLaunch
    args: RuntimeArgsLaunch


@functools.lru_cache(maxsize=256)
def plan_for(
    operation: ConvolutionOperation, narrow: bool, window: Window, image: Shape, other: Shape, out: Shape
) -> ProductLaunch:
    """`image` is the shape of the tensor that im2col reads, and `other` that of the second factor."""
    channels = image[-1]
    padded_channels = max(_cdiv(channels, _DEPTH), 1) * _DEPTH
    shape_k = math.prod(window.taps) * padded_channels
    if shape_k > _MAX_SHAPE_K:
        raise ValueError(f"the filter's volume times its padded channels is {shape_k}, but the limit is {_MAX_SHAPE_K}")
    if operation is ConvolutionOperation.BackwardWeight:
        rows, columns, layout = shape_k, out[0], Im2col(window, other[1:-1])
    else:
        kind = Im2col if operation is ConvolutionOperation.Forward else TransposedIm2col
        rows, columns, layout = math.prod(out[:-1]), out[-1], kind(window, out[1:-1])
    # The layout counts pixels in C order; the tensor turns those into addresses, whatever its strides.
    pixels = image[:-1]
    steps = [math.prod(pixels[axis + 1 :]) for axis in range(len(pixels))]
    return ProductLaunch(
        _kernel(operation, narrow).using(grid=_cdiv(rows, _TILE) * _cdiv(columns, _TILE)),
        ConcreteLayoutLaunch.from_shape_strides(pixels, steps, Item(f32), layout),
        RuntimeArgsLaunch(shape_k, channels, padded_channels, operation),
    )


@functools.cache
def _kernel(operation: ConvolutionOperation, narrow: bool) -> Kernel:
    name, image, other = NAMES[operation]
    params = {
        image: In[T, *Pixels, C],  # type: ignore[valid-type]
        other: In[T, *Rows, K],  # type: ignore[valid-type]
        "bias": In[T, N] | None,  # type: ignore[valid-type]
        "out": Out[T, *Lead, N],  # type: ignore[valid-type]
        "im2col": Layout[Im2col],
        "args": RuntimeArgsLaunch,
    }
    return Kernel(
        name,
        params,
        f"implicit_gemm<{'WmmaProduct<T>' if narrow else 'PlainProduct'}>({', '.join(params)});",
        block=_THREADS,
        preamble=Path("wmma_product.cuh" if narrow else "plain_product.cuh"),
        options=[f"-DCONV_TILE={_TILE}", f"-DCONV_DEPTH={_DEPTH}", f"-DCONV_THREADS={_THREADS}"],
    )


def _cdiv(a: int, b: int) -> int:
    return -(-a // b)
