"""Host time by argument count, rank, variants and batch length"""

from collections.abc import Iterator
from typing import Any

import cupy

from cubepack import Batch, In, Kernel, Out, f32
from cubepack.symbols import M, N

from ..kernels import add_any_rank, add_constant, axpy
from ..operands import axpy_operands
from ..results import Figure, within
from ..session import Session
from ..timing import Case, time_launches

TENSORS = "cubepack, {} tensors".format
RANK = "cubepack, rank {}".format
VARIANTS = "cubepack, {} variants in turn".format
BATCH_CALL = "cubepack, calling a batch of {}".format
BATCH_BUILD = "cubepack, building a batch of {}".format

# A cost exactly in proportion would sit on 10, and be met or missed by noise.
IN_PROPORTION = 12.5

TARGETS = [
    within(TENSORS(32), 8, of=TENSORS(4)),
    within(TENSORS(320), IN_PROPORTION, of=TENSORS(32)),
    within(RANK(20), IN_PROPORTION, of=RANK(2)),
    within(RANK(60), IN_PROPORTION, of=RANK(6)),
    within(VARIANTS(100), IN_PROPORTION, of=VARIANTS(10)),
    *(within(name(10 * n), IN_PROPORTION, of=name(n)) for name in (BATCH_CALL, BATCH_BUILD) for n in (10, 100)),
]

SHAPE = (4, 8)


def _tensor_count_case(count: int) -> Case:
    inputs = [f"x{n}" for n in range(count - 1)]
    params: dict[str, Any] = dict.fromkeys(inputs, In[f32, M, N]) | {"out": Out[f32, M, N]}
    terms = "".join(f"sum += {name}(r, c);\n" for name in inputs)
    total = Kernel("total", params, f"auto [r, c] = pos;\nf32 sum = 0;\n{terms}out(r, c) = sum;", over="out")
    tensors = tuple(cupy.zeros(SHAPE, "f4") for _ in range(count))
    return Case(TENSORS(count), "total(*tensors)", {"total": total, "tensors": tensors})


def _rank_case(rank: int) -> Case:
    shape = (SHAPE[0], *[1] * (rank - 2), SHAPE[1])
    x, y, out = cupy.zeros(shape, "f4"), cupy.zeros(shape[::-1], "f4").T, cupy.zeros(shape, "f4")
    return Case(RANK(rank), "add(x, y, out)", {"add": add_any_rank, "x": x, "y": y, "out": out})


def _variant_case(count: int) -> Case:
    statement = "\n".join(f"add(x, out, {step})" for step in range(count))
    return Case(VARIANTS(count), statement, {"add": add_constant, **axpy_operands(cupy, SHAPE)}, calls=count)


def _batch_cases(length: int) -> list[Case]:
    operands = axpy_operands(cupy, SHAPE).values()
    called, built = ([axpy.bind(2.0, *operands) for _ in range(length)] for _ in range(2))
    return [
        Case(BATCH_CALL(length), "batch()", {"batch": Batch(called)}, launches=length),
        # The first call is where a graph may be built.
        Case(BATCH_BUILD(length), "Batch(members)()", {"Batch": Batch, "members": built}, launches=length),
    ]


def own_cases() -> list[Case]:
    return [*map(_tensor_count_case, (4, 32, 320)), *map(_rank_case, (2, 6, 20, 60))]


def run(session: Session) -> Iterator[Figure]:
    yield from time_launches(session, own_cases())
    if not session.quick:
        # One after the other, so that the smaller case runs before the kernel has all the variants.
        for count in (10, 100):
            yield from time_launches(session, [_variant_case(count)])
    yield from time_launches(session, [case for length in (10, 100, 1000) for case in _batch_cases(length)])
