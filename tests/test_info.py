import copy
import pickle
import struct

import numpy as np
import pytest

import cubepack
from cubepack import (
    AddressType,
    FastDivmodArgs,
    Info,
    InfoBuilder,
    Metadata,
    ScalarKernelArg,
    SizedInfoField,
    bf16,
    bool_,
    c64,
    e4m3,
    e5m2,
    f16,
    f32,
    f64,
    i8,
    i64,
    u8,
    u32,
    u64,
)

from .vectors import cases

U32, U64 = AddressType.U32, AddressType.U64


def type_named(name):
    return getattr(cubepack, "bool_" if name == "bool" else name)


def packed(value, ty):
    builder = InfoBuilder(U32)
    builder.push_scalar(value, ty)
    return builder.finish()[: np.dtype(ty).itemsize]


@pytest.mark.parametrize("case", cases("info"))
def test_fields_and_bytes_match_cubecl(case):
    builder = InfoBuilder(AddressType(case["address_type"]))
    for arg in case["args"]:
        if arg["kind"] == "scalar":
            builder.push_scalar(arg["value"], type_named(arg["ty"]))
        elif arg["kind"] == "array":
            builder.register_array(arg["buffer_len"], arg["len"])
        else:
            builder.register_tensor(arg["buffer_len"], arg["len"], arg["shape"], arg["strides"])

    def described(field):
        name = next(name for name in cubepack.__all__ if getattr(cubepack, name) is field.ty.type)
        return {"ty": name.rstrip("_"), "size": field.size, "offset": field.offset, "padded_size": field.padded_size()}

    info = builder.info
    assert case["expected"] == {
        "scalars": list(map(described, info.scalars)),
        "sized_meta": info.sized_meta and described(info.sized_meta),
        "has_dynamic_meta": info.has_dynamic_meta,
        "dynamic_meta_offset": info.dynamic_meta_offset,
        "has_info": info.has_info(),
        "bytes": builder.finish().hex(),
    }
    assert builder.finish() == b""


@pytest.mark.parametrize("case", cases("fast_divmod"))
def test_divisor_constants_match_cubecl(case):
    args = FastDivmodArgs(case["divisor"], type_named(case["ty"]))
    assert (args.multiplier, args.shift_right) == (case["multiplier"], case["shift_right"])


def test_info_keeps_the_order_of_its_groups():
    info = Info([ScalarKernelArg(u8, 9), ScalarKernelArg(f32, 1)], Metadata(2, 1), U64)
    assert info.scalars == [SizedInfoField(u8, 9, 0), SizedInfoField(f32, 1, 16)]
    assert (info.sized_meta, info.dynamic_meta_offset) == (SizedInfoField(u64, 7, 24), 80)
    assert not Info().has_info()


def test_metadata_indices():
    meta = Metadata(3, 2)
    fields = ("buffer_len", "len", "rank", "shape_offset", "stride_offset")
    assert [getattr(meta, f"{field}_index")(1) for field in fields] == [1, 4, 7, 9, 11]
    assert meta.static_len() == 12
    with pytest.raises(IndexError, match="no tensor 2"):
        meta.rank_index(2)
    with pytest.raises(ValueError, match="3 tensors"):
        Metadata(2, 3)


def test_values_have_repr_equality_and_copy():
    values = [ScalarKernelArg(bf16, 2), Metadata(2, 1), FastDivmodArgs(7, u64), Info([ScalarKernelArg(f32, 1)])]
    for value in values:
        assert copy.copy(value) == copy.deepcopy(value) == pickle.loads(pickle.dumps(value)) == value
        assert repr(value).startswith(type(value).__name__ + "(")
        assert values.count(value) == 1
    assert Metadata(2, 1) != Metadata(2, 2)


def test_negative_strides_are_twos_complement_and_complex_is_two_floats():
    builder = InfoBuilder(U32)
    builder.push_scalar(1 + 2j, c64)
    builder.register_tensor(4, 4, (4,), (-1,))
    assert builder.finish() == struct.pack("<2f5I4xIi", 1, 2, 4, 4, 1, 0, 1, 4, -1)


@pytest.mark.parametrize(
    "args", [(2**32, 1, (), ()), (1, -1, (), ()), (1, 1, (2**32,), (1,)), (1, 1, (1,), (-(2**31) - 1,))]
)
def test_a_value_that_does_not_fit_its_word_is_refused_and_adds_nothing(args):
    builder = InfoBuilder(U32)
    with pytest.raises(OverflowError, match="does not fit"):
        builder.register_tensor(*args)
    assert builder.finish() == b""


@pytest.mark.parametrize("ty", [f16, bf16, e4m3, e5m2])
def test_narrow_scalars_round_to_nearest_even_once(ty):
    bits = np.arange(2 ** (8 * np.dtype(ty).itemsize - 1), dtype=f"u{np.dtype(ty).itemsize}")
    with np.errstate(invalid="ignore"):
        values = bits.view(ty).astype(f64)
    values = values[np.isfinite(values)]
    for k in range(0, len(values) - 1, 1 if len(values) < 200 else 61):
        middle = (values[k] + values[k + 1]) / 2
        tries = {values[k]: k, np.nextafter(middle, 0): k, middle: k + k % 2, np.nextafter(middle, np.inf): k + 1}
        for value, nearest in tries.items():
            assert packed(value, ty) == bits[nearest].tobytes()
    assert np.frombuffer(packed(-1.5, ty), ty)[0] == -1.5
    assert np.isnan(np.frombuffer(packed(float("nan"), ty), ty)[0])


def test_a_large_integer_is_rounded_to_f32_once():
    assert packed(2**60 + 2**36 + 1, f32) == f32(2**60 + 2**37).tobytes()


@pytest.mark.parametrize(
    ("value", "ty", "error"),
    [
        (128, i8, OverflowError), (-1, u32, OverflowError), (2**63, i64, OverflowError), (2**64, u64, OverflowError),
        (2, bool_, OverflowError), (1e39, f32, OverflowError), (65520.0, f16, OverflowError),
        (float("inf"), e4m3, OverflowError), (10**400, f64, OverflowError), (2.0, i64, TypeError),
        (1j, f32, TypeError), ("1", f32, TypeError), (np.ones(1), f32, TypeError), (1, float, TypeError),
    ],
)  # fmt: skip
def test_a_scalar_that_does_not_suit_its_type_is_refused(value, ty, error):
    with pytest.raises(error):
        packed(value, ty)
