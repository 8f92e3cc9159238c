"""A call with three tensor maps, beside the plain strided axpy: host time per launch"""

import ctypes
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated

import cupy

from cubepack import In, Out, Scalar, TensorMap, kernel
from cubepack.symbols import M, N, T

from ..operands import SHAPE, axpy_operands
from ..results import Figure, Note, within
from ..session import Session
from ..sources import host_library
from ..timing import Case, time_launches
from .launch import CALL, call_case

SAME, MOVED = "cubepack, three maps of the same arrays", "cubepack, three maps at new addresses"
ENCODING = "C loop, three encodings by the driver"
ALLOWED = "1.5 plain calls and three encodings"

TARGETS = [within(SAME, 1.5, of=CALL), within(MOVED, 1, of=ALLOWED)]

TILE = TensorMap(box=(64, 32), swizzle=128)
LOOPS = 1000


@kernel(grid=("cdiv(N, 32)", "cdiv(M, 64)"), block=32)
def tiled(
    a: Scalar[T],
    x: Annotated[In[T, M, N], TILE],
    y: Annotated[In[T, M, N], TILE],
    out: Annotated[Out[T, M, N], TILE],
) -> str:
    return ""


def own_cases() -> list[Case]:
    first, second = (axpy_operands(cupy, transposed=False) for _ in range(2))
    names = {"tiled": tiled, **first, **{f"{name}2": array for name, array in second.items()}}
    return [
        call_case(),
        Case(SAME, "tiled(2.0, x, y, out)", names),
        Case(MOVED, "tiled(2.0, x, y, out); tiled(2.0, x2, y2, out2)", names, calls=2),
    ]


def _encoding_case() -> Case:
    encode_many = host_library("encode_maps.cpp").encode_many
    encode_many.argtypes = [ctypes.c_void_p, *[ctypes.c_int] * 3]
    array = cupy.empty(SHAPE, cupy.float32)
    names = {"encode_many": encode_many, "args": (array.data.ptr, *SHAPE, 3 * LOOPS), "kept_alive": array}
    statement = "if error := encode_many(*args): raise RuntimeError('cuTensorMapEncodeTiled', error)"
    return Case(ENCODING, statement, names, calls=LOOPS, launches=1)


def run(session: Session) -> Iterator[Figure | Note]:
    if int(cupy.cuda.Device().compute_capability) < 90:
        yield Note("tensor maps need compute capability 9.0")
        return
    plain, *mapped, encoding = time_launches(session, [*own_cases(), _encoding_case()])
    yield from (plain, *mapped, encoding)
    yield replace(plain, name=ALLOWED, value=1.5 * plain.value + encoding.value)
