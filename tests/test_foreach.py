"""`foreach` gives what a loop of calls would, in few launches."""

import copy
import pickle
import sys
import tracemalloc

import numpy as np
import pytest

import cubepack
from cubepack import NEW, Const, FastDivmod, In, InOut, Kernel, Out, Scalar, elementwise, f16, f32, i32, struct, u32
from cubepack.symbols import N, T

from .backends import Mirror
from .producers import DLPackArray
from .views import random_shape, random_view


@struct
class Wrap:
    period: FastDivmod[u32]
    table: In[i32, N]


@elementwise
def mix(a: Scalar[T], x: In[T], y: In[T], out: Out[T] = NEW):
    return "out = a * x + y + i % 7;"


@elementwise
def accumulate(total: InOut[f32], x: In[f32]):
    """Its result shows the order in which members ran."""
    return "total = 2 * total + x;"


@elementwise(require="x.size < 5000")
def look_up(x: In[i32], wrap: Wrap, low: Out[i32] = NEW, high: Out[i32] = NEW, SHIFT: Const[int] = 0):
    return "low = wrap.table(wrap.period.mod(x)); high = N + SHIFT;"


def run(backend, kernel, *args, **kwargs):
    """With a tuple for a list of results, which the back ends bring to the host."""
    return backend.run(lambda *a, **k: tuple(kernel.foreach(*a, **k) or ()), *args, **kwargs)


def assert_same(got, expected):
    for one, other in zip(got, expected, strict=True):
        np.testing.assert_array_equal(one, other, strict=True)


def test_lengths_around_every_boundary(backend):
    lengths = [0, 1, 3, 4, 5, 255, 1024, 4095, 4096, 4097, 0, 3 * 4096 + 6, 2]
    xs = [np.arange(n + 1, dtype=f32)[k % 2 :][:n] for k, n in enumerate(lengths)]  # every other one misaligned
    outs = [np.full(n + 8, -1, f32) for n in lengths]
    run(backend, mix, 2, xs, np.array(5, f32), [out[4:-4] for out in outs])
    for x, out in zip(xs, outs, strict=True):
        np.testing.assert_array_equal(out, np.pad(2 * x + 5 + np.arange(x.size) % 7, 4, constant_values=-1))


def test_random_views_and_broadcasts(backend):
    rng = np.random.default_rng(0)
    shapes = [random_shape(rng, int(rng.integers(0, 3))) for _ in range(60)]
    xs = [random_view(rng, shape, f32) for shape in shapes]
    ys = [random_view(rng, shape[rng.integers(0, len(shape) + 1) :], f32) for shape in shapes]
    outs = [random_view(rng, shape, f32, writable=True) for shape in shapes]
    scales = rng.integers(1, 3, len(shapes)).tolist()
    run(backend, mix, scales, xs, ys, outs)
    for a, x, y, out in zip(scales, xs, ys, outs, strict=True):
        np.testing.assert_array_equal(out, a * x + y + np.arange(x.size).reshape(x.shape) % 7)


def test_mixed_types_and_new_outputs(backend):
    xs = [np.arange(n, dtype=(f32, f16)[n % 2]) for n in (9, 0, 20, 33, 6, 17)]
    got = run(backend, mix, 2, xs, y=tuple(xs))
    assert_same(got, [(3 * x + np.arange(x.size) % 7).astype(x.dtype) for x in xs])


def test_members_that_share_memory_run_in_order(backend):
    rng = np.random.default_rng(1)
    for _ in range(20):
        memory = rng.integers(0, 3, 200).astype(f32)
        expected, stretches = memory.copy(), []
        while len(stretches) < 12:
            length, to, source = rng.integers(1, 9), *rng.integers(0, 190, 2)
            if abs(to - source) >= length or to == source:
                stretches.append((slice(to, to + length), slice(source, source + length)))
        for to, source in stretches:
            expected[to] = 2 * expected[to] + expected[source]
        run(backend, accumulate, [memory[to] for to, _ in stretches], [memory[source] for _, source in stretches])
        np.testing.assert_array_equal(memory, expected)


def test_one_output_for_all_members(backend):
    total = np.zeros(3, f32)
    run(backend, accumulate, total, [np.full(3, k, f32) for k in (1, 0, 1, 1)])
    assert total.tolist() == [0b1011] * 3


def test_more_members_than_one_table_holds(backend):
    totals = np.ones((2500, 2), f32)
    run(backend, accumulate, list(totals), list(np.arange(5000, dtype=f32).reshape(-1, 2)))
    np.testing.assert_array_equal(totals.ravel(), np.arange(5000) + 2)


def test_structs_tensors_constants_and_several_outputs(backend):
    xs = [np.arange(n, dtype=i32) for n in (7, 12, 3)]
    wraps = [Wrap(n, np.arange(10, 10 + n, dtype=i32)[::-1]) for n in (2, 5, 3)]
    low, high = backend.run(lambda *args: tuple(map(tuple, look_up.foreach(*args, SHIFT=[1, 1, 2]))), xs, wraps)
    assert_same(low, [wrap.table[x % wrap.period] for x, wrap in zip(xs, wraps, strict=True)])
    assert [set(each.tolist()) for each in high] == [{3}, {6}, {5}]


def test_wide_addresses_and_another_block(backend):
    totals, xs = [np.ones(n, f32) for n in (700, 5)], [np.arange(n, dtype=f32)[::-1] for n in (700, 5)]
    run(backend, accumulate.using(address_type=cubepack.AddressType.U64, block=(8, 4)), totals, xs)
    assert_same(totals, [x + 2 for x in xs])


def test_a_body_that_asks_for_its_thread_gets_that_of_a_plain_call(backend):
    @elementwise
    def where(out: Out[i32]):
        return "out = CUBE_POS * 1000 + gridDim.x;"

    outs = [np.zeros(3, i32) for _ in range(3)]
    run(backend, where, outs)
    assert_same(outs, [np.ones(3, i32)] * 3)


def arrays(count, length=4):
    return [np.ones(length, f32) for _ in range(count)]


def read_only(array):
    array.flags.writeable = False
    return array


SHIFTED = np.ones(5, f32)


@pytest.mark.cpu
@pytest.mark.parametrize(
    ("total", "x", "error", "message"),
    [
        (np.ones(4, f32), np.ones(4), TypeError, "x has dtype f64, but must be f32"),
        (np.ones(4, f32), np.ones(5, f32), ValueError, r"x has shape \(5,\), which does not broadcast"),
        (np.ones((2, 2), f32), np.ones(4, f32), ValueError, r"x has shape \(4,\), which does not broadcast"),
        (read_only(np.ones(4, f32)), np.ones(4, f32), ValueError, "total is an output, but the array is read-only"),
        (SHIFTED[1:], SHIFTED[:4], ValueError, "total is an output, but overlaps x"),
        (np.ndarray(4, f32, SHIFTED, 0, (0,)), np.ones(4, f32), ValueError, "total is an output, but overlaps itself"),
        (np.ones(4, f32), "one", TypeError, "x must be"),
        (1.0, np.ones(4, f32), TypeError, "total must be an array"),
    ],
)
def test_a_bad_member_is_named_and_nothing_is_written(total, x, error, message):
    totals = [np.ones(0, f32), *arrays(2)]
    with pytest.raises(error, match=rf"^accumulate\(\): {message}.* \(in member 3 of foreach\)$"):
        accumulate.foreach([*totals, total, *arrays(1)], [np.ones(0, f32), *arrays(2), x, *arrays(1)])
    assert_same(totals[1:], arrays(2))


@pytest.mark.cpu
def test_every_member_meets_the_requirements_and_compiles_before_any_runs():
    outs = [np.full(n, 9, i32) for n in (3, 5000)]
    with pytest.raises(ValueError, match=r"x.size < 5000.*member 1"):
        look_up.foreach([np.zeros_like(out) for out in outs], Wrap(1, np.zeros(1, i32)), outs, copy.deepcopy(outs))

    @elementwise
    def halve(x: InOut[T]):
        return "x >>= 1;"

    with pytest.raises(cubepack.CompileError):
        halve.foreach([outs[0], np.ones(3, f32)])
    assert outs[0].tolist() == [9] * 3


@pytest.mark.cpu
def test_what_is_not_a_set_of_lists_is_refused():
    with pytest.raises(ValueError, match=r"accumulate\(\): x is a list of 1, but total is a list of 2"):
        accumulate.foreach(arrays(2), x=arrays(1))
    with pytest.raises(TypeError, match=r"total is an iterator; give foreach\(\) list\(\.\.\.\)"):
        accumulate.foreach(iter(arrays(2)), x=arrays(2))
    with pytest.raises(TypeError, match="needs a list or a tuple"):
        accumulate.foreach(*arrays(2))
    with pytest.raises(TypeError, match="unexpected keyword argument 'y'"):
        accumulate.foreach([], y=[])
    with pytest.raises(TypeError, match=r"fill\(\) has no foreach\(\), which is only for @elementwise"):
        Kernel("fill", {"out": Out[f32]}, "out[i] = 1;", over="out").foreach(arrays(2))
    assert (accumulate.foreach([], []), mix.foreach(1, [], 2), look_up.foreach([], [])) == (None, [], ([], []))


@pytest.mark.cpu
def test_outputs_that_were_passed_are_returned_and_no_reference_is_kept():
    xs, outs, lent = arrays(3), arrays(3), np.ones(4, f32)
    foreign = DLPackArray(lent.ctypes.data, (4,), [1], lent.dtype, (1, 0), lent)
    twin = pickle.loads(pickle.dumps(mix))
    counts = [sys.getrefcount(each) for each in (*xs, *outs, lent, foreign)]
    assert list(map(id, twin.foreach(1, xs, [xs[0], foreign, xs[2]], outs))) == list(map(id, outs))
    with pytest.raises(TypeError):
        twin.foreach(1, xs, [foreign, xs[0], None], outs)
    assert [sys.getrefcount(each) for each in (*xs, *outs, lent, foreign)] == counts
    assert_same(outs, [mix(1, x, 1) for x in xs])


@pytest.mark.cpu
def test_a_warm_call_runs_no_python_and_keeps_no_memory():
    totals, xs, events = arrays(50), arrays(50), []
    accumulate.foreach(totals, xs)
    sys.setprofile(lambda frame, event, arg: events.append(event))
    accumulate.foreach(totals, xs)
    sys.setprofile(None)
    assert "call" not in events
    tracemalloc.start()
    for _ in range(100):
        accumulate.foreach(totals, xs)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 2000


def test_launches_are_shared_and_nothing_is_copied(recorder):
    def used(kernel, *args):
        args = Mirror().to_device(args)
        kernel.foreach(*args)
        before = recorder.counters()
        kernel.foreach(*args)
        counts = recorder.counters() - before
        assert counts.copies == counts.synchronizations == 0
        return counts.launches

    flat = np.zeros((200, 6), f32)
    assert used(accumulate, arrays(200), arrays(200)) == 1
    assert used(accumulate, list(flat), np.ones((), f32)) == 1
    assert used(mix, list(range(200)), arrays(200), arrays(200), arrays(200)) == 1
    assert used(accumulate, [flat[0], flat[1], flat[2]], [flat[3], flat[3], flat[0]]) == 2
    alternating = [np.ones(5, (f32, f16)[k % 2]) for k in range(10)]
    assert used(mix, 2, alternating, alternating) == 2
    assert used(accumulate, arrays(3, 0), arrays(3, 0)) == 0


def test_it_can_be_captured(cuda):
    import cupy

    totals, xs = ([cuda.array(np.full(n, value, f32)) for n in (3, 900, 17)] for value in (0, 1))
    accumulate.foreach(totals, xs)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        cupy.cuda.runtime.deviceSynchronize()
        stream.begin_capture()
        accumulate.foreach(totals, xs)
        graph = stream.end_capture()
        accumulate.foreach(xs[:2], [0.0, 0.0])  # which must leave the captured table alone
        graph.launch(), graph.launch()
        stream.synchronize()
    if cuda.executes:
        assert [set(cuda.numpy(total).tolist()) for total in totals] == [{10}, {10}, {7}]
