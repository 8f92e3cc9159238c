"""Megabytes that a sanitized launch adds to the process's peak: `ARRAY_MEGABYTES TOUCHED_MEGABYTES`."""

import json
import sys
from pathlib import Path

import numpy as np

import cubepack

SOURCE = 'extern "C" __global__ void fill(float* x) { x[blockIdx.x * 256 + threadIdx.x] = 1; }'


def peak_after(kernel: cubepack.RawKernel, array_megabytes: int, touched_megabytes: int) -> float:
    x = np.zeros(array_megabytes << 18, np.float32)
    with cubepack.sanitize():
        kernel((max(touched_megabytes << 10, 1),), (256,), (x,))
    # getrusage would count the peak of the process that started this one.
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


if __name__ == "__main__":
    kernel = cubepack.RawKernel(SOURCE, "fill")
    before = peak_after(kernel, 1, 0)
    print(json.dumps(peak_after(kernel, *map(int, sys.argv[1:])) - before))
