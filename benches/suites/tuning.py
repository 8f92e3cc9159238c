"""Autotuning: what a tuned call costs the host, and how near its choice is to the best"""

import os
import tempfile
from collections.abc import Iterator
from typing import Any
from unittest import mock

import cupy
import numpy as np

from ..kernels import axpy, matmul
from ..operands import axpy_operands
from ..results import Figure, Note, within
from ..session import CPU, Driver, Session
from ..timing import Case, time_launches
from .launch import CALL, call_case

TILES = (4, 8, 16, 32)
TUNED_AXPY = "cubepack, axpy with a tuned block"
MATMUL, TUNED_MATMUL = "cubepack, matmul", "cubepack, matmul with a tuned tile"


def _tuned(where: str) -> str:
    return f"cubepack, {where} matmul, tuned"


def _best(where: str) -> str:
    return f"cubepack, {where} matmul, the best fixed tile"


TARGETS = [
    within(TUNED_AXPY, 1.3, of=CALL),
    within(TUNED_MATMUL, 1.3, of=MATMUL),
    *(within(_tuned(where), 1.1, of=_best(where)) for where in ("CPU", "GPU")),
]


def own_cases() -> list[Case]:
    squares = {name: cupy.zeros((64, 64), np.float32) for name in "abc"}
    tuned_axpy = axpy.autotune({"block": (128, 256, 512)}, key=("M", "N"))
    tuned_matmul = matmul.autotune({"TILE": (16, 32)}, key=("M", "N", "K"))
    return [
        call_case(),
        Case(TUNED_AXPY, "axpy(2.0, x, y, out)", {"axpy": tuned_axpy, **axpy_operands(cupy)}),
        Case(MATMUL, "matmul(a, b, c)", {"matmul": matmul, **squares}),
        Case(TUNED_MATMUL, "matmul(a, b, c)", {"matmul": tuned_matmul, **squares}),
    ]


def _choice(where: str, library: Any, size: int, rounds: int, label: str) -> Iterator[Figure | Note]:
    """The tiles are timed again afterwards, so a choice that was only lucky shows."""
    host = np.random.default_rng(0).random((3, size, size), np.float32)
    a, b, c = map(library.asarray, host)
    for tile in TILES:
        matmul.compile(None, a, b, c, tile)
    tuned = matmul.autotune({"TILE": TILES}, key=("M", "N", "K"))
    with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, CUBEPACK_CACHE_DIR=empty):
        tuned(a, b, c)
    np.testing.assert_allclose(cupy.asnumpy(c), host[0] @ host[1], rtol=1e-3)
    chosen = tuned.best(a, b, c)["TILE"]
    timed = [{tile: 1e3 * matmul.time(a, b, c, tile) for tile in TILES} for _ in range(rounds)]
    times = {tile: min(each[tile] for each in timed) for tile in TILES}
    yield Note(f"{where} matmul is {size} x {size} x {size}, and tuning chose TILE = {chosen}")
    yield from (Figure(f"cubepack, {where} matmul, TILE = {tile}", times[tile], "ms", label) for tile in TILES)
    yield Figure(_best(where), min(times.values()), "ms", label)
    yield Figure(_tuned(where), times[chosen], "ms", label)


def run(session: Session) -> Iterator[Figure | Note]:
    yield from time_launches(session, own_cases())
    yield from _choice("CPU", np, 64 if session.quick else 256, 1 if session.quick else 3, CPU)
    if session.driver is Driver.REAL:
        yield from _choice("GPU", cupy, 2048, 1 if session.quick else 3, session.label)
    else:
        yield Note("the GPU's matmul needs a real device")
