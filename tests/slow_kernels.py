"""Kernels that are still running on a GPU when the host makes its next call, so that a missing wait shows."""

import pytest

from cubepack import Batch, In, Out, i32, kernel
from cubepack.symbols import N


@kernel(grid=1, block=1)
def slow_copy(x: In[i32, N], out: Out[i32, N]):
    return r"""
    u32 state = N;
    for (int step = 0; step < 2000000; ++step) state ^= state << 13, state ^= state >> 17, state ^= state << 5;
    // A xorshift never reaches 0, but the compiler cannot know, so the reads stay after the loop.
    for (Index c = 0; c < N; ++c) out(c) = x(state ? c : 0);
    """


@kernel(over="out")
def quick_copy(x: In[i32, N], out: Out[i32, N]):
    return "out(i) = x(i);"


def _call(kernel, *args):
    return lambda: kernel(*args)


def _bound(kernel, *args):
    return kernel.bind(*args)


def _batch(kernel, *args):
    return Batch([kernel.bind(*args)])


# `prepared(kernel, *args)` gives a function that launches.
each_way_to_launch = pytest.mark.parametrize("prepared", [_call, _bound, _batch], ids=["call", "bound", "batch"])

# Compiling, loading and allocating may wait for the whole device, so only a second round can race.
ROUNDS = (1, 2)
