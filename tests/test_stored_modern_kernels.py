"""Pickle format 3: a Global, a tensor map, a type as an argument, `min_blocks=` and `pdl=`."""

import pickle
from pathlib import Path
from typing import Annotated

import numpy as np

from cubepack import NEW, DType, Global, In, Out, TensorMap, f16, f32, kernel
from cubepack.symbols import M, N, T, U

FORMAT_3 = Path(__file__).parent / "fixtures" / "format_3.pickle"
SOURCE = """template <class T> struct Pair { const T* x; T* out; };
template <class T> __global__ void twice(Pair<T> p) {
    extern __shared__ char room[];
    p.out[threadIdx.x] = 2 * (((T*)room)[threadIdx.x] = p.x[threadIdx.x]);
}"""


def defined():
    @kernel(grid=1, block="N")
    def twice(x: In[T, N], out: Out[T, N] = NEW):
        return Global(SOURCE, "twice<T>({.x = x, .out = out})", shared_mem="8 * N")

    @kernel(grid="M", block=32, min_blocks=2, pdl=True)
    def first(x: Annotated[In[f32, M, N], TensorMap(box=(1, 4))], out: Out[U, M] = NEW, dtype: DType[U] = f16):
        return "cudaGridDependencySynchronize(); if (!UNIT_POS) out(CUBE_POS) = x(CUBE_POS, 0);"

    return twice, first


def test_it_opens_whole(backend):
    stored, x = pickle.loads(FORMAT_3.read_bytes()), np.arange(8, dtype=f32).reshape(2, 4)
    for old, new, given, expected in zip(stored, defined(), (x[1], x), ([8, 10, 12, 14], [0, 4]), strict=True):
        result = backend.numpy(old(backend.array(given)))
        assert result.tolist() == expected or not backend.executes
        assert result.dtype == new(given).dtype
        assert old.__reduce__()[2]["settings"] == new.__reduce__()[2]["settings"]
    assert ".minnctapersm 2" in stored[1].compile("sm_90", x).ptx
