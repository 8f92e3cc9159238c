"""Strided 2-D axpy: host time per launch"""

import importlib.util
from collections.abc import Iterator

import cupy
import numpy as np

from cubepack import AddressType, KernelLauncher, f32

from ..kernels import axpy
from ..operands import BLOCK, SHAPE, axpy_operands
from ..results import Figure, faster, within
from ..session import Driver, Session
from ..sources import source
from ..timing import Case, time_launches

CALL = "cubepack @kernel"
BOUND = "cubepack bound launch"
GEOMETRY = "cubepack k[grid, block]"
CHANGING = "cubepack, new shapes each call"
LAUNCHER = "cubepack KernelLauncher"
RAW_BY_HAND = "cupy.RawKernel, strides by hand"
CORE_FLAT = "cuda.core.launch, flat"  # config and scalars prebuilt, pointers read from the arrays
CORE_PREBUILT = "cuda.core.launch, flat, all prebuilt"

TARGETS = [
    faster(CALL, 6, than=RAW_BY_HAND),
    faster(CALL, 10, than=RAW_BY_HAND),
    faster(CALL, 1, than=CORE_FLAT),
    faster(CALL, 1.8, than=CORE_PREBUILT),
    faster(BOUND, 5, than=CORE_PREBUILT),
    within(CHANGING, 1.3, of=CALL),
    within(GEOMETRY, 1.5, of=CALL),
    faster(LAUNCHER, 3, than=RAW_BY_HAND),
]

BLOCKS = SHAPE[0] * SHAPE[1] // BLOCK
SHAPE_COUNT = 64

REGISTER_AND_LAUNCH = """
launcher = KernelLauncher(U32)
launcher.register_scalar(2.0, f32)
launcher.register_tensor(x)
launcher.register_tensor(y)
launcher.register_tensor(out)
launcher.launch(lowered, grid)
"""

STRIDES_BY_HAND = """
args = (a, x, y, out) + out.shape + x.strides + y.strides + out.strides
strided(((out.size + threads - 1) // threads,), block, args)
"""


def call_case() -> Case:
    return Case(CALL, "axpy(2.0, x, y, out)", {"axpy": axpy, **axpy_operands(cupy)})


def own_cases() -> list[Case]:
    operands = axpy_operands(cupy)
    geometry = {"axpy": axpy, "blocks": BLOCKS, "threads": BLOCK}
    low_level = {"KernelLauncher": KernelLauncher, "U32": AddressType.U32, "f32": f32, "grid": (BLOCKS,)}
    return [
        call_case(),
        Case(BOUND, "bound()", {"bound": axpy.bind(2.0, **operands)}),
        Case(GEOMETRY, "axpy[blocks, threads](2.0, x, y, out)", operands | geometry),
        _changing_shapes(),
        Case(
            LAUNCHER,
            REGISTER_AND_LAUNCH,
            operands | low_level | {"lowered": axpy.lower(2.0, *operands.values())},
        ),
    ]


def _changing_shapes() -> Case:
    names: dict[str, object] = {"axpy": axpy}
    for n in range(SHAPE_COUNT):
        operands = axpy_operands(cupy, (SHAPE[0] + n, SHAPE[1] - n))
        names |= {f"{name}{n}": array for name, array in operands.items()}
    statement = "\n".join(f"axpy(2.0, x{n}, y{n}, out{n})" for n in range(SHAPE_COUNT))
    return Case(CHANGING, statement, names, calls=SHAPE_COUNT)


def _cupy_cases() -> list[Case]:
    operands = axpy_operands(cupy)
    x, y, out = operands.values()
    names = operands | {"a": np.float32(2), "grid": (BLOCKS,), "block": (BLOCK,), "threads": BLOCK}
    names["strided"] = cupy.RawKernel(source("axpy.cu"), "axpy_strided")
    names["prebuilt"] = (names["a"], x, y, out, *out.shape, *x.strides, *y.strides, *out.strides)
    flat = names | axpy_operands(cupy, transposed=False) | {"size": np.int32(out.size)}
    flat["flat"] = cupy.RawKernel(source("axpy.cu"), "axpy_flat")
    return [
        Case(RAW_BY_HAND, STRIDES_BY_HAND, names),
        Case("cupy.RawKernel, strides prebuilt", "strided(grid, block, prebuilt)", names),
        Case("cupy.RawKernel, flat", "flat(grid, block, (a, x, y, out, size))", flat),
    ]


def _cuda_core_cases(session: Session) -> list[Case]:
    if not importlib.util.find_spec("cuda.core"):  # its targets then show as not measured
        return []
    from cuda import core

    image = "ptx" if session.driver is Driver.SIMULATED else "cubin"  # a simulator needs the PTX
    device = core.Device()
    device.set_current()
    program = core.Program(source("axpy.cu"), "c++", core.ProgramOptions(arch=f"sm_{device.arch}"))
    names = axpy_operands(cupy, transposed=False) | {
        "launch": core.launch,
        "stream": device.create_stream(),
        "config": core.LaunchConfig(grid=BLOCKS, block=BLOCK),
        "flat": program.compile(image).get_kernel("axpy_flat"),
        "a": np.float32(2),
        "size": np.int32(BLOCKS * BLOCK),
    }
    names |= {f"{name}_ptr": names[name].data.ptr for name in ("x", "y", "out")}
    statement = "launch(stream, config, flat, a, x{0}, y{0}, out{0}, size)"
    return [
        Case(CORE_FLAT, statement.format(".data.ptr"), names),
        Case(CORE_PREBUILT, statement.format("_ptr"), names),
    ]


def run(session: Session) -> Iterator[Figure]:
    empty_loop = Case("empty loop, in every figure", "pass", {})
    yield from time_launches(session, [*own_cases(), *_cupy_cases(), *_cuda_core_cases(session), empty_loop])
