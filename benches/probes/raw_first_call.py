"""Seconds for a raw kernel's first call. Takes the library, a file of sources/ with a kernel `k`, and options."""

import json
import sys
import time

from ..session import open_session
from ..sources import source


def first_call_seconds(library: str, file: str, *options: str) -> float:
    open_session(quick=True)
    import cupy

    x, launcher = cupy.ndarray(128, cupy.float32), __import__(library)
    # Loading NVRTC and finding the headers is not part of a compile.
    launcher.RawKernel('extern "C" __global__ void k(float*) {}', "k")((1,), (128,), (x,))
    kernel = launcher.RawKernel(source(file), "k", options=("-std=c++17", *options))
    start = time.perf_counter()
    kernel((1,), (128,), (x,))
    return time.perf_counter() - start


if __name__ == "__main__":
    print(json.dumps(first_call_seconds(*sys.argv[1:])))
