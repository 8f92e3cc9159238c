"""`load_row` gives the same result for any width, alignment, strides and block, and moves each byte once."""

import numpy as np
import pytest

import cubepack
from benches import sass
from benches.example_kernels import cross_entropy, rmsnorm
from cubepack import CompileError, In, InOut, Out, bf16, bool_, c128, e4m3, f16, f32, f64, i32, kernel, u8
from cubepack.symbols import K, M, N, T, U

ROW = "#include <cubepack/row.h>"
SECTOR_BYTES = 32


@kernel(grid="M", block="threads", preamble=ROW)
def blend(x: In[T, M, N], y: In[U, M, N], shift: In[T, N], threads: int, out: Out[U, M, N], sums: InOut[f64, M]):
    return r"""
    const auto row = load_row<2>(x, CUBE_POS);
    f64 sum = 0;
    row.each([&](Index c, Acc<T> value, Acc<U> other) { sum += (c + 1.0) * value + other; }, y);
    atomicAdd(&sums(CUBE_POS), sum);
    row.store(out, [](Index c, auto value, auto other, auto by) { return value + 2 * other + by + c % 3; }, y, shift);
    """


@kernel(grid="M", block=32, preamble=ROW)
def double_in_place(x: InOut[T, M, N], bias: In[T, K] | None = None, beyond: int = 0):
    return "load_row<1>(x, CUBE_POS + beyond).store(x, [](Index, auto v, auto b) { return v + v + b; }, bias);"


def random_view(rng, rows, width, dtype):
    """Small whole numbers, so that every type holds every result."""
    step, start = rng.choice([1, 1, 1, 1, 2, -1]), rng.choice([0, rng.integers(16)])
    pitch = rng.choice([-(-(start + abs(step) * width) // 16) * 16, start + abs(step) * width + rng.integers(3)])
    whole = rng.integers(0, 4, (rows, pitch)).astype(dtype)
    return whole[:, start : start + abs(step) * width][:, ::step]


def check_blends(run, first, second, rounds):
    rng = np.random.default_rng(0)
    for width in [0, 1, 15, 16, 17, *rng.integers(2, 2500, rounds)]:
        x, y, out = (random_view(rng, 3, width, dtype) for dtype in (first, second, second))
        shift, sums, threads = random_view(rng, 1, width, first)[0], np.zeros(3), rng.choice([1, 7, 32, 48, 96])
        expected, columns = out.base.copy(), np.arange(width)
        in_expected = np.ndarray(out.shape, second, expected, out.size and offset_of(out), out.strides)
        in_expected[:] = x.astype(f64) + 2 * y.astype(f64) + shift.astype(f64) + columns % 3
        run(blend, x, y, shift, threads, out, sums)
        np.testing.assert_array_equal(out.base.astype(f64), expected.astype(f64))
        np.testing.assert_array_equal(sums, ((columns + 1) * x.astype(f64) + y.astype(f64)).sum(axis=1))


def offset_of(view):
    return view.ctypes.data - view.base.ctypes.data


@pytest.mark.parametrize(("first", "second"), [(f16, f16), (u8, u8), (f64, f64), (bf16, f32), (f32, e4m3)])
def test_any_view_gives_the_same_result_and_nothing_around_it_is_written(backend, first, second):
    check_blends(backend.run, first, second, 40)


@pytest.mark.cpu
def test_the_sanitizer_finds_nothing_in_any_view():
    with cubepack.sanitize():
        check_blends(lambda function, *args: function(*args), f16, f16, 25)


@pytest.mark.cpu
def test_an_output_that_is_aligned_otherwise_may_be_read_before_and_after_its_store():
    @kernel(grid=1, block=64, preamble=ROW)
    def accumulate(x: In[f32, N], total: InOut[f32, N]):
        return r"""
        const auto row = load_row(x, 0);
        for (int k = 0; k < 2; ++k) row.store(total, [](Index, f32 value, f32 sum) { return sum + value; }, total);
        """

    x, total = np.arange(1002, dtype=f32).reshape(2, 501)
    expected = total + 2 * x
    with cubepack.sanitize():
        accumulate(x, total)
    np.testing.assert_array_equal(total, expected)


def test_a_row_may_be_stored_in_place_and_an_absent_tensor_is_zeros(backend):
    x = (np.arange(2 * 101).reshape(2, 101) * (1 + 2j)).astype(c128)
    expected = 2 * x
    backend.run(double_in_place, x)
    np.testing.assert_array_equal(x, expected)


def test_checked_mode_sees_a_missing_row_and_a_narrow_tensor(backend):
    checked, x = double_in_place.using(checked=True), backend.array(np.ones((2, 500), f32))
    checked(x[:, :0], x[0, :0])
    if backend.executes:
        with pytest.raises(IndexError, match="bias"):
            checked(x, backend.array(np.ones(499, f32)))
        before = backend.numpy(x).copy()
        with pytest.raises(IndexError, match=r"\bx\b"):
            checked(x[:1], backend.array(np.ones(500, f32)), beyond=1)
        np.testing.assert_array_equal(backend.numpy(x), before)


@pytest.mark.cpu
def test_bools_are_refused():
    with pytest.raises(CompileError, match="a row holds numbers, not bools or records"):
        double_in_place(np.ones((1, 4), bool_))


@pytest.mark.parametrize(("width", "start"), [(1, 0), (7, 3), (4096, 0), (1001, 5), (33001, 0)])
def test_the_examples_take_any_width_and_alignment(backend, width, start):
    rng = np.random.default_rng(0)
    x = (5 * rng.standard_normal((2, start + width), f32))[:, start:]
    labels, is_label = i32([0, width - 1]), np.arange(width) == [[0], [width - 1]]
    x[0, 1:2] = -np.inf  # a masked logit
    loss, grad = backend.run(cross_entropy, x, labels)
    log_softmax = x - np.logaddexp.reduce(x.astype(f64), axis=1, keepdims=True)
    np.testing.assert_allclose(loss, -log_softmax[is_label], rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(grad, np.exp(log_softmax) - is_label, rtol=2e-5, atol=1e-7)

    x, gain = rng.standard_normal((2, start + width)).astype(bf16)[:, start:], rng.standard_normal(width).astype(bf16)
    backend.run(rmsnorm, x, gain, out := np.zeros(x.shape, bf16))
    wide = x.astype(f64)
    expected = wide / np.sqrt(np.mean(wide**2, axis=1, keepdims=True) + 1e-6) * gain.astype(f64)
    np.testing.assert_allclose(out.astype(f64), expected, rtol=2**-8, atol=1e-5)


def traffic(profile, access):
    """(requests, bytes of the sectors that they touch) of each line that reaches global memory."""
    lines = [line for line in profile.lines if (line.space, line.access) == ("global", access)]
    return [(line.requests, round(line.requests * line.sectors) * SECTOR_BYTES) for line in lines]


@pytest.mark.cpu
def test_the_examples_move_each_byte_once_and_16_at_a_time():
    x = np.ones((2, 4096), bf16)
    profile, once = rmsnorm.profile(x, x[0]), (x.nbytes // (32 * 16), x.nbytes)
    assert (traffic(profile, "load"), traffic(profile, "store")) == ([once, once], [once])  # each block reads the gain

    x = np.ones((2, 32768), f32)
    profile, once = cross_entropy.profile(x, np.zeros(2, i32)), (x.nbytes // (32 * 16), x.nbytes)
    _labels, logits, _labelled_logit = traffic(profile, "load")
    assert logits == traffic(profile, "store")[0] == once


@pytest.mark.cpu
@pytest.mark.parametrize("start", [0, 1], ids=["aligned as the output", "aligned otherwise"])
def test_rows_off_a_boundary_still_move_once(start):
    x = np.ones((4, start + 4095), f32)[:, start:]
    profile = cross_entropy.profile(x, np.zeros(4, i32))
    (load_requests, loaded), (_, stored) = traffic(profile, "load")[1], traffic(profile, "store")[0]
    assert load_requests == x.shape[0] * (32 + 1)  # one more for the elements at the ends
    # A warp's 16 sectors may straddle a 17th, and the four elements of a piece that goes by elements take one each.
    assert loaded <= 1.07 * x.nbytes and stored <= (1.07 + start * 4 / 16) * x.nbytes


@pytest.mark.cpu
@pytest.mark.skipif(not sass.has_tools(), reason="needs nvidia-cuda-cuobjdump and nvidia-cuda-nvdisasm")
def test_a_thread_asks_for_its_whole_share_at_once_and_keeps_it_in_registers():
    x = np.ones((2, 64), bf16)
    for example, arguments, pieces in ((rmsnorm, (x, x[0]), 4), (cross_entropy, (x.astype(f32), i32([0, 0])), 8)):
        compiled = example.compile("sm_90", *arguments)
        listing = sass.listing_of(compiled.binary, compiled.kernel.kernel_name)
        assert listing.most_loaded_at_once() == 16 * pieces
        assert listing.registers <= 64
        assert ".local" not in compiled.ptx
