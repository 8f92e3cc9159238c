"""Kernels whose threads cooperate, written with the decorators and run on every back end."""

import ctypes
import subprocess
import sys
from typing import Literal

import numpy as np
import pytest

from cubepack import (
    CompileError,
    Const,
    In,
    InOut,
    Kernel,
    LaunchError,
    Out,
    bf16,
    elementwise,
    f16,
    f32,
    f64,
    i32,
    i64,
    kernel,
    u8,
)
from cubepack.symbols import M, N, T

Sixteen = Literal[16]


@kernel(
    grid=("cdiv(N, TILE)", "cdiv(M, TILE)"),
    block=("TILE", "TILE"),
    shared={"tile": ("T", "TILE", "TILE + 1")},
)
def transpose(x: In[T, M, N], out: Out[T, N, M], TILE: Const[int] = 8):
    return r"""
    static_assert(sizeof(tile) == sizeof(T) * TILE * (TILE + 1));
    if (ABSOLUTE_POS_Y < M && ABSOLUTE_POS_X < N)
        tile[UNIT_POS_Y][UNIT_POS_X] = x(ABSOLUTE_POS_Y, ABSOLUTE_POS_X);
    __syncthreads();
    const Index r = CUBE_POS_X * TILE + UNIT_POS_Y, c = CUBE_POS_Y * TILE + UNIT_POS_X;
    if (r < N && c < M) out(r, c) = tile[UNIT_POS_X][UNIT_POS_Y];
    """


@kernel(grid=1, block=64, shared={"staged": (u8, "N")})
def reverse(x: In[u8, N], out: Out[u8, N]):
    return r"""
    for (Index k = UNIT_POS; k < N; k += 64) staged[k] = x(k);
    __syncthreads();
    for (Index k = UNIT_POS; k < N; k += 64) out(k) = staged[N - 1 - k];
    """


@kernel(grid=1, block=64, shared={"staged": (u8, "N")})
def reverse_and_add_first(x: In[u8, N], out: Out[u8, N]):
    return r"""
    __shared__ u8 first;
    if (UNIT_POS == 0) first = x(0);
    for (Index k = UNIT_POS; k < N; k += 64) staged[k] = x(k);
    __syncthreads();
    for (Index k = UNIT_POS; k < N; k += 64) out(k) = staged[N - 1 - k] + first;
    """


H100_SHARED_BYTES = 227 * 1024


def random_bytes(count):
    return np.random.default_rng(0).integers(1, 100, count, u8)


def test_a_shared_array_of_constant_shape(backend):
    x, out = np.arange(11 * 19, dtype=f64).reshape(11, 19), np.zeros((19, 11))
    backend.run(transpose, x, out)
    np.testing.assert_array_equal(out, x.T)
    assert transpose.lower(x, out).shared_memory_size() == 8 * 9 * 8
    assert transpose.lower(x.astype(f16), out.astype(f16), TILE=4).shared_memory_size() == 4 * 5 * 2


def test_a_first_extent_may_change_with_each_launch_and_pass_48_kib(backend):
    # The opt-in has to grow twice, and a smaller launch must work after it.
    for size in 5, 48 * 1024, 48 * 1024 + 1, 60_000, 100:
        x, out = random_bytes(size), np.zeros(size, u8)
        backend.run(reverse, x, out)
        np.testing.assert_array_equal(out, x[::-1])
        assert reverse.lower(x, out).shared_memory_size() == size


def test_48_kib_of_dynamic_memory_and_one_static_byte_launch(backend):
    x, out = random_bytes(49_152), np.zeros(49_152, u8)
    backend.run(reverse_and_add_first, x, out)
    np.testing.assert_array_equal(out, x[::-1] + x[0])


def test_the_cpu_has_as_much_shared_memory_as_an_h100():
    x, out = random_bytes(H100_SHARED_BYTES), np.zeros(H100_SHARED_BYTES, u8)
    reverse(x, out)
    np.testing.assert_array_equal(out, x[::-1])
    with pytest.raises(ValueError, match=str(H100_SHARED_BYTES)):
        reverse_and_add_first(x, out)


def test_shared_memory_past_the_limit_is_refused_with_nothing_written(backend):
    x, out = random_bytes(1_000_000), np.zeros(1_000_000, u8)
    with pytest.raises(ValueError, match=r"reverse\(\).*1000000.*limit"):
        backend.run(reverse, x, out)
    assert not out.any()


def test_static_shared_memory_past_48_kib_does_not_compile(backend):
    body = "__shared__ i32 all[12289]; all[out(0)] = 1; __syncthreads(); out(0) = all[out(1)];"
    with pytest.raises(CompileError, match="shared"):
        backend.run(Kernel("greedy", {"out": InOut[i32, N]}, body, grid=1), np.zeros(2, i32))


def test_each_shared_array_is_aligned_after_one_whose_size_varies(backend):
    @kernel(
        grid=1,
        block=1,
        shared={"odd": (u8, "count", 3), "wide": (f64, 2), "one": (u8, 1), "last": (i32, "count")},
    )
    def offsets(count: int, out: Out[i64, N]):
        return r"""
        const char* start = (const char*)odd;
        out(0) = u64(start) % 16;
        out(1) = (const char*)wide - start, out(2) = (const char*)one - start;
        out(3) = (const char*)last - start;
        """

    out = np.full(4, -1, i64)
    for count, expected, size in (1, [0, 16, 32, 48], 52), (6, [0, 32, 48, 64], 88), (0, [0, 0, 16, 32], 32):
        backend.run(offsets, count, out)
        assert out.tolist() == expected
        assert offsets.lower(count, out).shared_memory_size() == size


@pytest.mark.parametrize(
    ("declaration", "shared"),
    [("__shared__ i32 slots[2];", {}), ("", {"slots": (i32, 2)})],
    ids=["plain", "declared"],
)
def test_blocks_do_not_share_their_shared_memory(backend, declaration, shared):
    body = declaration + "slots[UNIT_POS] = CUBE_POS; __syncthreads(); out(ABSOLUTE_POS) = slots[1 - UNIT_POS];"
    out = np.full(128, -1, i32)
    backend.run(Kernel("siblings", {"out": Out[i32, N]}, body, grid=64, block=2, shared=shared), out)
    np.testing.assert_array_equal(out, np.arange(128) // 2)


def test_threads_that_return_early_do_not_hold_up_a_barrier(backend):
    @kernel(grid=1, block=128)
    def rotate(x: InOut[i32, N]):
        return r"""
        __shared__ i32 staged[128];
        if (UNIT_POS >= N) return;
        staged[UNIT_POS] = x(UNIT_POS);
        __syncthreads();
        x(UNIT_POS) = staged[(UNIT_POS + 1) % N];
        """

    x = np.arange(41, dtype=i32)
    backend.run(rotate, x)
    np.testing.assert_array_equal(x, np.roll(np.arange(41), -1))


def test_a_barrier_that_can_never_complete_is_an_error_on_the_cpu():
    @kernel(grid=1, block=32)
    def standoff(split: bool, out: Out[i32, N]):
        return r"""
        if (split && UNIT_POS == 0) __syncwarp();
        __syncthreads();
        out(UNIT_POS) = 1;
        """

    out = np.zeros(32, i32)
    with pytest.raises(LaunchError, match=r"standoff\(\).*never"):
        standoff(True, out)
    assert not out.any()
    standoff(False, out)
    assert out.all()


@pytest.mark.parametrize("wait", ["__syncthreads()", "helper()"], ids=["direct", "through the preamble"])
@pytest.mark.parametrize("style", ["over", "elementwise"])
def test_a_barrier_is_refused_where_the_body_runs_once_for_each_element(backend, style, wait):
    def waits(out: Out[i32]):
        return f"{wait}; {'out[i]' if style == 'over' else 'out'} = 1;"

    preamble = "__device__ void helper() { __syncthreads(); }"
    decorate = kernel(over="out", preamble=preamble) if style == "over" else elementwise(preamble=preamble)
    out = np.zeros(5, i32)
    with pytest.raises(CompileError, match=r"(?is)test_cooperation\.py.*barrier"):
        backend.run(decorate(waits), out)
    assert not out.any()


def test_a_barrier_in_a_preamble_function_that_is_not_called_is_allowed(backend):
    @elementwise(preamble="__device__ void unused() { __syncthreads(); }")
    def one(out: Out[i32]):
        return "out = 1;"

    out = np.zeros(5, i32)
    backend.run(one, out)
    assert out.all()


def test_shuffles_and_votes_stay_within_each_warp(backend):
    @kernel(grid=1, block=(16, 4))
    def exchange(x: In[i64, N], out: Out[i64, M, N]):
        return r"""
        const i64 own = x(UNIT_POS);
        out(0, UNIT_POS) = __shfl_sync(~0u, own, 5);
        out(1, UNIT_POS) = __shfl_xor_sync(~0u, own, 3);
        out(2, UNIT_POS) = __shfl_up_sync(~0u, own, 2);
        out(3, UNIT_POS) = __shfl_down_sync(~0u, own, 1, 8);
        out(4, UNIT_POS) = __ballot_sync(~0u, own & 1);
        out(5, UNIT_POS) = __syncthreads_count(own & 1);
        """

    x, out = np.random.default_rng(0).integers(2**62, size=64), np.zeros((6, 64), i64)
    backend.run(exchange, x, out)
    thread = np.arange(64)
    lane = thread % 32
    sources = [thread - lane + 5, thread ^ 3, thread - 2 * (lane >= 2), thread + (lane % 8 < 7)]
    np.testing.assert_array_equal(out[:4], x[sources])
    np.testing.assert_array_equal(out[4], ((x & 1) << lane).reshape(2, 32).sum(1).repeat(32))
    np.testing.assert_array_equal(out[5], (x & 1).sum())


@kernel(grid=1, block=32, shared={"skew": (u8, 1), "tiles": ("T", 2, 256), "sums": (f32, 256)})
def tile_product(a: In[T, Sixteen, Sixteen], b: In[T, Sixteen, Sixteen], c: Out[f32, Sixteen, Sixteen]):
    return r"""
    using namespace nvcuda;
    for (int k = UNIT_POS; k < 256; k += 32) tiles[0][k] = a[k], tiles[1][k] = b[k];
    __syncwarp();
    wmma::fragment<wmma::matrix_a, 16, 16, 16, T, wmma::row_major> left;
    wmma::fragment<wmma::matrix_b, 16, 16, 16, T, wmma::col_major> right;
    wmma::fragment<wmma::accumulator, 16, 16, 16, f32> product;
    wmma::fill_fragment(product, 0.25f);
    wmma::load_matrix_sync(left, tiles[0], 16);
    wmma::load_matrix_sync(right, tiles[1], 16);
    wmma::mma_sync(product, left, right, product);
    wmma::store_matrix_sync(sums, product, 16, wmma::mem_row_major);
    __syncwarp();
    for (int k = UNIT_POS; k < 256; k += 32) c[k] = sums[k];
    """


@pytest.mark.parametrize("dtype", [f16, bf16])
def test_wmma_sums_in_f32_from_shared_arrays_aligned_for_it(backend, dtype):
    a, b = np.random.default_rng(0).integers(-100, 100, (2, 16, 16))
    args = a.astype(dtype), b.astype(dtype), np.zeros((16, 16), f32)
    backend.run(tile_product, *args)
    np.testing.assert_array_equal(args[2], a @ b.T + 0.25)
    lowered = tile_product.lower(*args)
    assert lowered.wmma_activated
    assert lowered.shared_memory_size() == 32 + 1024 + 1024


@pytest.mark.parametrize(
    "body",
    ["// no nvcuda::wmma here", "/* wmma::mma_sync */", 'printf("nvcuda::wmma");', "int wmma_tiles = 0;"],
)
def test_a_mention_of_wmma_does_not_activate_it(backend, body):
    mentions = Kernel("mentions", {"out": Out[f16]}, body, grid=1)
    lowered = mentions.lower(backend.array(np.zeros(1, f16)))
    assert not lowered.wmma_activated
    assert "mma.h" not in str(lowered)


def test_printf_reaches_standard_output(backend, capfd):
    @kernel(over="x")
    def report(x: In[f32, N]):
        return r'if (x(i) < 0) printf("%s %d is %.2f\n", "element", int(i), x(i));'

    backend.run(report, f32([1, -2.5, 3]))
    ctypes.CDLL(None).fflush(None)
    assert capfd.readouterr().out == "element 1 is -2.50\n"


@kernel(over="x")
def all_positive(x: In[f32, N]):
    return "assert(x(i) > 0);"


def test_an_assert_that_holds_is_silent(backend, capfd):
    backend.run(all_positive, f32([1, 2]))
    assert capfd.readouterr() == ("", "")


def test_a_failed_assert_on_the_cpu_names_its_line_and_the_next_launch_works():
    with pytest.raises(LaunchError, match=r"test_cooperation\.py:\d+.*x\(i\) > 0"):
        all_positive(f32([1, -2]))
    all_positive(f32([1, 2]))


@pytest.mark.gpu
def test_a_failed_assert_on_a_gpu_is_an_error():
    # In a process of its own, since it ruins the context.
    script = """
import cupy, numpy
from cubepack import In, Kernel, f32
x = cupy.asarray(numpy.float32([1, -2]))
Kernel("all_positive", {"x": In[f32]}, "assert(x[i] > 0);", over="x")(x)
cupy.cuda.Device().synchronize()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 1
    assert "x[i] > 0" in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("body", "culprit"),
    [
        ("out(0) = tex1Dfetch<int>(0, 0);", "tex1Dfetch"),
        ('asm volatile("tcgen05.wait::st.sync.aligned;");', "tcgen05.wait"),
    ],
)
def test_what_the_cpu_lacks_is_a_compile_error(body, culprit):
    with pytest.raises(CompileError, match=culprit):
        Kernel("exotic", {"out": Out[i32, N]}, body, grid=1)(np.zeros(1, i32))


@pytest.mark.parametrize("grid", [None, 2], ids=["one element each", "several each"])
def test_a_preamble_function_sees_the_thread_of_an_over_kernel(backend, grid):
    @kernel(over="out", block=32, preamble="__device__ int who() { return 1000 * blockIdx.x + threadIdx.x; }")
    def identify(out: Out[i32, M, N]):
        return "out(pos) = who();"

    out = np.full((7, 19), -1, i32)
    backend.run(identify.using(grid=grid), out)
    thread = np.arange(out.size) % (32 * grid if grid else out.size)
    np.testing.assert_array_equal(out.ravel(), 1000 * (thread // 32) + thread % 32)
