"""Mistakes that people make at first. Each error says what to do."""

import numpy as np
import pytest

from cubepack import In, Kernel, Out, Scalar, f32, kernel
from cubepack.symbols import N, T


def test_a_string_for_an_axis():
    def diff(x: In[T, N], out: Out[T, "N - 1"]):
        return ""

    with pytest.raises(TypeError, match=r"diff.*an axis is a type variable, not a string.*N - 1"):
        kernel(diff, over="out")


def test_a_function_for_the_grid():
    with pytest.raises(TypeError, match=r"grid cannot be a function; write an expression"):
        Kernel("k", {"out": Out[f32, N]}, "", grid=lambda meta: 1)
    with pytest.raises(TypeError, match=r"grid cannot be a function"):
        Kernel("k", {"out": Out[f32, N]}, "")[lambda meta: 1, 32]


def test_a_field_of_a_packed_record():
    copy = Kernel("copy", {"x": In[f32, N], "out": Out[f32, N]}, "out(i) = x(i);", over="out")
    field, aligned = np.zeros(3, "u1,f4")["f1"], np.zeros(3, f32)
    with pytest.raises(ValueError, match=r"x is misaligned.*copy it first.*align=True"):
        copy(field, aligned)
    with pytest.raises(ValueError, match=r"out is misaligned.*write to an aligned array.*align=True"):
        copy(aligned, field)


def test_a_device_array_of_rank_0_for_a_scalar(cuda):
    fill = Kernel("fill", {"a": Scalar[f32], "out": Out[f32, N]}, "out(i) = a;", over="out")
    with pytest.raises(TypeError, match=r"fill\(\): a .*item\(\).*In\["):
        fill(cuda.array(np.ones((), f32)), cuda.array(np.zeros(2, f32)))
