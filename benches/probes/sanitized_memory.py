"""Megabytes that a sanitized launch adds to the process's peak: `ARRAY_MEGABYTES TOUCHED_MEGABYTES`."""

import json
import resource
import sys

import numpy as np

import cubepack

SOURCE = 'extern "C" __global__ void fill(float* x) { x[blockIdx.x * 256 + threadIdx.x] = 1; }'


def peak_after(kernel: cubepack.RawKernel, array_megabytes: int, touched_megabytes: int) -> float:
    x = np.zeros(array_megabytes << 18, np.float32)
    with cubepack.sanitize():
        kernel((max(touched_megabytes << 10, 1),), (256,), (x,))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


if __name__ == "__main__":
    kernel = cubepack.RawKernel(SOURCE, "fill")
    before = peak_after(kernel, 1, 0)
    print(json.dumps(peak_after(kernel, *map(int, sys.argv[1:])) - before))
