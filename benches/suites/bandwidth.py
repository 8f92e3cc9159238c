"""Elementwise axpy on large arrays: bytes read and written per second"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cupy
import numpy as np

from cubepack import bf16, f32

from ..kernels import elementwise_axpy
from ..operands import axpy_operands
from ..results import Figure, Note, Target
from ..session import Driver, Session
from .elementwise import cupy_axpy

COPY = "device-to-device copy"
OURS_F32, OURS_BF16 = "cubepack, contiguous f32", "cubepack, contiguous bf16"
OURS_TRANSPOSED, CUPY_TRANSPOSED = "cubepack, transposed f32", "cupy.ElementwiseKernel, transposed f32"

NEEDS_GPU = True
TARGETS = [
    *(Target(f"{ours}: 90% of a {COPY}", ours, COPY, 0.9, is_minimum=True) for ours in (OURS_F32, OURS_BF16)),
    Target(
        f"{OURS_TRANSPOSED}: no slower than {CUPY_TRANSPOSED}",
        OURS_TRANSPOSED,
        CUPY_TRANSPOSED,
        1,
        is_minimum=True,
    ),
]

Work = tuple[Callable[[], object], int]  # a call, and the bytes that it moves


def _checked_axpy(session: Session, axpy: Any, operands: dict[str, Any]) -> Work:
    call = partial(axpy, 2.0, *operands.values())
    call()
    if session.runs_kernels:
        x, y, out = (array.get(order="A").astype(f32) for array in operands.values())
        np.testing.assert_allclose(out, 2 * x + y, rtol=1e-6 if operands["out"].dtype == f32 else 1e-2)
    return call, 3 * operands["out"].nbytes


def _device_seconds(call: Callable[[], object], burst: int) -> float:
    start, stop = cupy.cuda.Event(), cupy.cuda.Event()
    call()  # keeps the device busy while the timed burst is queued
    start.record()
    for _ in range(burst):
        call()
    stop.record()
    stop.synchronize()
    return cupy.cuda.get_elapsed_time(start, stop) / 1e3 / burst


def run(session: Session) -> Iterator[Figure | Note]:
    real = session.driver is Driver.REAL
    shape = (8192, 8192) if real else (64, 64)  # far beyond any L2 cache
    contiguous, transposed = axpy_operands(cupy, shape, transposed=False), axpy_operands(cupy, shape)
    x, _, out = contiguous.values()
    work: dict[str, Work] = {
        COPY: (partial(out.data.copy_from_device_async, x.data, x.nbytes), 2 * x.nbytes),
        OURS_F32: _checked_axpy(session, elementwise_axpy, contiguous),
        OURS_TRANSPOSED: _checked_axpy(session, elementwise_axpy, transposed),
        CUPY_TRANSPOSED: _checked_axpy(session, cupy_axpy, transposed),
    }
    if int(cupy.__version__.partition(".")[0]) >= 14:
        narrow = axpy_operands(cupy, shape, transposed=False, dtype=bf16)
        work[OURS_BF16] = _checked_axpy(session, elementwise_axpy, narrow)
    else:
        yield Note("bf16 arrays need CuPy 14")
    yield from bandwidths(session, work)


def bandwidths(session: Session, work: dict[str, Work]) -> Iterator[Figure]:
    real = session.driver is Driver.REAL
    rounds = [
        {name: _device_seconds(call, 10 if real else 1) for name, (call, _) in work.items()}
        for _ in range(2 if session.quick else 20)
    ]
    for name, (_, moved) in work.items():
        if seconds := min(each[name] for each in rounds):  # a stand-in's clock may stand still
            yield Figure(name, moved / seconds / 1e9, "GB/s", session.label)
