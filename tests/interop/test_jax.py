import jax
import jax.numpy as jnp
import numpy as np
import pytest

from cubepack import NEW, In, Out, bf16, e4m3, elementwise, f32, i32
from cubepack.symbols import T


@elementwise
def copy(x: In[T], out: Out[T] = NEW):
    return "out = x;"


@pytest.fixture(autouse=True)
def on_the_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


@pytest.mark.parametrize("dtype", [f32, i32, bf16, e4m3, bool])
def test_an_array_is_an_input(dtype):
    x, out = jnp.arange(6).reshape(2, 3).T.astype(dtype), np.zeros((3, 2), dtype)
    copy(x, out)
    assert out.tolist() == x.tolist()


def test_an_array_that_is_still_being_computed_is_waited_for():
    slow = jax.jit(lambda x: jax.lax.fori_loop(0, 300, lambda _, x: jnp.roll(x, 1) + 1, x))
    out = np.zeros(2**18, f32)
    bound = copy.bind(out.copy(), out)
    bound.update(x=slow(jnp.zeros(out.size)))
    bound()
    assert (out == 300).all()


def test_an_array_is_never_an_output():
    x = jnp.zeros(2)
    with pytest.raises(ValueError, match=r"copy\(\): out is an output, but the array is read-only"):
        copy(np.ones(2, f32), x)
    with pytest.raises(TypeError, match="cannot allocate an output"):
        copy(x)
    assert x.tolist() == [0, 0]


def test_a_tracer_is_refused():
    with pytest.raises(TypeError, match=r"copy\(\): x must be an array, not \w*Tracer"):
        jax.jit(lambda x: copy(x, np.zeros(2, f32)))(jnp.zeros(2))


def test_a_deleted_array_is_refused():
    x = jnp.zeros(2)
    bound = copy.bind(x, np.zeros(2, f32))
    x.delete()
    with pytest.raises((RuntimeError, TypeError)) as caught:  # the error is JAX's own
        bound()
    assert "while reading copy(): x by DLPack" in caught.value.__notes__
