"""The sanitizer: tiled matmul on the CPU, plain and watched"""

from collections.abc import Iterator

import numpy as np

import cubepack

from ..kernels import matmul
from ..results import Figure, within
from ..session import Session
from ..timing import Case, time_on_host

PLAIN, SANITIZED = "cubepack, plain", "cubepack, sanitized"
SMALLEST = "cubepack, sanitized, one block"

TARGETS = [within(SANITIZED, 30, of=PLAIN)]


def run(session: Session) -> Iterator[Figure]:
    size = 64 if session.quick else 256
    a, b, c = np.random.default_rng(0).random((3, size, size), np.float32)
    with cubepack.sanitize():
        matmul(a, b, c)
    np.testing.assert_allclose(c, a @ b, rtol=1e-4)
    names = {"matmul": matmul, "sanitize": cubepack.sanitize, "a": a, "b": b, "c": c}
    corners = {**names, **dict(zip("abc", np.ones((3, 2, 2), np.float32), strict=True))}
    call, watched = "matmul(a, b, c)", "with sanitize(): matmul(a, b, c)"
    cases = [Case(PLAIN, call, names), Case(SANITIZED, watched, names), Case(SMALLEST, watched, corners)]
    for figure in time_on_host(session, cases):
        yield Figure(figure.name, figure.value / 1e6, "ms", figure.label)
