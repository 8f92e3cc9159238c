"""Each rule of cuTensorMapEncodeTiled, on both sides of its limit, for both back ends.

Nothing is launched, so an array may describe far more memory than it has.
"""

import ctypes
from typing import Annotated

import numpy as np
import pytest

from cubepack import Const, In, Out, TensorMap, bf16, c64, e4m3, elementwise, f16, f32, kernel, reduction
from cubepack._native.arrays.readers import Loan
from cubepack.symbols import M, N, T

from .programs import run_python, with_driver
from .tensor_maps import TYPES, Seen, address_of, aligned_zeros, raw_show, seen_by_cpu, seen_by_recorder, show

PLAIN = {"dtype": f16, "shape": (64, 256), "strides": (512,), "offset": 0, "box": (8, 16)}
CUBE = {"shape": (4, 8, 16), "strides": (256, 32), "box": (2, 4, 16)}
NAMED_TYPES = ("u1", "u2", "u4", "i4", "u8", "i8", "f4", "f8", bf16)
WIDE_CUBE = CUBE | {"interleave": 32, "swizzle": 32}


def of_rank(rank):
    strides = tuple(16 * 8**d for d in range(rank - 1))[::-1]
    return {"shape": (8,) * rank, "strides": strides, "box": ((2,) * 5 + (8,))[6 - rank :]}


FITTING = {
    "plain": {},
    "offset 16": {"offset": 16},
    **{f"rank {rank}": of_rank(rank) for rank in (1, 5)},
    **{np.dtype(ty).name: {"dtype": ty, "shape": (64, 64)} for ty in NAMED_TYPES},
    "extent 2^32": {"shape": (2**32, 256)},
    "stride 528": {"strides": (528,)},
    "stride 2^40 - 16": {"strides": (2**40 - 16,)},
    **{f"box {box}": {"box": box} for box in ((1, 16), (256, 16), (8, 8), (8, 256), (256, 256))},
    **{f"steps {steps}": {"steps": steps} for steps in ((8, 1), (1, 2))},
    **{f"swizzle {span}": {"swizzle": span, "box": (8, span // 2)} for span in (32, 64, 128)},
    "a box narrower than its swizzle": {"swizzle": 128},
    "interleave 16": CUBE | {"interleave": 16},
    "interleave 32": WIDE_CUBE,
    **{f"l2_promotion {size}": {"l2_promotion": size} for size in (64, 128, 256)},
    "nan_fill": {"nan_fill": True},
}
REFUSED = [
    ({"offset": 8}, "starts 8 bytes past a multiple of 16, .* 4 further along axis 1 would fit"),
    (of_rank(0), "a box of 0 axes, but must have 1 to 5"),
    (of_rank(6), "a box of 6 axes, but must have 1 to 5"),
    ({"box": (16,)}, r"has rank 2, but its tensor map's box \(16,\) needs rank 1"),
    ({"shape": (0, 256)}, r"0 elements along axis 0, .* takes 1 to 2\^32"),
    ({"shape": (2**32 + 1, 256)}, r"4294967297 elements along axis 0, .* takes 1 to 2\^32"),
    ({"strides": (520,)}, "stride of 520 bytes along axis 0, .* multiple of 16; 264 elements would fit"),
    ({"strides": (2**40,)}, r"along axis 0, but its tensor map needs less than 2\^40"),
    *(
        ({"strides": (n,)}, f"stride of {n} bytes along axis 0, .* at least the 512 .* copy would")
        for n in (0, 256, -512)
    ),
    (CUBE | {"strides": (32, 128)}, r"32 bytes along axis 0, .* at least the 1024 .* order \(1, 0, 2\) would fit"),
    ({"strides": (2, 128)}, r"stride of 64 elements along axis 1, .* stride of 1; .* order \(1, 0\) would fit"),
    ({"strides": (1024, 4)}, "stride of 2 elements along axis 1, .* stride of 1; a contiguous copy would fit"),
    *(({"box": (n, 16)}, f"a box of {n} along axis 0, but 1 to 256 would fit") for n in (0, 257, 2**64)),
    ({"box": (8, 264)}, "a box of 264 along axis 1, but 1 to 256 would fit"),
    ({"box": (8, 4)}, "a box of 4 along axis 1, which is 8 bytes of f16, .* 16 bytes; 8 would fit"),
    ({"box": (8, 12)}, "a box of 12 along axis 1, .* 8 or 16 would fit"),
    ({"box": ("BM", 16)}, "names 'BM', but only a decorated kernel has constants"),
    *(({"steps": (n, 1)}, f"a step of {n} along axis 0, but 1 to 8 would fit") for n in (0, 9)),
    *(({"steps": (1, n)}, f"a step of {n} along axis 1, but 1 to 8 would fit") for n in (0, 9)),
    ({"steps": (1,)}, "has 1 steps, but needs one for each of its box's 2 axes"),
    *(({"swizzle": n, "box": (8, n // 2 + 8)}, f"along axis 1, .* up to {n // 2} would fit") for n in (32, 64, 128)),
    ({"swizzle": 3}, r"swizzle=3, but that must be one of \(0, 32, 64, 128\) bytes"),
    ({"interleave": 8}, r"interleave=8, but that must be one of \(0, 16, 32\) bytes"),
    ({"l2_promotion": 32}, r"l2_promotion=32, but that must be one of \(0, 64, 128, 256\) bytes"),
    ({"interleave": 16}, "is interleaved and has 2 axes, but needs 3 to 5"),
    (WIDE_CUBE | {"swizzle": 64}, "only swizzle=32 goes with that"),
    (WIDE_CUBE | {"strides": (384, 48)}, "48 bytes along axis 1, .* multiple of 32; 32 elements would fit"),
    (WIDE_CUBE | {"offset": 16}, "starts 16 bytes past a multiple of 32"),
    ({"dtype": "u2", "nan_fill": True}, "nan_fill, which needs one of f16, f32, f64, bf16, but the array holds u16"),
    ({"dtype": e4m3, "nan_fill": True}, "nan_fill, .* but the array holds e4m3"),
]


def mapped(backend, changes):
    """The spec, an array with the case's layout, and its address."""
    case = PLAIN | changes
    dtype, shape, strides, offset = (case.pop(key) for key in ("dtype", "shape", "strides", "offset"))
    dtype, memory = np.dtype(dtype), backend.array(aligned_zeros((256,), "u1"))
    strides = (*strides, dtype.itemsize)[: len(shape)]
    address, device = address_of(memory) + offset, -1 if backend.name == "cpu" else 0
    return TensorMap(**case), Loan(address, shape, strides, dtype, device, True, keepalive=memory), address


def seen(backend, spec, array):
    parameter = bytes(spec.of(array))
    if backend.name == "cuda":
        pytest.skip("the driver has accepted it, and its bytes are opaque")
    return seen_by_cpu(parameter) if backend.name == "cpu" else seen_by_recorder(parameter)


@pytest.mark.parametrize("name", FITTING)
def test_what_the_driver_allows_is_encoded(backend, name):
    case = PLAIN | FITTING[name]
    spec, array, address = mapped(backend, case)
    dtype = np.dtype(case["dtype"])
    element = "bf16" if dtype == bf16 else f"{dtype.kind}{8 * dtype.itemsize}"
    options = {key: case[key] for key in Seen._field_defaults if key in case}
    steps = case.get("steps", (1,) * len(case["box"]))
    expected = Seen(address, case["shape"], case["strides"], case["box"], steps, element, **options)
    assert seen(backend, spec, array) == expected


@pytest.mark.parametrize(("changes", "message"), REFUSED)
def test_a_refusal_names_the_array_the_axis_and_what_would_fit(backend, changes, message):
    spec, array, _ = mapped(backend, changes)
    with pytest.raises(ValueError, match=rf"^show\(\): args\[0\] \(CUtensorMap\w*\).*{message}"):
        raw_show((1,), (16,), (spec.of(array), backend.array(np.zeros(16, "u8"))))


@pytest.mark.parametrize(("dtype", "moved_as"), [("i1", "u8"), ("?", "u8"), (e4m3, "u8"), ("i2", "u16")])
def test_a_type_that_the_driver_has_no_name_for_travels_by_its_size(backend, dtype, moved_as):
    assert seen(backend, *mapped(backend, {"dtype": dtype})[:2]).type == moved_as


@pytest.mark.parametrize("dtype", [c64, np.dtype([("x", "f4"), ("y", "f4")])])
def test_complex_numbers_and_records_are_refused(dtype):
    with pytest.raises(TypeError, match=r"show\(\): a has dtype .*, which a tensor map cannot hold"):
        show(aligned_zeros((8, 16), dtype), np.zeros(16, "u8"))


@pytest.mark.parametrize("stride", [0, 2, -6, 2**50])
def test_the_stride_of_an_axis_of_one_element_does_not_matter(backend, stride):
    row = seen(backend, *mapped(backend, {"shape": (1, 20), "strides": (stride,)})[:2])
    column = seen(backend, *mapped(backend, {"shape": (5, 1), "strides": (16, stride)})[:2])
    middle = seen(backend, *mapped(backend, CUBE | {"shape": (4, 1, 9), "strides": (32, stride)})[:2])
    assert (row.strides, column.strides, middle.strides) == ((48,), (16,), (32, 32))


def test_what_we_allow_is_what_the_driver_allows(recorder):
    """Both follow cuda.h. The driver is asked directly here, so a rule of ours that is too strict shows too."""
    import cupy

    driver, random = ctypes.CDLL("libcuda.so.1"), np.random.default_rng(0)
    memory, room, verdicts = cupy.zeros(256, "u1"), aligned_zeros((128,), "u1"), []

    def pick(*choices, count=None):
        """Mostly the first."""
        weights = np.array([4 * len(choices)] + [1] * len(choices[1:]))
        return np.array(choices)[random.choice(len(choices), count, p=weights / weights.sum())].tolist()

    for _ in range(3000):
        rank, kind = pick(3, 1, 2, 4, 5, 6), int(random.integers(9))
        dtype = np.dtype(f"{TYPES[kind][0]}{int(TYPES[kind][1:]) // 8}")
        shape, strides = pick(16, 2, 7, 0, count=rank), [dtype.itemsize]
        for extent in shape[:0:-1]:
            strides.insert(0, strides[0] * extent + pick(0, 8, 16, 32, -32))
        box, steps = pick(16, 1, 4, 32, 256, 257, count=rank), pick(1, 8, 9, count=rank)
        swizzle, interleave, fill, offset = pick(0, 1, 2, 3), pick(0, 1, 2), pick(0, 1), pick(0, 8, 16)
        rows = [(shape, "u8"), (strides[:-1], "i8"), (box, "u4"), (steps, "u4")]
        status = driver.cuTensorMapEncodeTiled(
            *(room.ctypes, kind, rank, ctypes.c_size_t(memory.data.ptr + offset)),
            *(np.array([*row[::-1], 0], ty).ctypes for row, ty in rows),
            *(interleave, swizzle, 0, fill),
        )
        spec = TensorMap(box, swizzle and 16 << swizzle, steps, 16 * interleave, nan_fill=fill)
        try:
            ours = bytes(spec.of(Loan(memory.data.ptr + offset, shape, strides, dtype, 0, True)))
        except ValueError:
            ours = None
        assert ours == (None if status else room.tobytes()), (spec, shape, strides, offset)
        verdicts.append(ours is None)
    assert 0.2 < np.mean(verdicts) < 0.9


def test_a_device_before_hopper_is_named(recorder):
    program = """
import cupy, pytest
from cubepack import BackendError, TensorMap
from tests import recorder
recorder.set_attribute(75, 8)
with pytest.raises(BackendError, match="array has a tensor map, which needs compute capability 9.0, but the device is"):
    bytes(TensorMap(16).of(cupy.empty(64, "f4")))"""
    run_python("-c", with_driver(program))


def test_the_wide_window_that_an_older_driver_gives_a_small_array_on_blackwell_is_taken_back(recorder):
    program = """
import cupy
from cubepack import TensorMap
from tests import recorder
recorder.set_attribute(75, 10)
x = cupy.empty((129, 1024), "u1")
print([bytes(TensorMap((8, 16)).of(each))[10] >> 5 & 1 for each in (x[:127], x[:128, :1008], x[:128], x[:, :16])])"""
    assert run_python("-c", with_driver(program)) == "[0, 0, 1, 1]\n"


def test_a_definition_is_refused_for_what_no_array_could_mend():
    def define(annotation, decorator=kernel(grid=1)):  # noqa: B008
        def k(a, count: int, out: Out[T], BM: Const[int] = 8):
            return ""

        k.__annotations__["a"] = annotation
        return decorator(k)

    matrix, spec = In[T, M, N], TensorMap((8, 16))
    for annotation, error, message in [
        (Annotated[matrix, TensorMap((300, "BM"))], ValueError, "a's tensor map has a box of 300 along axis 0"),
        (Annotated[matrix, TensorMap(16)], ValueError, "a has rank 2, but its tensor map's box"),
        (Annotated[matrix, TensorMap(("M", 16))], ValueError, "a's tensor map 'M' varies by launch"),
        (Annotated[matrix, TensorMap((8, 16), steps=("count", 1))], ValueError, "'count' varies by launch"),
        (Annotated[matrix, TensorMap(("BN", 16))], ValueError, "a's tensor map 'BN' uses BN"),
        (Annotated[matrix, "F", spec], TypeError, "a tensor map runs along the last axis"),
        (Annotated[matrix, spec, TensorMap((4, 16))], TypeError, "a has 2 tensor maps"),
    ]:
        with pytest.raises(error, match=rf"k\(\): .*{message}"):
            define(annotation)
    for decorator in (kernel(over="out"), elementwise, reduction(combine="a + b", identity="0")):
        with pytest.raises(TypeError, match=r"k\(\): a has a tensor map, whose copies need barriers.* use grid="):
            define(Annotated[In[T], spec], decorator)
    with pytest.raises(TypeError, match=r"TensorMap\(\): each extent of box must be an int, not float"):
        TensorMap((8.0, 16))


def test_a_constant_that_does_not_fit_is_refused_at_the_call():
    with pytest.raises(ValueError, match=r"show\(\): a's tensor map has a box of 512 along axis 0"):
        show(aligned_zeros((8, 16), f32), np.zeros(16, "u8"), ROWS=512)
