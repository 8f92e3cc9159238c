"""The TMA and wgmma GEMM example on the CPU, plain and watched"""

from collections.abc import Iterator

import numpy as np

import cubepack
from cubepack import bf16, f32

from .. import example_kernels
from ..results import Figure, at_most
from ..session import Session
from ..timing import Case, time_on_host

PLAIN, SANITIZED = "cubepack, 256 x 256 x 256, plain", "cubepack, 256 x 256 x 256, sanitized"

TARGETS = [at_most(PLAIN, 2000, "ms"), at_most(SANITIZED, 30_000, "ms")]


def run(session: Session) -> Iterator[Figure]:
    gemm = example_kernels.hopper_gemm
    a, b = np.random.default_rng(0).integers(-1, 2, (2, 256, 256)).astype(bf16)
    c = gemm(a, b)
    np.testing.assert_array_equal(c.astype(f32), a.astype(f32) @ b.astype(f32).T)
    names = {"gemm": gemm, "sanitize": cubepack.sanitize, "a": a, "b": b, "c": c}
    cases = [Case(PLAIN, "gemm(a, b, c)", names), Case(SANITIZED, "with sanitize(): gemm(a, b, c)", names)]
    for figure in time_on_host(session, cases[: 1 if session.quick else 2]):
        yield Figure(figure.name, figure.value / 1e6, "ms", figure.label)
