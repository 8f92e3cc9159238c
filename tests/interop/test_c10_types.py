"""torch's own C++ element types, as a `Global`'s parameters."""

import pytest
import torch

from cubepack import NEW, Global, In, Out, kernel
from cubepack.backends.cuda import nvcc
from cubepack.symbols import N, T

pytestmark = pytest.mark.skipif(not nvcc.find_nvcc(), reason="there is no nvcc")
SOURCE = """
#include <c10/util/BFloat16.h>
#include <c10/util/complex.h>

template <class T> __global__ void square(const T* x, T* out) { out[threadIdx.x] = x[threadIdx.x] * x[threadIdx.x]; }
__global__ void copy(const c10::BFloat16* x, c10::complex<float>* out) { out[threadIdx.x] = float(x[threadIdx.x]); }
"""


@pytest.mark.parametrize("x", [torch.tensor([1.5, -3], dtype=torch.bfloat16), torch.tensor([1 + 2j, 3j])])
def test_a_template_takes_them(x):
    @kernel(grid=1, block="N")
    def square(x: In[T, N], out: Out[T, N] = NEW):
        return Global(SOURCE, "square<T>(x, out)", backend="nvcc")

    assert torch.equal(square(x), x * x)


def test_a_mismatch_names_both_types():
    @kernel(grid=1, block="N")
    def copy(x: In[T, N], out: Out[T, N] = NEW):
        return Global(SOURCE, "copy(x, out)", backend="nvcc")

    with pytest.raises(TypeError, match=r"(?s)(?=.*complex<float>)(?=.*bf(loat)?16)"):
        copy(torch.ones(2, dtype=torch.bfloat16))
