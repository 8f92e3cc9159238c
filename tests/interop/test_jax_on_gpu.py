"""JAX's arrays on a GPU, which come by DLPack and are computed on XLA's own stream."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from cubepack import In, Out, elementwise, f16, f32, i32
from cubepack.symbols import T

from ..slow_kernels import ROUNDS, each_way_to_launch, quick_copy, slow_copy

cupy = pytest.importorskip("cupy")

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(jax.default_backend() != "gpu", reason="JAX finds no GPU")]


@elementwise
def copy(x: In[T], out: Out[T]):
    return "out = x;"


def values_of(array):
    cupy.cuda.runtime.deviceSynchronize()
    return array.get().tolist()


@pytest.mark.parametrize("dtype", [f32, f16, i32, bool])
def test_an_array_is_an_input(dtype):
    values = (np.arange(6).reshape(2, 3) % 4).astype(dtype)
    out = cupy.empty((3, 2), dtype)
    copy(jnp.asarray(values).T, out)
    assert values_of(out) == values.T.tolist()


@each_way_to_launch
def test_an_array_that_is_still_being_computed_is_waited_for(prepared):
    slow = jax.jit(lambda x: jax.lax.fori_loop(0, 300, lambda _, x: jnp.roll(x, 1) + 1, x))
    out = cupy.empty(2**24, i32)
    with cupy.cuda.Stream(non_blocking=True):
        for value in ROUNDS:
            prepared(quick_copy, slow(jnp.full(out.size, value, i32)), out)()
            assert values_of(out[-4:]) == [value + 300] * 4


def test_a_dropped_array_is_held_until_the_kernel_has_read_it():
    out = cupy.empty(4, i32)
    with cupy.cuda.Stream(non_blocking=True):
        for value in ROUNDS:
            slow_copy(jnp.full(4, value, i32), out)
            jax.block_until_ready([jnp.full(4, -1, i32) for _ in range(16)])  # one would take its memory
            assert values_of(out) == [value] * 4


def test_an_array_is_never_an_output():
    x = jnp.zeros(2, f32)
    with pytest.raises(ValueError, match=r"copy\(\): out is an output, but the array is read-only"):
        copy(cupy.asarray(np.ones(2, f32)), x)
    assert x.tolist() == [0, 0]
