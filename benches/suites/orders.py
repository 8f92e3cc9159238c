"""A 4096 x 4096 f32 add on the CPU, in every mix of C and F order: time per call"""

import itertools
from collections.abc import Iterator

import numpy as np

from ..kernels import elementwise_add
from ..results import Figure, faster
from ..session import Session
from ..timing import Case, time_on_host

OURS, THEIRS = "cubepack @elementwise", "numpy.add"
MIXES = {f"{x} + {y} into {out}": (x, y, out) for x, y, out in itertools.product("CF", repeat=3)}

TARGETS = [faster(f"{OURS}, {mix}", 1, than=f"{THEIRS}, {mix}") for mix in MIXES]


def run(session: Session) -> Iterator[Figure]:
    side = 512 if session.quick else 4096
    arrays = np.random.default_rng(0).random((3, side, side), np.float32)
    cases = []
    for mix, orders in MIXES.items():
        x, y, out = (array if order == "C" else array.T for array, order in zip(arrays, orders, strict=True))
        elementwise_add(x, y, out)
        assert np.array_equal(out, x + y), mix
        for name, add in ((OURS, elementwise_add), (THEIRS, np.add)):
            cases.append(Case(f"{name}, {mix}", "add(x, y, out)", {"add": add, "x": x, "y": y, "out": out}))
    yield from time_on_host(session, cases)
