"""`@reduction` against NumPy. Each layout is a variant to compile, so many cases go through few kernels."""

import inspect
import os
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest

import cubepack
from cubepack import NEW, Batch, In, InOut, Out, Scalar, bool_, c64, f16, f32, f64, i8, i32, i64, reduction
from cubepack.symbols import N, T

from .producers import DLPackArray, InterfaceArray
from .views import base_after_writing, random_shape, random_view

CASES = int(os.environ.get("CUBEPACK_TEST_REDUCTIONS", 6))
LARGE = 2**19 + 3  # several blocks share its sum, on either back end


@reduction(combine="a + b", identity="0")
def total(x: In[T], out: Out[T] = NEW):
    return "x"


@reduction(combine="a + b", identity="0")
def dot(a: In[T], b: In[T], out: Out[T] = NEW):
    return "a * b"


@reduction(
    acc="Best",
    preamble="struct Best { f64 value; i64 at; i64 seen; };",
    identity="{-INFINITY, -1, 0}",
    combine="a.value > b.value || (a.value == b.value && a.at < b.at) ? Best{a.value, a.at, a.seen + b.seen}"
    " : Best{b.value, b.at, a.seen + b.seen}",
    finish="best = a.value; where = a.seen == count ? a.at : -2;",
)
def argmax(x: In[T], best: Out[T] = NEW, where: Out[i64] = NEW):
    return "{f64(x), i, 1}"


def whole_numbers(shape, dtype=f32):
    return np.random.default_rng(0).integers(-3, 4, shape, i8).astype(dtype)


def random_axis(rng, rank):
    axes = tuple(int(axis) - rank * int(rng.integers(2)) for axis in rng.permutation(rank)[: rng.integers(rank + 1)])
    return None if rng.random() < 0.2 else axes[0] if len(axes) == 1 else axes


def test_random_views_reduce_as_in_numpy(backend):
    rng = np.random.default_rng(1)
    for case in range(CASES):
        dtype, shape = [f32, i32, f32, c64, f16, i8][case % 6], random_shape(rng, rng.integers(0, 5))
        x, y = random_view(rng, shape, dtype), random_view(rng, shape[rng.integers(len(shape) + 1) :], dtype)
        options = {"axis": random_axis(rng, len(shape)), "keepdims": bool(rng.integers(2))}
        wide = np.result_type(dtype, i64)
        expected = np.sum(x.astype(wide) * y.astype(wide), **options).astype(dtype)
        if case % 2:
            out = random_view(rng, expected.shape, dtype, writable=True)
            after = base_after_writing(out, expected)
            backend.run(dot, x, y, out, **options)
            np.testing.assert_array_equal(out.base, after)
        else:
            np.testing.assert_array_equal(backend.run(dot, x, y, **options), expected, strict=True)


SHAPES = [(1, 1), (0, 4), (4, 0), (3, 4), (700, 8), (8, 700), (5, 3), (130, 67), (2, 70000), (3000, 100), (90001, 3)]


def test_rows_columns_and_the_whole_are_right_at_every_size(backend):
    for shape in SHAPES:
        x = whole_numbers(shape)
        for axis in (0, 1, None):
            np.testing.assert_array_equal(backend.run(total, x, axis=axis), x.sum(axis), strict=True)
    x = whole_numbers((9, 1004))[:, :1001]  # aligned rows with a tail
    np.testing.assert_array_equal(backend.run(total, x, axis=1), x.sum(1))


def test_several_blocks_share_axes_that_cannot_be_merged(backend):
    x = whole_numbers((130, 3, 64, 36))[..., :32]
    for axis in ((0, 2, 3), (0, 2)):
        np.testing.assert_array_equal(backend.run(total, x, axis=axis), x.sum(axis))


def test_an_input_may_repeat_along_the_vectors_of_another(backend):
    x, y = whole_numbers((40, 64), f16), whole_numbers((40, 1), f16)
    for axis in (0, 1):
        np.testing.assert_array_equal(backend.run(dot, x, y, axis=axis), (x * y).sum(axis))


def test_a_struct_gives_several_outputs_and_i_counts_in_c_order(backend):
    x = np.random.default_rng(0).integers(0, 50000, (600, 1000)).astype(f32)
    for view, axis in ((x, None), (x, 0), (x, 1), (x[:20].T, None)):
        best, where = backend.run(argmax, view, axis=axis)
        np.testing.assert_array_equal(best, view.max(axis))
        np.testing.assert_array_equal(where, view.argmax(axis))
    assert [each.tolist() for each in backend.run(argmax, x[:2, :0], axis=1)] == [[-np.inf] * 2, [-1] * 2]


def test_scalars_numbers_tables_and_a_loaded_output_take_part(backend):
    @reduction(
        combine="a + b", identity="0", finish="count += a * scale;", checked=True, address_type=cubepack.AddressType.U64
    )
    def weigh(x: In[i8], keep: In[bool_], table: In[i64, N], scale: Scalar[i64], count: InOut[i64]):
        return "keep ? table(x) : 0  // a comment"

    x, table, count = i8([[0, 1, 2], [2, 2, 1]]), i64([1, 10, 100]), i64([5, 6])
    assert backend.run(weigh, x, True, table, 2, count, axis=-1) is None
    assert count.tolist() == [227, 426]
    if backend.executes:
        with pytest.raises(IndexError, match="table"):
            backend.run(weigh, x, True, table[:2], 2, count, axis=-1)


def test_records_are_reduced_by_their_fields(backend):
    @reduction(combine="a + b", identity="0")
    def moment(body: In[T], out: Out[f32] = NEW):
        return "body.mass * body.at[3]"

    bodies = np.zeros(100, [("mass", f32), ("at", f32, 4)])
    bodies["mass"], bodies["at"][:, 3] = 2, np.arange(100)
    assert backend.run(moment, bodies) == 9900


def test_long_f32_sums_are_accurate(backend):
    x = np.full((2**19, 4), 0.1, f32)
    for axis in (None, 0):
        np.testing.assert_allclose(backend.run(total, x, axis=axis), x.sum(axis, f64), rtol=1e-6)
    assert backend.run(total, np.ones(5000, f16)) == 5000


@pytest.mark.cpu
def test_the_bits_do_not_depend_on_the_number_of_threads():
    x = np.random.default_rng(0).standard_normal((2048, 1024), f32)
    here = b"".join(total(x, axis=axis).tobytes() for axis in (None, 0, 1))
    code = """import pickle, sys
total, x = pickle.load(sys.stdin.buffer)
for axis in [None, 0, 1] * 5:
    sys.stdout.buffer.write(total(x, axis=axis).tobytes())"""
    for threads in ("1", "7"):
        options = {"input": pickle.dumps((total, x)), "env": {**os.environ, "CUBEPACK_NUM_THREADS": threads}}
        assert subprocess.check_output([sys.executable, "-c", code], **options) == here * 5


@pytest.mark.cpu
def test_more_elements_than_any_array_has_are_counted_in_64_bits():
    row = np.zeros(2**16, f32)
    assert "U64" in dot.explain(row[:, None], row)
    huge = np.broadcast_to(f32(0), 2**40)
    with pytest.raises(OverflowError, match=r"dot\(\): the arguments broadcast to .* too many elements"):
        dot(huge[:, None], huge)


def test_a_bound_reduction_can_be_repeated_updated_and_batched(backend):
    x = whole_numbers((2, LARGE - 3))
    bound = total.bind(backend.array(x), axis=1)
    for launch in (bound, Batch([bound, bound], repeat=2)):
        for given, axis in ((x[::-1], 1), (x[:, :8], -1), (x.T, 0)):
            bound.update(x=backend.array(given), axis=axis)
            out = bound()
            launch()
            assert not backend.executes or backend.numpy(out).tolist() == given.sum(axis).tolist()
    with pytest.raises(ValueError, match=r"out has shape \(2,\), but .* reduces to \(\)"):
        bound.update(axis=None)


def test_arrays_of_a_library_that_cannot_allocate_still_get_a_workspace(backend):
    x, out = backend.array(whole_numbers(LARGE)), backend.array(np.zeros((), f32))
    if backend.name == "cpu":
        total(*(DLPackArray(a.ctypes.data, a.shape, [1] * a.ndim, a.dtype, (1, 0), a) for a in (x, out)))
    else:
        total(InterfaceArray(x), InterfaceArray(out))
    assert not backend.executes or backend.numpy(out) == whole_numbers(LARGE).sum()


@pytest.mark.cpu
def test_threads_may_reduce_at_once():
    def check(value):
        x = np.full(LARGE, value, f32)
        results[value] = {float(total(x)) for _ in range(30)}

    results, threads = {}, [threading.Thread(target=check, args=[value]) for value in (1, 2)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert results == {1: {LARGE}, 2: {2 * LARGE}}


def test_each_stream_and_each_captured_launch_has_its_own_workspace(recorder):
    import cupy

    x, streams = cupy.empty(LARGE, f32), [cupy.cuda.Stream(non_blocking=True) for _ in range(2)]
    bound = total.bind(x)
    for stream in streams:
        with stream:
            bound()
    with streams[0]:
        streams[0].begin_capture()
        total(x)
        streams[0].end_capture()
        total(x)
    _, second, *_ = workspaces = [launch.args[2] for launch in recorder.take_launches()]
    assert workspaces.count(second) == 1
    assert workspaces[2] != workspaces[3]


@pytest.mark.gpu
def test_a_captured_reduction_replays_beside_others(cuda):
    import cupy

    x, other = cuda.array(np.ones(LARGE, f32)), cuda.array(np.full(LARGE, 2, f32))
    ours, theirs = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
    total(x)
    with ours:
        ours.begin_capture()
        out = total(x)
        graph = ours.end_capture()
    for value in (3, 4):
        x.set(np.full(LARGE, value, f32))
        cupy.cuda.runtime.deviceSynchronize()
        graph.launch(theirs)
        with ours:
            beside = total(other)
        cupy.cuda.runtime.deviceSynchronize()
        assert (out.get(), beside.get()) == (value * LARGE, 2 * LARGE)


def test_a_gpu_gets_enough_blocks_and_wide_loads(recorder):
    import cupy

    for shape, axis in (((4096, 4096), None), ((4096, 4096), 0), ((2**19, 32), 1)):
        x = cupy.empty(shape, f32)
        total(x, axis=axis)
        assert recorder.last_launch().grid[0] >= 1024
        assert total.compile(None, x, axis=axis).ptx.count("ld.global.v4") >= 4


def test_a_warm_call_runs_no_python(backend):
    x, called = backend.array(np.ones((2, LARGE - 3), f32)), []
    total(x, axis=(1,), keepdims=True)
    sys.setprofile(lambda frame, event, _: called.append(frame.f_globals["__name__"]) if event == "call" else None)
    try:
        total(x, axis=(1,), keepdims=True)
    finally:
        sys.setprofile(None)
    assert not [module for module in called if module.startswith(("cubepack", "cupy", "numpy"))]


@pytest.mark.cpu
@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: total(x, axis=2), np.exceptions.AxisError, r"total\(\): axis 2 is out of bounds .* dimension 2"),
        (lambda x: total(x, axis=-(2**70)), np.exceptions.AxisError, "out of bounds"),
        (lambda x: total(x, axis=(1, -1)), ValueError, "names an axis twice"),
        (lambda x: total(x, axis=[0]), TypeError, "axis must be None, an int or a tuple of ints, not list"),
        (lambda x: total(x, axis=True), TypeError, "not bool"),
        (lambda x: total(x, keepdims="no"), TypeError, "keepdims must be"),
        (
            lambda x: total(x, np.ones(3, f32), axis=1),
            ValueError,
            r"out has shape \(3,\), but \(2, 3\) reduces to \(2,\)",
        ),
        (lambda x: total(x, x[0], axis=0), ValueError, "overlap"),
        (lambda x: dot(x, x.T), ValueError, "does not broadcast"),
        (lambda x: total(1.0), TypeError, "needs an array among its inputs"),
        (lambda x: total[1, 32], TypeError, "chooses its own grid and block"),
        (lambda x: total.using(block=32), TypeError, "chooses its own grid and block"),
    ],
)
def test_a_bad_call_is_refused(call, error, message):
    x = np.ones((2, 3), f32)
    with pytest.raises(error, match=message):
        call(x)
    assert (x == 1).all()


@pytest.mark.cpu
def test_a_bad_definition_is_refused():
    def two_outputs(x: In[T], low: Out[T], high: Out[T]):
        return "x"

    def no_output(x: In[T]):
        return "x"

    def own_axis(x: In[T], axis: int, out: Out[T]):
        return "x"

    def by_warps(x: In[T], out: Out[T]):
        return "warp_sum(x)"

    messages = {two_outputs: "needs finish=", no_output: "needs an In", own_axis: "named axis", by_warps: "warp_sum"}
    for function, message in messages.items():
        with pytest.raises((TypeError, ValueError), match=message):
            reduction(combine="a + b", identity="0")(function)
    assert list(inspect.signature(total).parameters) == ["x", "out", "axis", "keepdims"]


def test_an_error_points_at_the_part_that_has_it(backend):
    line = inspect.currentframe().f_lineno + 2

    @reduction(combine="a + missing", identity="0")
    def broken(x: In[f32], out: Out[f32] = NEW):
        return "x"

    with pytest.raises(cubepack.CompileError, match=rf"test_reduction.py:{line}\b.*missing"):
        backend.run(broken, np.ones(3, f32))
