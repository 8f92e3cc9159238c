"""The RMSNorm and cross-entropy examples: how often each byte moves, by the profile and by the machine code"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from cubepack import Kernel, bf16, f32, i32

from ..example_kernels import cross_entropy, rmsnorm
from ..results import Figure, Note, at_most
from ..sass import has_tools, listing_of
from ..session import CPU, Session
from .machine_code import ARCH, LABEL

ROWS = 8
SECTOR_BYTES = 32
LOADED, STORED = "bytes loaded for each in the arrays", "bytes stored for each in the arrays"
SPILLS = "stores to local memory"


class Example(NamedTuple):
    name: str
    kernel: Kernel
    dtype: Any
    has_gain: bool  # a second row to load; else there is a label

    def figure(self, what: str, width: int | None = None) -> str:
        return f"cubepack {self.name}{f' of {width}' if width else ''}, {what}"

    def arguments(self, width: int) -> tuple[Any, Any]:
        other = np.ones(width, self.dtype) if self.has_gain else np.zeros(ROWS, i32)
        return np.ones((ROWS, width), self.dtype), other


RMSNORM = Example("rmsnorm", rmsnorm, bf16, has_gain=True)
CROSS_ENTROPY = Example("f32 cross-entropy", cross_entropy, f32, has_gain=False)
# Each warp of the cross-entropy also reads the label: one sector beside its 128. Rows of an odd width start inside a
# sector, and so a warp's 512 bytes touch 17 sectors where 16 would hold them.
PROFILED = [(RMSNORM, 4096, 1), (CROSS_ENTROPY, 32000, 1.01), (CROSS_ENTROPY, 31999, 17 / 16)]

TARGETS = [
    *(at_most(example.figure(what, width), bound) for example, width, bound in PROFILED for what in (LOADED, STORED)),
    *(at_most(example.figure(SPILLS), 0) for example in (RMSNORM, CROSS_ENTROPY)),
]


def _profiled(example: Example, width: int) -> Iterator[Figure]:
    matrix, other = example.arguments(width)
    lines = [line for line in example.kernel.profile(matrix, other).lines if line.space == "global"]
    least = {"load": matrix.nbytes * (1 + example.has_gain), "store": matrix.nbytes}  # each block reads the gain
    for access, what in (("load", LOADED), ("store", STORED)):
        sectors = sum(round(line.requests * line.sectors) for line in lines if line.access == access)
        yield Figure(example.figure(what, width), sectors * SECTOR_BYTES / least[access], "bytes", CPU)


def _compiled(example: Example) -> Iterator[Figure]:
    compiled = example.kernel.compile(ARCH, *example.arguments(4096))
    listing = listing_of(compiled.binary, compiled.kernel.kernel_name)
    spills = sum(instruction.opcode.startswith("STL") for instruction in listing.instructions)
    yield Figure(example.figure("bytes in flight in a thread"), listing.most_loaded_at_once(), "bytes", LABEL)
    yield Figure(example.figure("registers"), listing.registers, "registers", LABEL)
    yield Figure(example.figure(SPILLS), spills, "instructions", LABEL)


def run(session: Session) -> Iterator[Figure | Note]:
    for example, width, _ in PROFILED:
        yield from _profiled(example, width)
    if not has_tools():
        yield Note("the machine code needs nvidia-cuda-cuobjdump and nvidia-cuda-nvdisasm")
        return
    for example in (RMSNORM, CROSS_ENTROPY):
        yield from _compiled(example)
