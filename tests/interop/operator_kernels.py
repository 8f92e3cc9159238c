"""The kernels that both libraries' operators are tested on."""

import enum
import math
from typing import Annotated, Literal

import numpy as np

from cubepack import (
    NEW,
    NEW_LIKE,
    ZEROS,
    Const,
    In,
    InOut,
    Layout,
    Linear,
    Out,
    Scalar,
    elementwise,
    f32,
    i32,
    kernel,
    reduction,
    struct,
)
from cubepack.symbols import H, K, Lead, M, N, T


@elementwise
def axpy(a: Scalar[T], x: In[T], y: In[T], out: Out[T] = NEW):
    return "out = a * x + y;"


@elementwise
def add_index(x: In[T], out: Out[T] = NEW):
    """Under vmap, each member must count from zero."""
    return "out = x + i;"


@kernel(over="out")
def scale(x: In[T, *Lead, H], gain: In[T, H], bias: In[T, H] | None = None, out: Out[T, *Lead, H] = NEW, by: int = 1):
    """It has an optional array, and an output that is not its last parameter."""
    return "auto [r, c] = pos; out(r, c) = by * x(r, c) * gain(c) + bias(c);"


@kernel(over="flipped")
def flip_and_sign(
    x: Annotated[In[T, M, N], "F"], flipped: Annotated[Out[T, N, M], "F"] = NEW, signs: Out[i32, M, Literal[1]] = NEW
):
    """It reads and writes by address, so the order in memory shows."""
    return "auto [n, m] = pos; flipped.data()[n + m * N] = x.data()[m + n * M]; if (!n) signs(m, 0) = x(m, 0) > 0;"


@elementwise
def accumulate(total: InOut[T], x: In[T]):
    """It writes in place, and returns nothing."""
    return "total += x;"


@kernel(over="y")
def reverse_into(x: In[T, N], y: InOut[T, N], old: Out[T, N] = NEW):
    return "old(i) = y(i); y(i) = x(N - 1 - i);"


@kernel(over="x", axes={"K": "bins"})
def tally(
    x: In[f32, N],
    bins: int,
    sums: InOut[f32, K] = ZEROS,
    hits: Out[f32, K] = ZEROS,
    total: InOut[f32, *tuple[()]] = ZEROS,
):
    """Element i goes to bin i % K. Two of its outputs are alike, and the last has rank 0."""
    return "atomicAdd(&sums(i % K), x(i)); atomicAdd(&total(), x(i)); if (!i) hits(0) = 1;"


@elementwise
def shifted(x: In[T], by: In[T], out: Out[T] = NEW_LIKE):
    return "out = x + by;"


@reduction(combine="a + b", identity="0")
def dot(x: In[T], y: In[T], out: Out[T] = NEW):
    return "x * y"


@reduction(combine="a + b", identity="0", finish="total += a; mean = a / count;")
def running_sum(x: In[T], total: InOut[T], mean: Out[T] = NEW):
    return "x"


SPLIT = 1 << 19  # so many elements need a workspace on either back end


class Side(enum.Enum):
    LOW = "low"
    HIGH = "high"


@elementwise
def clip(x: In[f32], out: Out[f32] = NEW, *, limit: Scalar[f32] = math.inf, SIDE: Const[Side] = Side.HIGH):
    return "out = SIDE == Side::HIGH ? fminf(x, limit) : fmaxf(x, limit);"


@struct
class Pair:
    first: In[f32, N]


@kernel(over="out")
def takes_a_struct(pair: Pair, out: Out[f32, N] = NEW):
    return ""


@kernel(over="out")
def takes_a_layout(where: Layout[Linear], out: Out[f32, N]):
    return ""


@kernel(over="x")
def writes_nothing(x: In[f32, N]):
    return ""


POINT = np.dtype([("x", f32), ("y", f32)])


@elementwise
def makes_records(x: In[f32], out: Out[POINT] = NEW):
    return ""


REFUSED = [
    (makes_records, r"makes_records\(\): out holds records, which \w+_op cannot take"),
    (takes_a_struct, r"takes_a_struct\(\): pair is a struct, but \w+_op takes only"),
    (takes_a_layout, r"takes_a_layout\(\): where is a layout"),
    (writes_nothing, r"writes_nothing\(\) writes no array"),
]
