"""Info for one scalar and three 2-D tensors, with no launch"""

from collections.abc import Iterator

import numpy as np

from cubepack import AddressType, Info, InfoBuilder, KernelLauncher, Metadata, ScalarKernelArg, f32

from ..kernels import axpy
from ..operands import axpy_operands
from ..results import Figure, Target
from ..session import Session
from ..timing import Case, time_on_host

TARGETS: list[Target] = []

BUILD = """
builder.push_scalar(2.0, f32)
builder.register_tensor(8192, 8192, (64, 128), (128, 1))
builder.register_tensor(8192, 8192, (64, 128), (1, 64))
builder.register_tensor(8192, 8192, (64, 128), (128, 1))
builder.finish()
"""

REGISTER = """
launcher = KernelLauncher(U32)
launcher.register_scalar(2.0, f32)
launcher.register_tensor(x)
launcher.register_tensor(y)
launcher.register_tensor(out)
launcher.pack()
"""


def own_cases() -> list[Case]:
    names = axpy_operands(np) | {"axpy": axpy, "f32": f32, "U32": AddressType.U32}
    layout = {"Info": Info, "scalars": [ScalarKernelArg(f32, 1)], "metadata": Metadata(3, 3)}
    return [
        Case("cubepack Info, layout only", "Info(scalars, metadata, U32)", names | layout),
        Case("cubepack InfoBuilder", BUILD, names | {"builder": InfoBuilder(AddressType.U32)}),
        Case("cubepack KernelLauncher.pack", REGISTER, names | {"KernelLauncher": KernelLauncher}),
        Case("cubepack k.pack", "axpy.pack(2.0, x, y, out)", names),
    ]


def run(session: Session) -> Iterator[Figure]:
    yield from time_on_host(session, own_cases())
