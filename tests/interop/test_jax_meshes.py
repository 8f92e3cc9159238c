"""`k.jax_op` on a mesh whose axes are explicit, where an array's type says how it is split."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_array_equal

from cubepack import NEW, In, Out, f32, kernel
from cubepack.symbols import M, N

from . import operator_kernels as kernels

axpy, scale, dot = kernels.axpy.jax_op(), kernels.scale.jax_op(), kernels.dot.jax_op()
accumulate, add_index = kernels.accumulate.jax_op(), kernels.add_index.jax_op()
X = np.arange(32, dtype=f32).reshape(4, 8)


@kernel(over="out")
def outer(x: In[f32, M], y: In[f32, N], out: Out[f32, M, N] = NEW):
    return "auto [r, c] = pos; out(r, c) = x(r) * y(c);"


@pytest.fixture
def put():
    mesh = jax.make_mesh((2, 2), ("a", "b"), (AxisType.Explicit,) * 2, devices=jax.devices("cpu"))
    with jax.set_mesh(mesh):
        yield lambda array, *spec: jax.device_put(array, NamedSharding(mesh, P(*spec)))


def check(result, expected, *spec):
    assert_array_equal(result, expected)
    assert jax.typeof(result).sharding.spec == P(*spec)
    assert result.sharding.is_equivalent_to(NamedSharding(result.sharding.mesh, P(*spec)), result.ndim)


def test_a_result_is_split_along_the_axes_that_it_shares_with_the_arguments(put):
    x, row = put(X, "a", "b"), put(X[0], "b")
    check(axpy(2, x, x), 3 * X, "a", "b")
    check(axpy(2, row, put(X[:, :1], "a")), 2 * X[0] + X[:, :1], "a", "b")
    check(axpy(2, X, x), 3 * X, "a", "b")
    check(scale(put(X, "a"), row), X * X[0], "a", "b")
    check(kernels.flip_and_sign.jax_op()(x)[0], X.T, "b", "a")
    check(accumulate(put(X, None, "a"), x), 2 * X, None, "a")
    check(dot(x, x, axis=0), (X * X).sum(0), "b")
    check(dot(x, x, axis=-1, keepdims=True), (X * X).sum(1, keepdims=True), "a", None)
    check(dot(x, x), (X * X).sum())
    check(kernels.tally.jax_op()(row, 2)[0], X[0].reshape(4, 2).sum(0), None)
    check(outer.jax_op()(row, row), np.outer(X[0], X[0]), "b", None)


def test_it_can_be_a_loops_body_and_have_a_gradient(put):
    @jax.custom_vjp
    def scaled(x):
        return scale(x, X[1])

    scaled.defvjp(lambda x: (scaled(x), None), lambda _, grad: (scale(grad, X[1]),))
    x = put(X, "a", "b")
    check(jax.lax.fori_loop(0, 3, lambda _, y: axpy(1, x, y), x), 4 * X, "a", "b")
    check(jax.jit(jax.grad(lambda x: jnp.sum(scaled(x) ** 2)))(x), 2 * X * X[1] ** 2, "a", "b")


def test_it_can_be_mapped_along_an_axis_that_is_split(put):
    x = put(X, "a", "b")
    check(jax.vmap(lambda row: axpy(2, row, row))(x), 3 * X, "a", "b")
    check(jax.vmap(add_index)(x), X + np.arange(8), "a", "b")
    check(jax.vmap(accumulate, (None, 0))(put(X[0], "b"), x), X + X[0], "a", "b")


def test_the_mesh_may_come_from_the_arguments_alone():
    mesh = jax.make_mesh((4,), ("a",), (AxisType.Explicit,), devices=jax.devices("cpu"))
    x = jax.device_put(X, NamedSharding(mesh, P("a")))
    check(jax.jit(lambda x: jax.lax.fori_loop(0, 3, lambda _, y: axpy(1, x, y), x))(x), 4 * X, "a", None)
    check(jax.vmap(add_index)(x), X + np.arange(8), "a", None)
