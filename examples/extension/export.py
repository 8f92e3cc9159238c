"""Compiles the kernels into the package, before `pip wheel`. Takes the targets; it needs nvcc and no GPU."""

import sys

import l2norm
import numpy as np

import cubepack

with cubepack.export(l2norm.BUNDLE, targets=sys.argv[1:] or ["sm_80", "sm_90", "cpu"]):
    for dtype in (np.float16, np.float32, np.float64):
        out, scales = l2norm.kernels.forward(x := np.ones((1, 1), dtype), 0.0)
        l2norm.kernels.backward(x, out, scales)
