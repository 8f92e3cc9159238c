"""A call starts from the recipe of the one before. That must change neither what it launches nor what it refuses."""

import contextlib
import enum
import re
import sys

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from cubepack import (
    NEW,
    AddressType,
    Const,
    FastDivmod,
    In,
    InOut,
    Kernel,
    Out,
    Scalar,
    c128,
    f16,
    f32,
    f64,
    i8,
    i32,
    i64,
    kernel,
    u32,
)
from cubepack.symbols import A, B, C, D, M, N, T

from . import recorder as recording_driver
from .views import base_after_writing, random_shape, random_view


@kernel(over="out", require="M < 100")
def axpy(a: Scalar[T], x: In[T, M, N], y: In[T, M, N], out: Out[T, M, N]):
    return "auto [r, c] = pos; out(r, c) = a * x(r, c) + y(r, c);"


def grid(dtype=f32, shape=(2, 3)):
    return np.arange(np.prod(shape)).astype(dtype).reshape(shape)


@contextlib.contextmanager
def no_bytecode():
    """Fails if a Python function is called in the block."""
    called = []
    sys.setprofile(lambda frame, event, _: called.append(frame.f_code) if event == "call" else None)
    try:
        yield
    finally:
        sys.setprofile(None)
    # The simulator's allocator is written in Python.
    assert {code.co_name for code in called if "gpusim" not in code.co_filename} <= {"no_bytecode", "__exit__"}


def primed_axpy(backend):
    """Arguments on the back end, with which the next call is warm."""
    arguments = 2.0, *(backend.array(grid()) for _ in range(3))
    axpy(*arguments)
    with no_bytecode():
        axpy(*arguments)
    return arguments


@pytest.mark.parametrize(("rank", "dtype"), [(0, f32), (1, i8), (2, f32), (2, c128), (3, f16), (4, i64)])
def test_random_views_give_numpys_result(backend, rank, dtype):
    axes = (A, B, C, D)[:rank]
    params = {"x": In[(T, *axes)], "a": Scalar[T], "y": In[(T, *axes)], "out": Out[(T, *axes)]}
    add = Kernel("add", params, "out[i] = a * Acc<T>(x[i]) + Acc<T>(y[i]);", over="out")
    rng = np.random.default_rng(rank)
    for _ in range(60):
        shape, a = random_shape(rng, rank), int(rng.integers(4))
        x, y, out = (random_view(rng, shape, dtype, writable) for writable in (False, False, True))
        if rng.random() < 0.7:  # most views run forwards, and are measured apart
            forwards = (
                (*(slice(None, None, -1 if stride < 0 else 1) for stride in view.strides), ...) for view in (x, y, out)
            )
            x, y, out = (view[index] for view, index in zip((x, y, out), forwards, strict=True))
        expected = base_after_writing(out, a * x + y)
        ones = [backend.array(np.ones((1,) * rank, dtype)) for _ in range(3)]
        add(ones[0], 1, *ones[1:])
        backend.run(add, x, a, y, out)
        np.testing.assert_array_equal(out.base, expected)


def test_the_driver_gets_the_same_launch_from_a_call_and_a_bound_launch(cuda, recorder):
    @kernel(grid=("cdiv(N, width)", "M"), block="width", shared={"tile": ("T", "N")})
    def mixed(width: int, x: In[T, M, N], b: Scalar[f16], d: FastDivmod[u32], y: InOut[f64], c: Scalar[T]):
        return "tile[0] = x(0, 0); y[0] = f64(tile[0]) + f32(b) + d.div(7) + c;"

    rng = np.random.default_rng(1)
    for _ in range(150):
        x = cuda.array(random_view(rng, random_shape(rng, 2), f32))
        y = cuda.array(random_view(rng, random_shape(rng, 1), f64, writable=True))
        arguments = int(rng.integers(1, 9)), x, rng.random(), int(rng.integers(1, 99)), y, rng.random()
        mixed(*arguments)
        called = recorder.take_launches()
        mixed.bind(*arguments)()
        assert called == recorder.take_launches()


def test_new_shapes_keywords_and_geometry_run_no_python(backend):
    primed_axpy(backend)
    values = grid(shape=(5, 70))
    x, y, out = backend.array(values), backend.array(values.T.copy().T), backend.array(np.zeros((70, 5), f32).T)
    with no_bytecode():
        axpy(3.0, x, y, out)
        axpy[2, 32](3.0, x, y, out)
        axpy(out=out, y=y, x=x, a=3.0)
    if backend.executes:
        np.testing.assert_array_equal(backend.numpy(out), 4 * values)


def read_only(array):
    array.flags.writeable = False
    return array


SHARED = grid(shape=(3, 3))
REFUSED = {
    "extent": lambda: {"y": grid(shape=(2, 4))},
    "rank": lambda: {"x": grid(shape=(2, 3, 1))},
    "dtype": lambda: {"y": grid(i32)},
    "swapped bytes": lambda: {"y": grid(">f4")},
    "masked": lambda: {"x": np.ma.array(grid(), mask=True)},
    "number for an array": lambda: {"x": 1.0},
    "none": lambda: {"out": None},
    "array for a number": lambda: {"a": grid()},
    "complex number": lambda: {"a": 1j},
    "number out of range": lambda: {"a": 1e300},
    "read-only": lambda: {"out": read_only(grid())},
    "misaligned pointer": lambda: {"x": np.zeros(25, i8)[1:].view(f32).reshape(2, 3)},
    "misaligned strides": lambda: {"x": as_strided(grid(shape=(9,)), (2, 3), (14, 4))},
    "output is an input": lambda: {"x": SHARED[:2], "out": SHARED[:2]},
    "output meets an input": lambda: {"y": SHARED[:2], "out": SHARED[1:]},
    "output meets itself": lambda: {"out": as_strided(grid(), (2, 3), (8, 4))},
    "output is broadcast": lambda: {"out": as_strided(grid(), (2, 3), (0, 4))},
    "requirement": lambda: {name: grid(shape=(100, 1)) for name in ("x", "y", "out")},
    "two faults": lambda: {"a": 1e300, "out": grid(shape=(1, 3))},
}
HOST_ONLY = ("swapped bytes", "masked", "read-only")


@pytest.mark.parametrize("fault", REFUSED)
def test_a_bad_call_after_a_good_one_is_refused_in_the_same_words(backend, fault):
    if backend.name != "cpu" and fault in HOST_ONLY:
        pytest.skip("a CuPy array cannot be that")
    arguments = {"a": 2.0, "x": grid(), "y": grid(), "out": grid()} | REFUSED[fault]()
    before = np.copy(arguments["out"])
    with pytest.raises((TypeError, ValueError, OverflowError)) as general:
        backend.run(lambda *given: axpy.bind(*given), *arguments.values())
    primed_axpy(backend)
    # Each run has its own copy on a device, and so its own address.
    message = re.sub("0x[0-9a-f]+", "0x[0-9a-f]+", re.escape(str(general.value)))
    with pytest.raises(general.type, match=f"^{message}$"):
        backend.run(axpy, *arguments.values())
    np.testing.assert_array_equal(arguments["out"], before)


def test_bad_geometry_after_a_good_call_is_refused(backend):
    arguments = primed_axpy(backend)
    with pytest.raises(ValueError, match=r"block\.x is 2048, but the limit is 1024"):
        axpy[1, 2048](*arguments)
    with pytest.raises(OverflowError, match="does not fit the address type U32"):
        axpy.using(grid=2**23, address_type=AddressType.U32)(*arguments)


def test_an_empty_grid_after_a_good_call_launches_nothing(backend):
    arguments = primed_axpy(backend)
    with no_bytecode():
        axpy[0, 32](5.0, *arguments[1:])
    if backend.executes:
        np.testing.assert_array_equal(backend.numpy(arguments[-1]), 3 * grid())
    else:
        assert recording_driver.last_launch().args[-1] == axpy.pack(*arguments)


def test_another_rank_gets_its_own_code(backend):
    @kernel(grid=1, block=1)
    def describe(x: In[f32], out: Out[i32, N]):
        return "out(0) = x.rank; out(1) = x.shape(x.rank - 1);"

    for shape in [(6,), (2, 3), (1, 3, 2), (3, 2), (6,)]:
        x, out = backend.array(grid(shape=shape)), backend.array(np.zeros(2, i32))
        describe(x, out)
        if backend.executes:
            assert backend.numpy(out).tolist() == [len(shape), shape[-1]]
        else:
            assert recording_driver.last_launch().args[-1] == describe.pack(x, out)


def test_an_array_changed_in_place_is_read_again():
    x, y, out = (grid().copy() for _ in range(3))
    axpy(2.0, x, y, out)
    for array in (x, y, out):
        array.resize((4, 50), refcheck=False)
    x[:], y[:] = 1, 5
    with no_bytecode():
        axpy(2.0, x, y, out)
    assert (out == 7).all()


def test_whatever_changes_the_code_gets_its_own_variant(backend):
    Sign = enum.Enum("Sign", {"Plus": 1, "Minus": -1})

    @kernel(over="out")
    def report(a: Scalar[A], x: In[B, N], out: Out[i64, N], STEP: Const[int], SIGN: Const[Sign], SCALE: Const[float]):
        return """
        const i64 facts[] = {sizeof(A), sizeof(B), sizeof(Index), STEP, SIGN == Sign::Plus, i64(SCALE),
                             cubepack::checked};
        out(i) = facts[i];
        """

    def facts(function=report, a=f32(1), dtype=f32, step=1, sign=Sign.Plus, scale=2.0):  # noqa: B008
        out = np.zeros(7, i64)
        arguments = backend.array(np.zeros(7, f32)), backend.array(out)
        report(f32(1), *arguments, 1, Sign.Plus, 2.0)
        with no_bytecode():
            report(f32(1), *arguments, 1, Sign.Plus, 2.0)
        backend.run(function, a, np.zeros(7, dtype), out, step, sign, scale)
        return out.tolist()

    assert facts() == [4, 4, 4, 1, 1, 2, 0]
    assert facts(a=1.0) == [8, 4, 4, 1, 1, 2, 0]
    assert facts(dtype=f64) == [4, 8, 4, 1, 1, 2, 0]
    assert facts(report.using(address_type=AddressType.U64)) == [4, 4, 8, 1, 1, 2, 0]
    assert facts(step=5) == [4, 4, 4, 5, 1, 2, 0]
    assert facts(sign=Sign.Minus) == [4, 4, 4, 1, 0, 2, 0]
    assert facts(scale=3.0) == [4, 4, 4, 1, 1, 3, 0]
    assert facts(report.using(checked=True)) == [4, 4, 4, 1, 1, 2, 1]


def test_a_number_that_runs_python_is_read_once(backend):
    @kernel(grid=1, block=1)
    def store(out: Out[i32, N], VALUE: Const[int]):
        return "out(0) = VALUE;"

    class Counter:
        reads = 0

        def __index__(self):
            self.reads += 1
            return self.reads

    counter, out = Counter(), backend.array(np.zeros(1, i32))
    for _ in range(3):
        store(out, counter)
    assert counter.reads == 3


def test_a_checked_or_wide_call_does_not_affect_the_next(backend):
    @kernel(grid=1, block=1)
    def form(out: Out[i32, N]):
        return "out(0) = sizeof(Index); out(1) = cubepack::checked;"

    for options in ({"checked": True}, {"address_type": AddressType.U64}):
        form.using(**options)(backend.array(np.zeros(2, i32)))
        backend.run(form, out := np.zeros(2, i32))
        assert out.tolist() == [4, 0]


def test_a_large_call_after_a_small_one_is_u64(backend):
    @kernel(grid=1, block=1)
    def index_bytes(x: In[i8, M, N], out: Out[i32, A]):
        return "out(0) = sizeof(Index);"

    for shape, strides, expected in [
        ((2, 2), (0, 0), 4),
        ((2**16, 2**15), (0, 0), 8),
        ((1, 2), (2**31, 0), 8),
        ((2**15, 2**15), (0, 0), 4),
    ]:
        index_bytes(backend.array(grid(i8)), backend.array(np.zeros(1, i32)))
        backend.run(index_bytes, as_strided(grid(i8), shape, strides), out := np.zeros(1, i32))
        assert out[0] == expected


def test_outputs_are_returned_and_allocated_after_a_warm_call(backend):
    @kernel(over="out")
    def double(x: In[f32, M, N], bias: In[f32, N] | None = None, out: Out[f32, M, N] = NEW):
        return "auto [r, c] = pos; out(r, c) = 2 * x(r, c) + (bias ? bias(c) : 0);"

    x, bias, out = backend.array(grid()), backend.array(np.ones(3, f32)), backend.array(grid())
    double(x, bias, out)
    with no_bytecode():
        assert double(x, bias, out) is out
    double(x, bias), double(x, None, out), double(x)
    with no_bytecode():
        results = double(x, bias), double(x, None, out), double(x)
    assert [result is out for result in results] == [False, True, False]
    if backend.executes:
        np.testing.assert_array_equal(list(map(backend.numpy, results)), [2 * grid() + 1, 2 * grid(), 2 * grid()])


def test_a_call_on_another_device_after_a_warm_call_goes_there(cuda, recorder):
    import cupy

    a, x, y, out = primed_axpy(cuda)
    with cupy.cuda.Device(1):
        others = [cuda.array(grid()) for _ in range(3)]
    with pytest.raises(ValueError, match="out is on CUDA device 1, but x is on CUDA device 0"):
        axpy(a, x, y, others[0])
    with pytest.raises(ValueError, match=r"y is on the CPU"):
        axpy(a, x, grid(), out)
    axpy(a, *others)
    assert recorder.last_launch().device == 1


@pytest.mark.parametrize(("count", "rank"), [(48, 1), (64, 1), (65, 1), (200, 2), (8, 29), (8, 30), (32, 5), (32, 6)])
def test_calls_around_the_size_of_the_stack_frame(backend, count, rank):
    params = {"total": InOut[f32]} | {f"x{n}": In[f32] for n in range(1, count)}
    add_up = Kernel("add_up", params, "".join(f"total[0] += x{n}[0];" for n in range(1, count)), grid=1, block=1)
    arrays = [backend.array(np.full(1, n, f32)).reshape((1,) * rank) for n in range(count)]
    add_up(*arrays)
    with no_bytecode():
        add_up(*arrays)
        add_up(*arrays)
    if backend.executes:
        assert backend.numpy(arrays[0]).item() == 3 * sum(range(count))
    else:
        assert recording_driver.last_launch().args[-1] == add_up.pack(*arrays)


def test_two_dtypes_in_turn_and_updates_run_no_python(backend):
    narrow, wide = (tuple(backend.array(grid(dtype)) for _ in range(3)) for dtype in (f32, f64))
    bound = axpy.bind(1.0, *narrow)
    axpy(1.0, *wide)
    with no_bytecode():
        axpy(2.0, *narrow), axpy(2.0, *wide)
        bound.update(a=0.5)
        bound()
    if backend.executes:
        np.testing.assert_array_equal([backend.numpy(each[-1]) for each in (narrow, wide)], [1.5 * grid(), 3 * grid()])
