"""A chain of short kernels from start to end, with and without pdl"""

from collections.abc import Iterator

import cupy
import numpy as np

from cubepack import Batch, In, Out, f32, kernel
from cubepack.symbols import N

from ..results import Figure, faster
from ..session import Session
from ..timing import Case, time_launches

LENGTH, SIZE = 100, 1 << 14
WAYS = {"on a stream": "for step in steps: step()", "as a batch": "batch()"}


def _name(way: str, pdl: bool) -> str:
    return f"cubepack chain of {LENGTH} {way}" + ", pdl" * pdl


NEEDS_GPU = True
TARGETS = [faster(_name(way, True), 1, than=_name(way, False)) for way in WAYS]


@kernel(over="out")
def turn(x: In[f32, N], out: Out[f32, N]) -> str:
    """Each block reads what another wrote, so a launch that does not wait gives a wrong result."""
    return "out(i) = x((i + N / 2 + 1) % N) + 1;"


def run(session: Session) -> Iterator[Figure]:
    start, cases = np.arange(SIZE, dtype=f32), []
    with cupy.cuda.Stream(non_blocking=True) as stream:
        for way, statement in WAYS.items():
            for pdl in (False, True):
                a, b, link = cupy.asarray(start), cupy.empty(SIZE, f32), turn.using(pdl=pdl)
                steps = [link.bind(a, b), link.bind(b, a)] * (LENGTH // 2)
                names = {"steps": steps, "batch": Batch(steps), "stream": stream}
                cases.append(case := Case(_name(way, pdl), f"{statement}\nstream.synchronize()", names, LENGTH))
                case.timer().timeit(1)
                if session.runs_kernels:
                    np.testing.assert_array_equal(a.get(), np.roll(start, -LENGTH * (SIZE // 2 + 1)) + LENGTH)
        figures = time_launches(session, cases)
    yield from figures
