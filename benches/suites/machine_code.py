"""Machine code for sm_90, beside hand-written kernels: a thread's path, its registers and its loads"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from cubepack import Kernel, f16, f32
from cubepack.backends import backend_for
from cubepack.backends.base import Unit

from ..kernels import axpy, elementwise_add, elementwise_axpy
from ..operands import axpy_operands
from ..results import Figure, Note, within
from ..sass import Listing, has_tools, listing_of
from ..session import Session
from ..sources import source

ARCH = "sm_90"
LABEL = f"compiled for {ARCH}"


class Pair(NamedTuple):
    """Both kernels read two arrays and write one, `elements` to a thread."""

    name: str
    ours: Kernel
    scalars: tuple[float, ...]
    dtype: Any
    transposed: bool
    theirs: str
    elements: int
    bound: float

    def figure(self, author: str, what: str = "instructions an element") -> str:
        return f"{author} {self.name}, {what}"


PAIRS = (
    Pair("strided 2-D axpy", axpy, (2.0,), f32, True, "strided_axpy", 1, 1.15),
    Pair("f32 add", elementwise_add, (), f32, False, "add_f32", 4, 1.3),
    Pair("f16 add", elementwise_add, (), f16, False, "add_f16", 8, 1.5),
    Pair("f16 axpy", elementwise_axpy, (2.0,), f16, False, "axpy_f16", 8, 1.3),
)
TARGETS = [within(pair.figure("cubepack"), pair.bound, of=pair.figure("hand-written")) for pair in PAIRS]


def _figures(pair: Pair, author: str, listing: Listing) -> Iterator[Figure]:
    each_array = pair.elements * np.dtype(pair.dtype).itemsize
    path = listing.shortest_path(loaded=2 * each_array, stored=each_array)
    loads = [size for instruction in path if (size := instruction.moves("LDG"))]
    yield Figure(pair.figure(author), len(path) / pair.elements, "instructions", LABEL)
    yield Figure(pair.figure(author, "registers"), listing.registers, "registers", LABEL)
    yield Figure(pair.figure(author, "narrowest load"), min(loads), "bytes", LABEL)


def run(session: Session) -> Iterator[Figure | Note]:
    if not has_tools():
        yield Note("not measured: it needs nvidia-cuda-cuobjdump and nvidia-cuda-nvdisasm")
        return
    hand_written = backend_for(ARCH).compile(Unit("hand_written", source("hand_written.cu"))).binary
    for pair in PAIRS:
        arrays = axpy_operands(np, transposed=pair.transposed, dtype=pair.dtype).values()
        compiled = pair.ours.compile(ARCH, *pair.scalars, *arrays)
        yield from _figures(pair, "cubepack", listing_of(compiled.binary, compiled.kernel.kernel_name))
        yield from _figures(pair, "hand-written", listing_of(hand_written, pair.theirs))
