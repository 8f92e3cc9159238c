"""`k.jax_op`, on each platform that JAX finds."""

import functools
import pickle
import sys
import threading
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec
from numpy.testing import assert_allclose, assert_array_equal

from cubepack import NEW, Const, In, Out, elementwise, f32, f64, kernel
from cubepack.symbols import N

from . import operator_kernels as kernels

axpy, scale, clip = kernels.axpy.jax_op(), kernels.scale.jax_op(), kernels.clip.jax_op()
accumulate, reverse_into = kernels.accumulate.jax_op(), kernels.reverse_into.jax_op()
tally, dot = kernels.tally.jax_op(), kernels.dot.jax_op()

needs_gpu = [pytest.mark.gpu, pytest.mark.skipif(jax.default_backend() != "gpu", reason="JAX finds no GPU")]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def whole(request):
    """Makes arrays of small whole numbers, on which arithmetic is exact."""
    rng = np.random.default_rng(0)
    with jax.default_device(jax.devices(request.param)[0]):
        yield lambda *shape: jnp.asarray(rng.integers(-9, 9, shape).astype(f32))


def test_it_runs_under_jit_and_outside_it(whole):
    x, gain, bias = whole(3, 4), whole(4), whole(4)
    expected = 3 * np.array(x) * np.array(gain) + np.array(bias)
    assert_array_equal(jax.jit(lambda x: scale(x.T.T, gain, bias, by=3) + 1)(x), expected + 1)
    assert_array_equal(scale(x, gain, bias, 3), expected)
    with jax.disable_jit():
        assert_array_equal(pickle.loads(pickle.dumps(scale))(x, gain, bias, 3), expected)
    assert_array_equal(scale(x, gain), np.array(x) * np.array(gain))
    assert_array_equal(clip(x, limit=2, SIDE=kernels.Side.LOW), np.maximum(np.array(x), 2))
    assert axpy(2, whole(0, 4), gain).shape == (0, 4)


def test_numbers_that_are_equal_but_not_the_same_are_kept_apart(whole):
    x = jnp.abs(whole(4))
    assert [bool(np.signbit(axpy(a, x, -0.0)).all()) for a in (0.0, -0.0)] == [False, True]


def test_the_program_is_one_call_with_no_copy(whole):
    total, x = whole(4096), whole(4096)
    expected, address = np.array(total) + np.array(x), total.unsafe_buffer_pointer()
    for function, donated in [(lambda total, x: axpy(1, x, total), ()), (accumulate, 0)]:
        compiled = jax.jit(function, donate_argnums=donated).lower(total, x).compile()
        assert compiled.as_text().count("custom-call(") == 1
        assert "copy" not in compiled.as_text().partition("ENTRY")[2]
        assert compiled.memory_analysis().temp_size_in_bytes < 4096
        assert_array_equal(result := compiled(total, x), expected)
    assert result.unsafe_buffer_pointer() == address


def test_it_runs_while_another_thread_holds_the_gil():
    with jax.default_device(jax.devices("cpu")[0]):
        x = jnp.ones(4096, f32)
        loop = jax.jit(lambda x: jax.lax.fori_loop(0, 1000, lambda _, y: axpy(1, x, y), x))
        loop(x).block_until_ready()
        interval, finished = sys.getswitchinterval(), threading.Event()
        worker = threading.Thread(target=lambda: (loop(x).block_until_ready(), finished.set()))
        sys.setswitchinterval(0.05)  # so a handler that took the GIL would wait 50 s in all
        try:
            worker.start()
            deadline = time.monotonic() + 20
            while not finished.is_set() and time.monotonic() < deadline:
                pass
            assert finished.is_set()
        finally:
            sys.setswitchinterval(interval)
            worker.join()


def test_a_written_argument_comes_back_and_the_callers_stays_as_it_was(whole):
    x, y = whole(1000), whole(1000)
    before = np.array(y)
    written, old = reverse_into(x, y)
    assert_array_equal([written, old, y], [np.array(x)[::-1], before, before])
    written, _ = jax.jit(lambda y: reverse_into(z := y + 1, z))(y)
    assert_array_equal(written, before[::-1] + 1)


def test_xla_lays_out_what_must_be_in_fortran_order(whole):
    x = whole(3, 4)
    flipped, signs = kernels.flip_and_sign.jax_op()(x)
    assert_array_equal(flipped, np.array(x).T)
    assert_array_equal(signs, np.array(x)[:, :1] > 0)
    assert signs.dtype == np.int32


def test_zeros_are_cleared_for_each_launch_and_new_like_is_new(whole):
    x = whole(4, 6)
    expected = np.array(x).reshape(4, 2, 3).sum(1), [[1, 0, 0]] * 4, np.array(x).sum(1)
    mapped = jax.jit(jax.vmap(lambda row: tally(row, 3)))  # a loop, in which XLA reuses its buffers
    for results in (mapped(x), mapped(x)):
        for ours, wanted in zip(results, expected, strict=True):
            assert_array_equal(ours, wanted)
    assert [each.tolist() for each in tally(x[0, :0], 2)] == [[0, 0], [0, 0], 0]
    sums, zeros = jax.jit(lambda x: (tally(x, 6)[0], jnp.zeros(6)))(x[0])
    assert_array_equal([sums, zeros], [x[0], np.zeros(6)])
    assert_array_equal(kernels.shifted.jax_op()(x.T, 1), np.array(x).T + 1)


def test_a_reduction_has_static_axes_and_is_mapped_member_by_member(whole):
    x, y = whole(2, 3, 4), whole(4)
    for axis, keepdims in [(None, False), ((0, -2), True)]:
        expected = (np.array(x) * np.array(y)).sum(axis, keepdims=keepdims)
        assert_array_equal(dot(x, y, axis=axis, keepdims=keepdims), expected, strict=True)
    assert_array_equal(jax.vmap(lambda x: dot(x, y, axis=0))(x), np.array(x).sum(1) * np.array(y))
    total, mean = kernels.running_sum.jax_op()(y, jnp.float32(5))
    assert (total, mean) == (5 + np.array(y).sum(), np.array(y).mean())


def test_a_reductions_workspace_is_xlas_and_is_cleared_for_each_launch(whole):
    x = whole(3, kernels.SPLIT)
    mapped = jax.jit(jax.vmap(lambda row: dot(row, 1)))
    assert "ui32" in mapped.lower(x).as_text()
    assert_array_equal([mapped(x), mapped(x)], [np.array(x).sum(1)] * 2)


def test_subnormal_numbers_are_kept(whole):
    tiny = np.full(4, 1e-40, f32)
    assert_array_equal(axpy(2, tiny, 0), 2 * tiny)


def test_custom_vjp_with_vmap(whole):
    @jax.custom_vjp
    def scaled(x, gain):
        return scale(x, gain)

    scaled.defvjp(
        lambda x, gain: (scale(x, gain), (x, gain)),
        lambda saved, grad: (scale(grad, saved[1]), (grad * saved[0]).sum(0)),
    )

    def gradients(function):
        return jax.jit(jax.vmap(jax.grad(lambda x, gain: jnp.sum(function(x, gain) ** 2), (0, 1)), (0, None)))

    x, gain = whole(5, 3, 4), whole(4)
    for ours, expected in zip(gradients(scaled)(x, gain), gradients(jnp.multiply)(x, gain), strict=True):
        assert_allclose(ours, expected)
    with pytest.raises(TypeError, match=r"scale\(\) has no derivative; give it one with jax.custom_vjp"):
        jax.grad(lambda x: scale(x, gain).sum())(x[0])


def test_vmap_of_an_elementwise_kernel_is_one_launch(whole):
    x, y = whole(4, 5), whole(3, 4)
    mapped = jax.vmap(lambda x, y: axpy(2, x, y), (1, None))
    assert_array_equal(mapped(x, y), 2 * np.array(x).T[:, None] + np.array(y))
    assert "while" not in jax.jit(mapped).lower(x, y).as_text()
    assert_array_equal(jax.vmap(accumulate, (None, 0))(x[:, 0], y), np.array(x)[:, 0] + np.array(y))


def test_vmap_gives_each_member_its_own_indices(whole):
    x = whole(2, 3, 4)
    assert_array_equal(jax.vmap(jax.vmap(kernels.add_index.jax_op()))(x), np.array(x) + np.arange(4))


@pytest.mark.parametrize(
    ("body", "preamble"),
    [("out = x + ABSOLUTE_POS;", ""), ("out = x + threadIdx.x;", ""), ("out = x + HERE;", "#define HERE i")],
)
def test_vmap_gives_what_a_loop_does_however_the_kernel_learns_its_position(whole, body, preamble):
    @elementwise(preamble=preamble)
    def placed(x: In[f32], out: Out[f32] = NEW):
        return body

    op, x = placed.jax_op(), whole(2, 3)
    assert_array_equal(jax.vmap(op)(x), [op(row) for row in x])


def test_under_shard_map_the_result_varies_as_any_operand_does():
    mesh = jax.sharding.Mesh(jax.devices("cpu")[:1], "rows")

    def shard(x, y):
        out = axpy(2, x, y)
        for each in (out, *tally(y, 2), long := dot(jnp.tile(y, kernels.SPLIT // 4), 1)):
            assert "rows" in str(jax.typeof(each))
        return out + tally(y, 2)[2] - 4 * long / kernels.SPLIT

    x, specs = np.ones(4, f32), (PartitionSpec(), PartitionSpec("rows"))
    assert_array_equal(jax.jit(jax.shard_map(shard, mesh=mesh, in_specs=specs, out_specs=specs[1]))(x, x), 3 * x)


def test_bad_arguments_are_refused_by_name(whole):
    @kernel(over="out", require="N % 2 == 0")
    def even(x: In[f32, N], out: Out[f32, N] = NEW):
        return ""

    @elementwise
    def widen(x: In[f32], out: Out[f64] = NEW):
        return "out = x;"

    x = whole(3, 4)
    for error, message, call in [
        (ValueError, r"scale\(\): gain.shape\[0\] is 3, but H is 4", lambda: scale(x, np.ones(3, f32))),
        (TypeError, r"axpy\(\): y has dtype i32, but T is f32", lambda: axpy(1, x, np.ones(4, "i4"))),
        (TypeError, r"axpy\(\): x has dtype key", lambda: axpy(1, jax.random.key(0), x)),
        (TypeError, r"axpy\(\): a is fixed when the call is traced", lambda: jax.jit(axpy)(2.0, x, x)),
        (TypeError, r"axpy\(\): a must be a number, not str", lambda: axpy("2", x, x)),
        (TypeError, r"axpy\(\): x cannot be a list", lambda: axpy(2, [1], x)),
        (TypeError, r"scale\(\): x must be an array, not int", lambda: scale(1, x)),
        (TypeError, r"axpy\(\): missing a required argument: 'y'", lambda: axpy(2, x)),
        (TypeError, r"axpy\(\): x holds records", lambda: axpy(2, np.zeros(2, kernels.POINT), x)),
        (IndexError, r"dot\(\): axis 2 is out of bounds", lambda: dot(x, x, axis=2)),
        (TypeError, r"dot\(\): axis must be None, an int or a tuple of ints, not str", lambda: dot(x, x, axis="0")),
        (TypeError, r"dot\(\): keepdims must be a bool", lambda: dot(x, x, keepdims=0.5)),
        (TypeError, r"dot\(\): axis is fixed when the call is traced", lambda: jax.jit(dot)(x, x, axis=0)),
        (ValueError, r"even\(\): require 'N % 2 == 0'", lambda: even.jax_op()(np.ones(3, f32))),
        (TypeError, r"widen\(\): out is f64, which JAX has only with jax_enable_x64", lambda: widen.jax_op()(x)),
        (ValueError, r"axpy\(\): a checked launch", lambda: kernels.axpy.using(checked=True).jax_op()(2, x, x)),
    ]:
        with pytest.raises(error, match=message):
            call()
    sizes = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), f32)
    with pytest.raises(TypeError, match=r"clip\(\): x has the symbolic shape"):
        jax.eval_shape(clip, sizes)


@pytest.mark.parametrize(("refused", "message"), kernels.REFUSED)
def test_what_no_operator_can_take_is_refused(refused, message):
    with pytest.raises(TypeError, match=message):
        refused.jax_op()


def test_a_fault_on_the_cpu_is_xlas_error():
    @kernel(grid=1, block=1)
    def trap(x: In[f32, N], out: Out[f32, N] = NEW):
        return "__trap();"

    with jax.default_device(jax.devices("cpu")[0]):
        with pytest.raises(jax.errors.JaxRuntimeError, match=r"trap\(\): .*__trap"):
            trap.jax_op()(np.ones(2, f32)).block_until_ready()
        assert axpy(2, np.ones(4, f32), 1).tolist() == [3] * 4


def test_a_kernels_variables_are_shared_with_its_other_variants():
    @kernel(grid=1, block=1, preamble="__device__ int total;")
    def tally(x: In[f32, N], by: Const[int], out: Out[f32, N] = NEW) -> str:
        return "out(0) = total += by;"

    op, x = tally.jax_op(), jax.device_put(np.zeros(1, f32), jax.devices("cpu")[0])
    one, ten = (jax.jit(functools.partial(op, by=by)) for by in (1, 10))
    hundred = functools.partial(tally, by=100, out=np.zeros(1, f32))
    assert [int(launch(x)[0]) for launch in (hundred, one, ten, hundred, one, ten)] == [100, 101, 111, 211, 212, 222]
