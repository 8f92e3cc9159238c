"""Seconds for a kernel's first call, with the imports done and the arrays made."""

import json
import sys
import time
from functools import partial

import numpy as np

from ..operands import BLOCK, axpy_operands
from ..session import open_session
from ..sources import source


def first_call_seconds(launcher: str, library_name: str) -> float:
    if library_name == "cupy":
        open_session(quick=True)
    library = __import__(library_name)
    x, y, out = axpy_operands(library).values()
    if launcher == "cubepack":
        from ..kernels import axpy

        call = partial(axpy, 2.0, x, y, out)
    else:
        flat = __import__(launcher.partition(".")[0]).RawKernel(source("axpy.cu"), "axpy_flat")
        call = partial(flat, (out.size // BLOCK,), (BLOCK,), (np.float32(2), x, x, out, np.int32(out.size)))
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


if __name__ == "__main__":
    print(json.dumps(first_call_seconds(*sys.argv[1:])))
