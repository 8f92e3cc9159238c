"""A whole call on three 2 x 2 torch tensors, beside only reading them and beside torch's own"""

import importlib.util
from collections.abc import Iterator

import numpy as np

from cubepack import NEW, In, Out, Scalar, elementwise
from cubepack.symbols import T

from ..kernels import axpy
from ..operands import axpy_operands
from ..results import Figure, Note, faster, within
from ..session import Session
from ..timing import Case, time_on_host

OURS, DLPACK = "cubepack @kernel, torch tensors", "three calls of __dlpack__"
ON_NUMPY = "cubepack @kernel, NumPy arrays"
ALLOCATING, BUILT_IN = "cubepack @elementwise with a NEW output", "torch.add(alpha=)"
TARGETS = [faster(OURS, 10, than=DLPACK), within(OURS, 2.5, of=ON_NUMPY), within(ALLOCATING, 0.8, of=BUILT_IN)]


@elementwise
def allocating_axpy(a: Scalar[T], x: In[T], y: In[T], out: Out[T] = NEW) -> str:
    return "out = a * x + y;"


def run(session: Session) -> Iterator[Figure | Note]:
    if importlib.util.find_spec("torch") is None:
        yield Note("torch is not installed")
        return
    import torch

    names = {"axpy": axpy, "x": torch.rand(2, 2), "y": torch.rand(2, 2).T, "out": torch.empty(2, 2)}
    dense = {"axpy": allocating_axpy, "add": torch.add, "x": torch.rand(2, 2), "y": torch.rand(2, 2)}
    cases = [
        Case(OURS, "axpy(2.0, x, y, out)", names),
        Case(ON_NUMPY, "axpy(2.0, x, y, out)", {"axpy": axpy, **axpy_operands(np, (2, 2))}),
        Case(DLPACK, "x.__dlpack__(); y.__dlpack__(); out.__dlpack__()", names),
        Case(ALLOCATING, "axpy(2.0, x, y)", dense),
        Case(BUILT_IN, "add(y, x, alpha=2.0)", dense),
    ]
    yield from time_on_host(session, cases)
    torch.testing.assert_close(names["out"], 2 * names["x"] + names["y"])
    torch.testing.assert_close(allocating_axpy(2.0, dense["x"], dense["y"]), 2 * dense["x"] + dense["y"])
