"""Arguments that look hostile, but that ordinary programs make."""

import decimal
import enum
import fractions
import math
import warnings

import numpy as np
import pytest

import cubepack
from cubepack import (
    AddressType,
    Batch,
    Const,
    In,
    InfoBuilder,
    Kernel,
    KernelLauncher,
    Out,
    Scalar,
    f32,
    kernel,
)
from cubepack.symbols import N

from ..producers import DLPackArray


@kernel(over="out")
def scale(a: Scalar[f32], x: In[f32], out: Out[f32]) -> str:
    return "out[i] = a * x[i];"


class Meddler:
    """A number that does something each time it is read."""

    def __init__(self, action, value=2):
        self.action, self.value = action, value

    def __index__(self):
        self.action()
        return self.value


class Lender:
    """A DLPack producer that does something each time it is read."""

    def __init__(self, action, array):
        self.action, self.array = action, array

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, stream=None, **options):
        self.action()
        return self.array.__dlpack__()


class Liar(np.ndarray):
    shape, strides, dtype, size = (10**9,), (4,), np.dtype("f8"), 10**9


def throw(error):
    def action():
        raise error

    return action


def four():
    return np.arange(4, dtype=f32)


def matrix():
    with warnings.catch_warnings(action="ignore"):
        return np.matrix([[0, 2], [1, 3]], f32).T


def foreign(shape, strides):
    owner = four()
    return DLPackArray(owner.ctypes.data, shape, strides, f32, (1, 0), owner)


@pytest.mark.parametrize(
    "make",
    [
        matrix,
        lambda: four().view(Liar),
        lambda: four().view(np.recarray),
        lambda: np.frombuffer(four().tobytes(), f32),
        lambda: four().view(np.dtype(f32, metadata={"unit": "m"})),
        lambda: four().view(np.dtype(f32).newbyteorder("<")),
        lambda: np.rec.fromarrays([four(), -four()])["f0"],
        lambda: four().reshape((1,) * 63 + (4,)),
        lambda: Lender(lambda: None, four()),
    ],
)
def test_an_unusual_array_is_read_by_its_memory(make):
    out = np.zeros(4, f32)
    scale(2, make(), out)
    assert out.tolist() == [0, 2, 4, 6]


@pytest.mark.parametrize(
    ("make", "error", "cause"),
    [
        (lambda: np.ma.masked_less(four(), 1), TypeError, "masked"),
        (lambda: np.ma.masked, TypeError, "masked"),
        (lambda: four().astype(">f4"), TypeError, "byte-swapped"),
        (lambda: np.zeros(17, "u1")[1:].view(f32), ValueError, "misaligned"),
        (lambda: np.zeros(4, [("a", "f4"), ("b", "u1")])["a"], ValueError, "misaligned"),
        *((lambda t=t: np.zeros(4, t), TypeError, "dtype") for t in ("O", "U1", "V4", "M8[s]", "T", "O,f4")),
        (lambda: [0.0, 1.0, 2.0, 3.0], TypeError, "must be an array"),
        (lambda: memoryview(four()), TypeError, "must be an array"),
        (lambda: np.float32(1), TypeError, "must be an array"),
        (lambda: None, TypeError, "must be an array"),
        (lambda: cubepack.NEW, TypeError, "must be an array"),
        (lambda: foreign((-4,), (1,)), ValueError, "no memory can hold"),
        (lambda: foreign((4,), (2**62,)), ValueError, "no memory can hold"),
        (lambda: foreign((0, 2**40, 2**40), None), ValueError, "no memory can hold"),
        (lambda: Lender(throw(BufferError("not now")), four()), BufferError, "not now"),
        (lambda: Lender(throw(KeyboardInterrupt("stop")), four()), KeyboardInterrupt, "stop"),
    ],
)  # fmt: skip
def test_a_refused_array_writes_nothing_and_spoils_nothing(make, error, cause):
    out = np.zeros(4, f32)
    bound, launcher = scale.bind(2, four(), out), KernelLauncher(AddressType.U32)
    launcher.register_scalar(3, f32)
    for attempt in (
        lambda: scale(1, make(), out),
        lambda: scale.bind(1, make(), out),
        lambda: bound.update(a=5, x=make()),
        lambda: launcher.register_tensor(make()),
    ):
        with pytest.raises(error, match=cause):
            attempt()
    assert not out.any()

    bound()
    assert out.tolist() == [0, 2, 4, 6]
    launcher.register_tensor(four())
    launcher.register_tensor(out)
    launcher.launch(scale.lower(3, four(), out), 1)
    assert out.tolist() == [0, 3, 6, 9]


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("f32", math.nan, math.nan),
        ("f16", -math.inf, -math.inf),
        ("f32", -0.0, -0.0),
        ("f32", 1e-60, 0.0),
        ("f32", 2**100, 2.0**100),
        ("f32", 2**60 + 2**36 + 1, 2.0**60 + 2.0**37),  # rounding through a double would give 2^60
        ("f64", type("Metres", (float,), {})(1.5), 1.5),
        ("f64", type("Single", (np.float32,), {})(1.5), 1.5),
        ("f64", np.longdouble(1.5), 1.5),
        ("u64", 2**64 - 1, 2**64 - 1),
        ("i8", enum.IntEnum("Level", {"LOW": -3}).LOW, -3),
        ("i8", np.uint64(127), 127),
        ("i32", Meddler(lambda: None, 7), 7),
        ("f32", 1e39, OverflowError),
        ("f64", 10**400, OverflowError),
        ("e4m3", math.inf, OverflowError),
        ("i64", 2**63, OverflowError),
        ("u64", -1, OverflowError),
        ("u64", 2**64, OverflowError),
        pytest.param("i32", -(10**5000), OverflowError, id="too long to print"),
        ("bool_", 2, OverflowError),
        ("i32", math.nan, TypeError),
        ("i32", 2.0, TypeError),
        ("f32", 1j, TypeError),
        ("f32", "1", TypeError),
        ("f32", fractions.Fraction(1, 2), TypeError),
        ("f32", decimal.Decimal(1), TypeError),
        ("i64", np.timedelta64(1, "s"), TypeError),
        ("i64", np.array(1), TypeError),
        ("i32", Meddler(lambda: None, "7"), TypeError),
        ("i32", Meddler(throw(ZeroDivisionError)), ZeroDivisionError),
    ],
)
def test_an_unusual_number_is_packed_exactly_or_refused(name, value, expected):
    ty = getattr(cubepack, name)
    k, builder = Kernel("k", {"n": Scalar[ty]}, "", grid=1), InfoBuilder(AddressType.U32)
    if isinstance(expected, type):
        for attempt in (k.pack, lambda value: builder.push_scalar(value, ty)):
            with pytest.raises(expected):
                attempt(value)
        value = expected = 1
    builder.push_scalar(value, ty)
    assert k.pack(value) == builder.finish() == np.array(expected, ty).tobytes().ljust(8, b"\0")


def test_a_class_that_claims_to_equal_ndarray_is_not_read_as_one():
    class Agreeable(type):
        def __eq__(cls, other):
            return True

        def __hash__(cls):
            return hash(np.ndarray)

    class Unhashable(type):
        __hash__ = None

    scale.pack(1, four(), four())
    with pytest.raises(TypeError, match="x must be an array"):
        scale.pack(1, Agreeable("Impostor", (), {})(), four())
    x = four().view(Unhashable("Odd", (np.ndarray,), {}))
    assert scale.pack(1, x, four()) == scale.pack(1, four(), four())


def test_classes_that_come_and_go_are_never_confused():
    k = Kernel("k", {"x": In[f32]}, "", grid=1)
    expected = k.pack(four())
    for _ in range(1200):
        assert k.pack(four().view(type("Array", (np.ndarray,), {}))) == expected
        with pytest.raises(TypeError, match="must be an array"):
            k.pack(type("Other", (), {})())


def test_an_argument_may_call_the_kernel_that_is_reading_it():
    k = Kernel("k", {"x": In[f32, N], "n": int, "C": Const[int]}, "", grid=1)
    inner = Meddler(lambda: [k.pack(np.zeros(9, f32), 0, value) for value in range(40)])
    assert k.pack(four(), inner, inner) == k.pack(four(), 2, 2)


def test_a_struct_may_drop_an_array_that_the_call_has_read():
    @cubepack.struct
    class Pair:
        x: In[f32]
        n: int

    k = Kernel("k", {"p": Pair, "out": Out[f32]}, "out[i] = p.n * p.x[i];", over="out")
    pair, out = Pair(np.ones(1 << 16, f32), 0), np.zeros(1 << 16, f32)
    pair.n = Meddler(lambda: vars(pair).clear())
    k(pair, out)
    assert (out == 2).all()


@pytest.mark.parametrize("wrap", [lambda bound: bound, lambda bound: Batch([bound])])
def test_a_bound_launch_may_be_updated_while_it_reads_its_arrays(wrap):
    out, x = np.zeros(4, f32), Lender(lambda: None, four())
    launch = wrap(bound := scale.bind(2, x, out))
    x.action = lambda: bound.update(a=3, x=four())
    launch()
    assert out.tolist() in ([0, 2, 4, 6], [0, 3, 6, 9])
    launch()
    assert out.tolist() == [0, 3, 6, 9]


@pytest.mark.parametrize("change", [lambda to: to.register_scalar(1, f32), lambda to: to.register_tensor(four())])
def test_a_launcher_that_changes_in_mid_launch_launches_nothing(change):
    out, launcher = np.zeros(4, f32), KernelLauncher(AddressType.U32)
    launcher.register_scalar(3, f32)
    launcher.register_tensor(four())
    launcher.register_tensor(out)
    with pytest.raises((TypeError, ValueError), match="launcher"):
        launcher.launch(scale.lower(3, four(), out), Meddler(lambda: change(launcher)))
    assert not out.any()


def test_inputs_that_broadcast_past_64_bits_are_refused():
    @cubepack.elementwise
    def add(x: In[f32], y: In[f32], out: Out[f32]) -> str:
        return "out = x + y;"

    row = np.broadcast_to(f32(1), (1, 2**32))
    for out in (np.zeros((0, 0), f32), np.zeros((1, 1), f32)):
        with pytest.raises(ValueError, match="broadcast"):
            add(row, row.T, out)


def test_records_are_refused_where_numbers_are_wanted():
    with pytest.raises(TypeError, match="dtype"):
        scale(1, np.zeros(4, "f4,f4"), np.zeros(4, f32))
