"""The same raw kernel and call: host time per launch"""

from collections.abc import Iterator
from typing import Any

import cupy
import numpy as np

import cubepack

from ..operands import BLOCK, axpy_operands
from ..results import Figure, faster
from ..session import Session
from ..sources import source
from ..timing import Case, time_launches

OURS, THEIRS = "cubepack.RawKernel", "cupy.RawKernel"
TARGETS = [faster(OURS, 5, than=THEIRS)]


def _case(name: str, raw_kernel: Any) -> Case:
    names = axpy_operands(cupy, transposed=False)
    size = names["out"].size
    names |= {"a": np.float32(2), "size": np.int32(size), "grid": (size // BLOCK,), "block": (BLOCK,)}
    names["flat"] = raw_kernel(source("axpy.cu"), "axpy_flat")
    return Case(name, "flat(grid, block, (a, x, y, out, size))", names)


def own_cases() -> list[Case]:
    return [_case(OURS, cubepack.RawKernel)]


def run(session: Session) -> Iterator[Figure]:
    yield from time_launches(session, [*own_cases(), _case(THEIRS, cupy.RawKernel)])
