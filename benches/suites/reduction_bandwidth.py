"""Sums of large arrays: bytes read and written per second"""

from collections.abc import Iterator
from functools import partial

import cupy
import numpy as np

from cubepack import NEW, In, Out, f32, reduction
from cubepack.symbols import T

from ..results import Figure, Target
from ..session import Driver, Session
from .bandwidth import COPY, Work, bandwidths
from .reduction import OURS, THEIRS

# The length of a row, where 0 is that of a square's, and the axis.
SHAPES = {"whole array": (0, None), "short rows": (32, 1), "leading axis": (0, 0)}

NEEDS_GPU = True
TARGETS = [
    Target(f"{OURS}, {shape}: {claim}", f"{OURS}, {shape}", other, bound, is_minimum=True)
    for shape in SHAPES
    for claim, other, bound in ((f"90% of a {COPY}", COPY, 0.9), (f"no slower than {THEIRS}", f"{THEIRS}, {shape}", 1))
]


@reduction(combine="a + b", identity="0")
def total(x: In[T], out: Out[T] = NEW) -> str:
    return "x"


cupy_total = cupy.ReductionKernel("T x", "T out", "x", "a + b", "out = a", "0", "total")


def run(session: Session) -> Iterator[Figure]:
    side = 16384 if session.driver is Driver.REAL else 64
    values = np.random.default_rng(0).integers(-2, 3, side * side, np.int8)  # so that every sum is exact
    flat = cupy.asarray(values.astype(f32))
    copy = cupy.empty_like(flat)
    work: dict[str, Work] = {COPY: (partial(copy.data.copy_from_device_async, flat.data, flat.nbytes), 2 * flat.nbytes)}
    for shape, (row, axis) in SHAPES.items():
        x, expected = flat.reshape(-1, row or side), values.reshape(-1, row or side).sum(axis)
        for name, kernel in ((OURS, total), (THEIRS, cupy_total)):
            out = kernel(x, axis=axis)
            if session.runs_kernels:
                np.testing.assert_array_equal(out.get(), expected)
            work[f"{name}, {shape}"] = partial(kernel, x, out, axis=axis), x.nbytes + out.nbytes
    yield from bandwidths(session, work)
