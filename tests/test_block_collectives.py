"""The built-in sums, extremes, reductions and scans over a warp or a block."""

import numpy as np
import pytest

from cubepack import NEW, CompileError, In, Out, RawKernel, f16, f32, i32, i64, kernel, u8
from cubepack.symbols import K, M, N, T

BLOCKS = [1, 5, 32, 33, (7, 3, 2), (16, 6), 1000]


@kernel(grid="M", axes={"K": 10})
def every_one(x: In[T, M, N], out: Out[T, K, M, N] = NEW):
    return r"""
    const T v = x(CUBE_POS, UNIT_POS);
    const T results[] = {
        T(warp_sum(v)), warp_max(v), warp_min(v), T(warp_inclusive_sum(v)), T(warp_exclusive_sum(v)),
        T(block_sum(v)), block_max(v), block_min(v), T(block_inclusive_sum(v)), T(block_exclusive_sum(v))};
    for (int k = 0; k < 10; ++k) out(k, CUBE_POS, UNIT_POS) = results[k];
    """


def expected(x):
    running = np.cumsum(x, axis=1)
    whole = [np.broadcast_to(f(x, axis=1, keepdims=True), x.shape) for f in (np.sum, np.max, np.min)]
    return np.stack([*whole, running, running - x]).astype(x.dtype)


@pytest.mark.parametrize("dtype", [f16, i64])
def test_each_agrees_with_numpy_for_any_block(backend, dtype):
    for block in BLOCKS:
        threads = int(np.prod(block))
        x = np.random.default_rng(threads).integers(-3, 4, (2, threads)).astype(dtype)
        x = x << 33 if dtype is i64 else x
        by_warp = np.concatenate([expected(x[:, k : k + 32]) for k in range(0, threads, 32)], axis=2)
        np.testing.assert_array_equal(backend.run(every_one[2, block], x), np.concatenate([by_warp, expected(x)]))


def test_a_nan_loses_to_any_number(backend):
    x = f16([[np.nan, 2, np.nan, -1, np.nan]])
    assert backend.run(every_one[1, 5], x)[[1, 2, 6, 7], 0, 0].tolist() == [2, -1, 2, -1]


@kernel(
    grid=1,
    axes={"K": 4},
    preamble="struct Line { u8 scale, shift, unused; __device__ Line(u8 m, u8 c) : scale(m), shift(c), unused(0) {} };",
)
def compose(x: In[u8, N], out: Out[i32, K, N] = NEW):
    return r"""
    const auto then = [](Line f, Line g) { return Line(g.scale * f.scale, g.scale * f.shift + g.shift); };
    for (int round = 0; round < 3; ++round)
        out(round, UNIT_POS) = block_reduce(Line(3, x(UNIT_POS) + round), then).shift;
    out(3, UNIT_POS) = block_sum(x(UNIT_POS) > 9) + 1000 * warp_reduce(UNIT_POS, [](Index, Index b) { return b; });
    """


def test_any_type_is_joined_in_thread_order_and_in_a_loop(backend):
    x = np.random.default_rng(0).integers(0, 200, 70, u8)
    out = backend.run(compose[1, 70], x)
    for extra in range(3):
        assert set(out[extra]) == {sum((int(v) + extra) * 3**k for k, v in enumerate(x[::-1])) % 256}
    np.testing.assert_array_equal(out[3], (x > 9).sum() + 1000 * np.minimum(np.arange(70) | 31, 69))


def test_a_source_keeps_its_own_names(backend):
    @kernel(grid=1, block=2, preamble="template <class V> __device__ Acc<V> block_sum(V v) { return v + 100; }")
    def own(out: Out[f32, N]):
        return "const f32 warp_max(10); out(UNIT_POS) = block_sum(1.0f) + warp_max + warp_sum(2.0f);"

    out = np.zeros(2, f32)
    backend.run(own, out)
    assert out.tolist() == [115, 115]
    assert "block_reduce" not in str(kernel(grid=1)(lambda: "// block_sum(1)").lower())


def test_a_raw_kernel_has_them_too(backend):
    raw = RawKernel(
        'extern "C" __global__ void ranks(int* out) { out[threadIdx.x] = block_exclusive_sum(2); }', "ranks"
    )
    out = np.zeros(40, i32)
    backend.run(raw, (1,), (40,), (out,))
    assert out.tolist() == list(range(0, 80, 2))


def test_they_are_refused_where_threads_come_and_go(backend):
    @kernel(over="out")
    def by_element(out: Out[f32, N]):
        return "out(i) = block_sum(1.0f);"

    with pytest.raises(CompileError, match="give the kernel grid= and block="):
        backend.run(by_element, np.zeros(2, f32))
