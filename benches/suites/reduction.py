"""Sum of squares: host time per launch, and time on the CPU"""

from collections.abc import Iterator

import cupy
import numpy as np

from cubepack import NEW, In, Out, f32, reduction
from cubepack.symbols import T

from ..operands import SHAPE
from ..results import Figure, faster
from ..session import CPU, Session
from ..timing import Case, time_launches, time_on_host

OURS, THEIRS, NUMPY = "cubepack @reduction", "cupy.ReductionKernel", "NumPy's faster way"
CALLS = {"new output": "squares(x, axis=1)", "given output": "squares(x, out, axis=1)"}
AXES = {"leading axis": (0, "ij,ij->j"), "last axis": (1, "ij,ij->i"), "both axes": (None, "ij,ij->")}

TARGETS = [
    *(faster(f"{OURS}, {call}", 8, than=f"{THEIRS}, {call}") for call in CALLS),
    *(faster(f"{OURS}, {axes}", 1, than=f"{NUMPY}, {axes}") for axes in AXES),
]


@reduction(combine="a + b", identity="0")
def squares(x: In[T], out: Out[T] = NEW) -> str:
    return "x * x"


cupy_squares = cupy.ReductionKernel("T x", "T out", "x * x", "a + b", "out = a", "0", "squares")


def _cases(launcher: str, kernel: object) -> list[Case]:
    names = {"squares": kernel, "x": cupy.asarray(np.ones(SHAPE, f32)), "out": cupy.empty(SHAPE[0], f32)}
    return [Case(f"{launcher}, {call}", statement, names) for call, statement in CALLS.items()]


def own_cases() -> list[Case]:
    return _cases(OURS, squares)


def run(session: Session) -> Iterator[Figure]:
    yield from time_launches(session, own_cases() + _cases(THEIRS, cupy_squares))
    x = np.random.default_rng(0).random((4096, 4096), f32)
    for axes, (axis, subscripts) in AXES.items():
        np.testing.assert_allclose(squares(x, axis=axis), np.einsum(subscripts, x, x, dtype=float), rtol=1e-6)
        names = {"squares": squares, "einsum": np.einsum, "x": x, "axis": axis, "subscripts": subscripts}
        ways = {OURS: "squares(x, axis=axis)", "einsum": "einsum(subscripts, x, x)", "(x * x).sum": "(x * x).sum(axis)"}
        ours, *numpys = time_on_host(session, [Case(f"{way}, {axes}", code, names) for way, code in ways.items()])
        yield from (ours, *numpys, Figure(f"{NUMPY}, {axes}", min(each.value for each in numpys), "ns", CPU))
