"""Memory and reference counts stay flat over many calls, and grow in proportion to what is asked."""

import copy
import ctypes
import gc
import sys
import tracemalloc
import weakref

import numpy as np
import pytest

import cubepack
from cubepack import NEW, AddressType, Batch, Const, In, InfoBuilder, Kernel, KernelLauncher, Out, Scalar, f32
from cubepack.symbols import N

from . import processes

pytestmark = pytest.mark.slow

MILLION, SOME = 1_000_000, 5000


class _MallocInfo(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int) for name in ("a", "b", "c", "d", "mapped", "e", "f", "used", "g", "h")]


def bytes_in_use():
    """What malloc has handed out. Python's own small objects are counted apart."""
    mallinfo = ctypes.CFUNCTYPE(_MallocInfo)(("mallinfo", ctypes.CDLL(None)))
    gc.collect()
    info = mallinfo()
    return info.mapped + info.used


def assert_flat(call, count, watched, error=()):
    def repeat(times):
        refused = 0
        for _ in range(times):
            try:
                call()
            except error:
                refused += 1
        assert refused == (times if error else 0)

    def measure():
        return np.array([bytes_in_use() // 16, sys.getallocatedblocks(), *map(sys.getrefcount, watched)])

    repeat(100)
    before = measure()
    repeat(count)
    # A leak gains at least one of these units a call, and a missing reference loses one.
    assert abs(measure() - before).max() < min(count // 4, 5000)


@cubepack.struct
class Operands:
    a: Scalar[f32]
    x: In[f32, N]


@cubepack.kernel(over="out", block=4, require="n >= 0")
def scale(p: Operands, n: int, out: Out[f32, N] = NEW) -> str:
    return "out[i] = p.a * p.x[i] + n;"


class Lender:
    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, **options):
        return x.__dlpack__()


class Broken:
    def __index__(self):
        raise ZeroDivisionError


a, n, x, out, short = 2.5, 10**10, np.ones(4, f32), np.ones(4, f32), np.ones(3, f32)
p, lent, broken = Operands(a, x), Operands(a, Lender()), Broken()


@pytest.fixture(scope="module")
def names():
    def launcher_with(output):
        launcher = KernelLauncher(AddressType.U32)
        launcher.register(p)
        launcher.register_scalar(n, cubepack.i64)
        launcher.register_tensor(output)
        return launcher

    bound = scale.bind(p, n, out)
    return {
        **globals(),
        "bound": bound,
        "batch": Batch([bound, bound]),
        "lowered": scale.lower(p, n, out),
        "launcher": launcher_with(out),
        "clashing": launcher_with(x),
        "launcher_with": launcher_with,
        "builder": InfoBuilder(AddressType.U32),
        "wide": Kernel("wide", {f"x{k}": In[f32] for k in range(80)}, "", grid=0),  # too many for the stack
    }


CALLS = [
    ("scale(p, n, out)", MILLION, ()),
    ("scale(p, n, short)", MILLION // 2, ValueError),
    ("scale(p, None, out)", MILLION // 2, TypeError),
    ("bound()", MILLION, ()),
    ("bound(out)", MILLION, TypeError),
    ("launcher.launch(lowered, 1)", MILLION, ()),
    ("launcher.launch(lowered, -1)", MILLION, ValueError),
    # Each other way in, and each other place that a call can be left from.
    ("scale(out=out, n=n, p=p)", SOME, ()),
    ("scale(p, n)", SOME, ()),
    ("scale[1, 4](p, n, out)", SOME, ()),
    ("scale(lent, n, out)", SOME, ()),
    ("scale.pack(p, n, out)", SOME, ()),
    ("scale.bind(lent, n, out)()", SOME, ()),
    ("bound.update(p=p, out=out)", SOME, ()),
    ("batch()", SOME, ()),
    ("Batch([bound])()", SOME, ()),
    ("wide(*[x] * 80)", SOME, ()),
    ("launcher_with(out).pack()", SOME, ()),
    ("builder.push_scalar(a, f32), builder.register_tensor(4, 4, [4], [1]), builder.finish()", SOME, ()),
    ("scale(p, n, out, x)", SOME, TypeError),
    ("scale(p, n, p=p)", SOME, TypeError),
    ("scale(x, n, out)", SOME, TypeError),
    ("scale(lent, broken, out)", SOME, ZeroDivisionError),
    ("scale(p, n, out.view('i4'))", SOME, TypeError),
    ("scale(p, -1)", SOME, ValueError),
    ("scale(lent, n, x)", SOME, ValueError),
    ("scale[1, 2000](p, n, out)", SOME, ValueError),
    ("scale(Operands(1e99, x), n)", SOME, OverflowError),
    ("wide(*[x] * 79, a)", SOME, TypeError),
    ("scale.bind(lent, n, short)", SOME, ValueError),
    ("bound.update(p=lent, out=short)", SOME, ValueError),
    ("bound.update(out=out, nothing=x)", SOME, TypeError),
    ("Batch([bound, x])", SOME, TypeError),
    ("clashing.launch(lowered, 1)", SOME, ValueError),
    ("launcher.register_array(x[::2])", SOME, ValueError),
]


@pytest.mark.cpu
@pytest.mark.parametrize(("call", "count", "error"), CALLS, ids=[call for call, _, _ in CALLS])
def test_a_call_leaves_nothing_behind(names, call, count, error):
    watched = [a, n, x, out, short, p, lent, broken, x.dtype, f32, NEW, None, True, False, scale]
    watched += [scale._signature, names["bound"], names["lowered"], names["launcher"]]
    assert_flat(eval(f"lambda: ({call})", names), count, watched, error)


def test_launches_on_a_device_leave_nothing_behind(recorder):
    script = """
        from tests import recorder
        recorder.install(record=False)  # or the log would grow
        import cupy
        from tests.robustness.test_memory import MILLION, SOME, Operands, assert_flat, scale
        x, out = cupy.empty(4, f32), cupy.empty(4, f32)
        p = Operands(2.5, x)
        bound = scale.bind(p, 1, out)
        watched = [x, out, x.data, p, bound, scale, None]
        assert_flat(lambda: scale(p, 1, out), MILLION, watched)
        assert_flat(bound, MILLION, watched)
        assert_flat(lambda: Batch([bound, bound])(), SOME, watched)
        assert_flat(lambda: scale(p, 1, x), SOME, watched, ValueError)
    """
    processes.run(script)


def test_an_array_that_holds_its_own_bound_launch_is_collected():
    field = np.ones(4, f32).view(type("Field", (np.ndarray,), {}))
    field.step = scale.bind(p, n, field)
    alive = weakref.ref(field)
    del field
    gc.collect()
    assert alive() is None


def test_a_dropped_kernel_is_collected():
    k = Kernel("k", {"x": In[f32]}, "", grid=1)
    k.pack(x)
    alive = weakref.ref(k._signature)
    del k
    gc.collect()
    assert alive() is None


def by_arguments(count):
    k = Kernel("k", {f"x{k}": In[f32, N] for k in range(count)}, "", grid=0)
    return k.bind(*[x] * count)


def by_rank(rank):
    k = Kernel("k", {f"x{k}": In[f32] for k in range(8)}, "", grid=0)
    return k.bind(*[np.zeros([1] * rank, f32)] * 8)


def by_variants(count):
    k = Kernel("k", {"x": In[f32], "C": Const[int]}, "", grid=0)
    for value in range(count):
        k(x, value)
    return k


def by_batch_length(length):
    fresh = copy.copy(scale)  # one that has been used keeps some frames, which would not be counted
    return Batch([fresh.bind(p, n, out) for _ in range(length)])


@pytest.mark.parametrize(
    ("make", "usual"), [(by_arguments, 32), (by_rank, 6), (by_variants, 30), (by_batch_length, 300)]
)
def test_ten_times_as_much_takes_at_most_ten_times_the_memory(make, usual):
    def peak(amount):
        gc.collect()
        tracemalloc.start()
        try:
            make(amount)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    make(usual)
    assert peak(10 * usual) < 12.5 * peak(usual)  # tables and lists grow by doubling
