"""Tiled matmul with barriers, on the CPU"""

from collections.abc import Iterator

import numpy as np

from ..kernels import matmul
from ..probes import run_probe
from ..results import Figure, Target, faster
from ..session import CPU, Session
from ..timing import Case, time_on_host

OURS_SMALL, SIMULATOR = "cubepack, 32 x 32 x 32", "Numba's CUDA simulator, 32 x 32 x 32"
OURS_LARGE = "cubepack, 512 x 512 x 512"

TARGETS = [
    faster(OURS_SMALL, 1000, than=SIMULATOR),
    Target(f"{OURS_LARGE}: under one second", OURS_LARGE, None, 1000),
]


def _checked_case(name: str, size: int) -> Case:
    a, b, c = np.random.default_rng(0).random((3, size, size), np.float32)
    matmul(a, b, c)
    np.testing.assert_allclose(c, a @ b, rtol=1e-4)
    return Case(name, "matmul(a, b, c)", {"matmul": matmul, "a": a, "b": b, "c": c})


def run(session: Session) -> Iterator[Figure]:
    yield from time_on_host(session, [_checked_case(OURS_SMALL, 32)])
    seconds = run_probe("simulated_matmul", 32, 1 if session.quick else 3, NUMBA_ENABLE_CUDASIM="1")
    yield Figure(SIMULATOR, 1e9 * seconds, "ns", CPU)
    if not session.quick:
        [large] = time_on_host(session, [_checked_case(OURS_LARGE, 512)])
        yield Figure(large.name, large.value / 1e6, "ms", CPU)
