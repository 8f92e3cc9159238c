"""Adam over 200 tensors: host time per tensor"""

import itertools
import random
from collections.abc import Iterator

import cupy

from cubepack import In, InOut, Scalar, elementwise, f32
from tests import recorder

from ..results import Figure, at_most, faster
from ..session import Driver, Session
from ..timing import Case, time_launches

TENSORS = 200
SHAPES = [(96, 64), (96,), (64, 96), (64,)] * (TENSORS // 4)
FOREACH, LOOP = "cubepack foreach", "cubepack, a loop of calls"
MOVED = "cubepack foreach, gradients at new addresses"
LAUNCHES = "cubepack foreach: launches"

TARGETS = [faster(FOREACH, 2, than=LOOP), faster(MOVED, 2, than=LOOP), at_most(LAUNCHES, 2)]


@elementwise
def adam(
    p: InOut[f32],
    g: In[f32],
    m: InOut[f32],
    v: InOut[f32],
    lr: Scalar[f32],
    beta1: Scalar[f32],
    beta2: Scalar[f32],
    eps: Scalar[f32],
) -> str:
    return "m += (1 - beta1) * (g - m); v += (1 - beta2) * (g * g - v); p -= lr * m / (sqrtf(v) + eps);"


def own_cases() -> list[Case]:
    # In shuffled order, so that the gradients lie among the arrays that are written, as an allocator leaves them.
    rng, count = random.Random(0), 2 * TENSORS
    shapes = rng.sample(SHAPES[:4] * count, 4 * count)
    pool: dict[tuple[int, ...], list[cupy.ndarray]] = {shape: [] for shape in SHAPES[:4]}
    for shape in shapes:
        pool[shape].append(cupy.empty(shape, f32))
    ps, gs, ms, vs = ([pool[shape].pop(rng.randrange(len(pool[shape]))) for shape in SHAPES] for _ in range(4))
    moved = []
    for _ in range(16):
        drawn = {shape: iter(rng.sample(arrays, len(arrays))) for shape, arrays in pool.items()}
        moved.append([next(drawn[shape]) for shape in SHAPES])
    names = {"adam": adam, "ps": ps, "gs": gs, "ms": ms, "vs": vs, "moved": itertools.cycle(moved)}
    numbers = "1e-3, 0.9, 0.999, 1e-8"
    return [
        Case(FOREACH, f"adam.foreach(ps, gs, ms, vs, {numbers})", names, TENSORS, launches=2),
        Case(MOVED, f"adam.foreach(ps, next(moved), ms, vs, {numbers})", names, TENSORS, launches=2),
        Case(LOOP, f"for p, g, m, v in zip(ps, gs, ms, vs): adam(p, g, m, v, {numbers})", names, TENSORS),
    ]


def run(session: Session) -> Iterator[Figure]:
    cases = own_cases()
    yield from time_launches(session, cases)
    if session.driver is Driver.DO_NOTHING:
        before = recorder.counters()
        cases[0].timer().timeit(1)
        yield Figure(LAUNCHES, (recorder.counters() - before).launches, "launches", session.label)
