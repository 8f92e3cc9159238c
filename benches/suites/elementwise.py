"""Elementwise axpy: host time per launch"""

from collections.abc import Iterator

import cupy

from ..kernels import elementwise_axpy
from ..operands import axpy_operands
from ..results import Figure, faster
from ..session import Session
from ..timing import Case, time_launches

OURS, THEIRS = "cubepack @elementwise", "cupy.ElementwiseKernel"
LAYOUTS = ("contiguous", "transposed")

TARGETS = [
    faster(f"{OURS}, {layout}", times, than=f"{THEIRS}, {layout}") for layout in LAYOUTS for times in (8, 10, 18)
]

cupy_axpy = cupy.ElementwiseKernel("float32 a, float32 x, float32 y", "float32 out", "out = a * x + y", "axpy")


def _cases(launcher: str, axpy: object) -> list[Case]:
    return [
        Case(
            f"{launcher}, {layout}",
            "axpy(2.0, x, y, out)",
            {"axpy": axpy, **axpy_operands(cupy, transposed=layout == "transposed")},
        )
        for layout in LAYOUTS
    ]


def own_cases() -> list[Case]:
    return _cases(OURS, elementwise_axpy)


def run(session: Session) -> Iterator[Figure]:
    yield from time_launches(session, own_cases() + _cases(THEIRS, cupy_axpy))
