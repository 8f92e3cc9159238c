"""Operators know ahead the shapes that `SM_COUNT`, `next_pow2` and `x.shape(d)` give."""

import pytest

from cubepack import NEW, In, Out, f32, kernel
from cubepack.symbols import K, Lead, N


@kernel(over="out", axes={"K": "next_pow2(x.shape(0)) + SM_COUNT + x.shape(-1)"})
def workspace(x: In[f32, *Lead, N], out: Out[f32, K] = NEW):
    return "out[i] = 1;"


def test_a_torch_operator_knows_such_a_shape_ahead():
    torch = pytest.importorskip("torch")
    operator = workspace.torch_op("expression_names::workspace")
    assert operator(torch.ones(2, 3, 5, device="meta")).shape == operator(torch.ones(2, 3, 5)).shape == (145,)


def test_a_jax_operator_knows_such_a_shape_ahead():
    jax = pytest.importorskip("jax")
    assert jax.jit(workspace.jax_op())(jax.numpy.ones((2, 3, 5))).tolist() == [1] * 145
