"""Host time per kernel beside a bare cuLaunchKernel loop"""

import ctypes
from collections.abc import Iterator
from dataclasses import replace

import cupy

from cubepack import Batch

from ..kernels import axpy
from ..operands import BLOCK, axpy_operands
from ..results import Figure, faster, within
from ..session import Session
from ..sources import host_library, source
from ..timing import Case, time_launches
from .launch import CALL, call_case

BY_POINTERS, BY_BUFFER = "C loop, kernelParams", "C loop, extra buffer"
LENGTH = 100
BATCH = f"cubepack batch of {LENGTH}"

NEEDS_GPU = True
TARGETS = [within(CALL, 1.2, of=BY_POINTERS), faster(BATCH, 2, than=BY_POINTERS)]


def _bare_loop_cases() -> list[Case]:
    launch_many = host_library("bare_launch.cpp").launch_many
    launch_many.argtypes = [*[ctypes.c_void_p] * 4, *[ctypes.c_int] * 3, ctypes.c_bool]
    flat = cupy.RawKernel(source("axpy.cu"), "axpy_flat")
    operands = axpy_operands(cupy, transposed=False)
    args = (
        flat.kernel.ptr,
        *(array.data.ptr for array in operands.values()),
        operands["out"].size,
        BLOCK,
        LENGTH,
    )
    names = {"launch_many": launch_many, "args": args, "kept_alive": (flat, operands)}
    statement = "if error := launch_many(*args, {}): raise RuntimeError('cuLaunchKernel', error)"
    return [
        Case(BY_POINTERS, statement.format(False), names, calls=LENGTH),
        Case(BY_BUFFER, statement.format(True), names, calls=LENGTH),
    ]


def run(session: Session) -> Iterator[Figure]:
    operands = axpy_operands(cupy).values()
    batch = Batch([axpy.bind(2.0, *operands) for _ in range(LENGTH)])
    # The first launch after a wait costs more, so every contender gets a burst of the same length.
    call = call_case()
    burst = replace(call, statement="\n".join([call.statement] * LENGTH), calls=LENGTH)
    yield from time_launches(session, [burst, Case(BATCH, "batch()", {"batch": batch}, LENGTH), *_bare_loop_cases()])
