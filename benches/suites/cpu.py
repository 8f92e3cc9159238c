"""axpy on NumPy arrays: time per call"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..kernels import axpy, elementwise_axpy
from ..operands import axpy_operands
from ..results import Figure, faster
from ..session import Session
from ..timing import Case, time_on_host

OURS_SMALL, NUMBA_SMALL = "cubepack @kernel, 2 x 2", "numba.njit, 2 x 2"
OURS_LARGE, NUMBA_LARGE = "cubepack @elementwise, 2048 x 2048", "numba.njit, 2048 x 2048"

TARGETS = [
    faster(OURS_SMALL, 1, than=NUMBA_SMALL),
    faster(OURS_SMALL, 2, than=NUMBA_SMALL),
    faster(OURS_LARGE, 1, than=NUMBA_LARGE),
]


def _loop_axpy(a: float, x: Any, y: Any, out: Any) -> None:
    scale = np.float32(a)  # a Python float is Numba's cheapest scalar, and f32 its fastest arithmetic
    for r in range(out.shape[0]):
        for c in range(out.shape[1]):
            out[r, c] = scale * x[r, c] + y[r, c]


def _checked_case(name: str, function: Any, operands: dict[str, Any]) -> Case:
    x, y, out = operands.values()
    out.fill(np.nan)
    function(2.0, x, y, out)
    np.testing.assert_allclose(out, 2 * x + y, rtol=1e-6)
    return Case(name, "axpy(2.0, x, y, out)", {"axpy": function, **operands})


def own_cases() -> list[Case]:
    return [_checked_case(OURS_SMALL, axpy, axpy_operands(np, (2, 2)))]


def run(session: Session) -> Iterator[Figure]:
    import numba

    jitted = numba.njit(_loop_axpy)
    yield from time_on_host(session, [*own_cases(), _checked_case(NUMBA_SMALL, jitted, axpy_operands(np, (2, 2)))])
    large = axpy_operands(np, (2048, 2048), transposed=False)
    contenders = {OURS_LARGE: elementwise_axpy, "cubepack @kernel, 2048 x 2048": axpy, NUMBA_LARGE: jitted}
    yield from time_on_host(session, [_checked_case(name, each, large) for name, each in contenders.items()])
