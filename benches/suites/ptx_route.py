"""The PTX route to the CPU: tiled matmul beside the source route, and a CuTe kernel's first call"""

import os
import pickle
import tempfile
from collections.abc import Iterator
from unittest import mock

import numpy as np

import cubepack
from tests.ptx.headers import cute_options

from ..kernels import matmul
from ..probes import run_probe
from ..results import Figure, at_most, within
from ..session import CPU, Session
from ..timing import Case, time_on_host

MATMUL, CUTE = "cubepack, {} route, {}", "cubepack, first call of a CuTe MMA, {}"
MEMORY = "cubepack, memory to sanitize {} MB of a {} MB array"

TARGETS = [
    within(MATMUL.format("PTX", "plain"), 1.5, of=MATMUL.format("source", "plain")),
    within(MATMUL.format("PTX", "sanitized"), 2, of=MATMUL.format("source", "sanitized")),
    at_most(CUTE.format("cold"), 20, "s"),
    at_most(CUTE.format("cached"), 2, "s"),
]


def _matmul_cases(route: str, size: int) -> Iterator[Case]:
    a, b, c = np.random.default_rng(0).random((3, size, size), np.float32)
    kernel = pickle.loads(pickle.dumps(matmul))  # one of its own, which has loaded nothing yet
    with mock.patch.dict(os.environ, CUBEPACK_PTX=str(int(route == "PTX"))):
        kernel(a, b, c)
        assert route in kernel.explain(a, b, c)
    np.testing.assert_allclose(c, a @ b, rtol=1e-4)
    names = {"matmul": kernel, "sanitize": cubepack.sanitize, "a": a, "b": b, "c": c}
    yield Case(MATMUL.format(route, "plain"), "matmul(a, b, c)", names)
    yield Case(MATMUL.format(route, "sanitized"), "with sanitize(): matmul(a, b, c)", names)


def run(session: Session) -> Iterator[Figure]:
    cases = [case for route in ("source", "PTX") for case in _matmul_cases(route, 64 if session.quick else 256)]
    for figure in time_on_host(session, cases):
        yield Figure(figure.name, figure.value / 1e6, "ms", figure.label)
    for touched, size in [(1, 256)] if session.quick else [(8, 8), (8, 256), (16, 256)]:
        megabytes = run_probe("sanitized_memory", size, touched, CUBEPACK_PTX="1")
        yield Figure(MEMORY.format(touched, size), megabytes, "MB", CPU)
    if cute_options() and not session.quick:
        with tempfile.TemporaryDirectory() as cache:
            for state in ("cold", "cached"):
                yield Figure(CUTE.format(state), run_probe("cute_compile", CUBEPACK_CACHE_DIR=cache), "s", CPU)
