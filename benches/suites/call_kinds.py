"""Other kinds of call, beside the plain strided axpy: host time per launch"""

from collections.abc import Iterator
from typing import Literal

import cupy

from cubepack import NEW, Batch, Global, In, InOut, Out, Scalar, elementwise, f32, f64, kernel
from cubepack.symbols import M, N, T

from ..kernels import axpy
from ..operands import SHAPE, axpy_operands
from ..results import Figure, within
from ..session import Session
from ..sources import source
from ..timing import Case, time_launches
from .launch import CALL, call_case

TWO_DTYPES = "cubepack, two dtypes in turn"
LITERAL = "cubepack, a Literal extent"
REVERSED = "cubepack, a reversed view"
ABSENT = "cubepack, an absent optional"
EXISTING = "cubepack, a Global"
ALLOCATING, BY_HAND = "cubepack, a NEW output", "cupy.empty and a cubepack call"
UPDATE = "cubepack, update(a=0.5) in a batch"
ADAM_REPLAY, ADAM_CALLS = "cubepack, 200 updates and a replay", "cubepack, 200 Adam calls"

TARGETS = [
    *(within(name, 1.25, of=CALL) for name in (TWO_DTYPES, LITERAL, REVERSED, ABSENT, EXISTING)),
    within(ALLOCATING, 1.1, of=BY_HAND),
    within(UPDATE, 1.5, of=CALL),
    within(ADAM_REPLAY, 2, of=ADAM_CALLS),
]

AXPY = "auto [r, c] = pos; out(r, c) = a * x(r, c) + y(r, c);"
TENSORS = 200


@kernel(over="out")
def fixed_width(
    a: Scalar[T], x: In[T, M, Literal[128]], y: In[T, M, Literal[128]], out: Out[T, M, Literal[128]]
) -> str:
    return AXPY


@kernel(over="out")
def with_bias(a: Scalar[T], x: In[T, M, N], y: In[T, M, N], out: Out[T, M, N], bias: In[T, N] | None = None) -> str:
    return AXPY + "if (bias) out(r, c) += bias(c);"


@kernel(over="out")
def allocating(a: Scalar[T], x: In[T, M, N], y: In[T, M, N], out: Out[T, M, N] = NEW) -> str:
    return AXPY


@kernel(grid="cdiv(out.size, 256)", block=256)
def existing(a: Scalar[f32], x: In[f32, M, N], y: In[f32, M, N], out: Out[f32, M, N]) -> Global:
    return Global(source("axpy.cu"), "axpy_flat(a, x, y, out, out.size)")


@elementwise
def adam(p: InOut[T], grad: In[T], mean: InOut[T], variance: InOut[T], lr: Scalar[f32]) -> str:
    return """
    mean = 0.9f * mean + 0.1f * grad;
    variance = 0.999f * variance + 0.001f * grad * grad;
    p -= lr * mean / (sqrt(variance) + 1e-8f);
    """


def own_cases() -> list[Case]:
    names = {"axpy": axpy, "empty": cupy.empty, "shape": SHAPE, "f32": f32, **axpy_operands(cupy)}
    doubles = {f"{name}64": array for name, array in axpy_operands(cupy, dtype=f64).items()}
    member = axpy.bind(2.0, *axpy_operands(cupy).values())
    (batch := Batch([member]))()
    return [
        call_case(),
        Case(TWO_DTYPES, "axpy(2.0, x, y, out); axpy(2.0, x64, y64, out64)", names | doubles, calls=2),
        Case(LITERAL, "axpy(2.0, x, y, out)", names | {"axpy": fixed_width}),
        Case(REVERSED, "axpy(2.0, x, y, out)", names | {"x": names["x"][::-1]}),
        Case(ABSENT, "axpy(2.0, x, y, out)", names | {"axpy": with_bias}),
        Case(EXISTING, "axpy(2.0, x, y, out)", names | axpy_operands(cupy, transposed=False) | {"axpy": existing}),
        Case(ALLOCATING, "axpy(2.0, x, y)", names | {"axpy": allocating}),
        Case(BY_HAND, "axpy(2.0, x, y, empty(shape, f32))", names),
        Case(UPDATE, "member.update(a=0.5)", {"member": member, "batch": batch}),
        *_adam_cases(),
    ]


def _adam_cases() -> list[Case]:
    groups = [tuple(cupy.zeros(100 + n, f32) for _ in range(4)) for n in range(TENSORS)]
    members = [adam.bind(*group, 1e-3) for group in groups]
    names = {"adam": adam, "groups": groups, "members": members, "batch": Batch(members)}
    return [
        Case(ADAM_CALLS, "for p, g, m, v in groups: adam(p, g, m, v, 1e-3)", names, calls=TENSORS),
        Case(ADAM_REPLAY, "for member in members: member.update(lr=1e-3)\nbatch()", names, calls=TENSORS),
    ]


def run(session: Session) -> Iterator[Figure]:
    yield from time_launches(session, own_cases())
