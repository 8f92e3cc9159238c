"""`DType[U]`, and the element type e8m0."""

import pickle
from typing import Literal, TypeVar

import numpy as np
import pytest

import cubepack
from cubepack import (
    NEW,
    DType,
    In,
    InfoBuilder,
    Kernel,
    Out,
    RawKernel,
    Scalar,
    Vector,
    bf16,
    bool_,
    e4m3,
    e8m0,
    elementwise,
    f16,
    f32,
    f64,
    i8,
    kernel,
    reduction,
    struct,
    u8,
)
from cubepack.symbols import M, T, U
from cubepack.tools import bundle_file

from .producers import DLPackArray

X = np.array([1.5, -2, 3, 40], f32)
Half = TypeVar("Half", f16, bf16)


@elementwise
def cast(x: In[T], out: Out[U] = NEW, dtype: DType[U] = f32):
    return "out = x;"


@reduction(combine="a + b", identity="0")
def total(x: In[T], out: Out[U] = NEW, dtype: DType[U] | None = None):
    return "x"


def converted(backend, values, dtype):
    copy = Kernel("copy", {"x": In[T], "out": Out[U]}, "out[i] = x[i];", over="out")
    backend.run(copy, values, out := np.empty(values.shape, dtype))
    return out


@pytest.mark.parametrize("dtype", [f16, np.dtype(f64), i8])
def test_it_chooses_the_output(backend, dtype):
    np.testing.assert_array_equal(backend.run(cast, X, dtype=dtype), X.astype(dtype), strict=True)


def test_a_class_and_its_dtype_are_one_variant():
    assert cast.explain(X, dtype=bf16) == cast.explain(X, dtype=np.dtype(bf16)) != cast.explain(X)
    assert cast(X, dtype=bf16).dtype == bf16


def test_none_leaves_the_type_to_the_other_arguments():
    total(X, out := np.empty((), f64))
    assert out == total(X, dtype=f64) == 42.5
    with pytest.raises(TypeError, match="out cannot be allocated: no argument gives U"):
        total(X)


def test_it_binds_scalars_and_shared_arrays_and_may_be_a_field(backend):
    @struct
    class Format:
        dtype: DType[U]
        step: Scalar[U]

    @kernel(grid=1, block=1, shared={"kept": ("U", 1)})
    def stored(format: Format, out: Out[f64, M]):
        return "kept[0] = format.step; out(0) = kept[0]; out(1) = sizeof(decltype(format.dtype)::type);"

    backend.run(stored, Format(f16, 0.1), out := np.zeros(2))
    assert out.tolist() == [float(f16(0.1)), 2]


def test_it_works_bound_over_lists_and_after_pickling():
    step = cast.bind(X, dtype=f16)
    assert step().dtype == f16
    assert [each.dtype for each in cast.foreach([X, X], dtype=[f16, f32])] == [f16, f32]
    assert pickle.loads(pickle.dumps(cast))(X.astype(f16)).dtype == f32
    assert pickle.loads(pickle.dumps(total))(X, dtype=f64).dtype == f64


def test_a_bundle_tells_apart_types_that_no_array_shows(tmp_path):
    pytest.importorskip("cuda.bindings")
    size = Kernel("size", {"out": Out[f32], "dtype": DType[U]}, "out[i] = sizeof(U);", over="out")
    with cubepack.export(tmp_path / "bundle", ["sm_90"]):
        for dtype in (f16, np.dtype(f16), f64):
            size.pack(X.copy(), dtype)
    assert len({each.key for each in bundle_file.read(tmp_path / "bundle").entries}) == 2


@pytest.mark.parametrize("given", [float, "f32", None, X, np.longdouble, np.dtype(">f4"), f32(1)], ids=repr)
def test_what_is_no_element_type_is_refused(given):
    with pytest.raises(TypeError, match=r"cast\(\): dtype must be an element type"):
        cast(X, dtype=given)


def test_a_type_that_does_not_suit_the_rest_is_refused():
    with pytest.raises(TypeError, match=r"cast\(\): dtype is f32, but U is f16 from out"):
        cast(X, np.empty(4, f16))
    with pytest.raises(TypeError, match="dtype is f32, but Half must be f16 or bf16"):
        Kernel("halves", {"dtype": DType[Half]}, "", grid=1)(f32)
    with pytest.raises(TypeError, match="must be of a type variable"):
        Kernel("fixed", {"dtype": DType[f32]}, "", grid=1)


def test_every_scale_is_read_exactly(backend):
    scales = np.arange(256, dtype=u8).view(e8m0)
    np.testing.assert_array_equal(converted(backend, scales, f32), scales.astype(f32))


@pytest.mark.parametrize("source", [f32, f64])
def test_a_scale_rounds_its_magnitude_up_and_saturates(backend, source):
    powers = np.ldexp(source(1), np.arange(-127, 128))
    edges = np.array([0, 1e-45, -3, np.inf, np.finfo(source).max, np.nan], source)
    values = np.concatenate([powers, np.nextafter(powers, source(np.inf)), powers * source(0.75), edges])
    expected = [*range(255), *range(1, 255), 254, *range(255), 0, 0, 129, 254, 254, 255]
    assert converted(backend, values, e8m0).view(u8).tolist() == expected


def test_scales_may_be_reduced_and_read_as_vectors(backend):
    scales = np.arange(120, 136, dtype=u8).view(e8m0)
    backend.run(total, scales, summed := np.zeros((), f32))
    assert summed == scales.astype(f32).sum()
    last = Kernel("last", {"x": In[Vector[e8m0, Literal[4]]], "out": Out[f32]}, "out[i] = x[i][3];", over="x")
    backend.run(last, scales, out := np.zeros(4, f32))
    np.testing.assert_array_equal(out, scales[3::4].astype(f32))


def test_a_tuned_kernel_takes_one():
    tuned = cast.autotune({"block": (32, 64)})
    assert [tuned(X, dtype=dtype).dtype for dtype in (f16, f32, f16)] == [f16, f32, f16]


def test_a_quantizer_scales_its_blocks(backend):
    @kernel(over="scales")
    def quantize(x: In[f32, M, T], q: Out[U, M, T], scales: Out[e8m0, M], dtype: DType[U] = e4m3):
        return """
        f32 largest = 0;
        for (Index c = 0; c < T; ++c) largest = max(largest, abs(x(i, c)));
        scales(i) = largest / 448;
        for (Index c = 0; c < T; ++c) q(i, c) = x(i, c) / scales(i);
        """

    x = (np.random.default_rng(0).uniform(1, 2, (5, 32)) * 10.0 ** np.arange(-8, 12, 4)[:, None]).astype(f32)
    backend.run(quantize, x, q := np.empty(x.shape, e4m3), scales := np.empty(5, e8m0))
    np.testing.assert_allclose(q.astype(f32) * scales.astype(f32)[:, None], x, rtol=2**-4)


def test_a_scale_is_the_last_group_of_scalars(backend):
    builder = InfoBuilder(cubepack.AddressType.U32)
    for value, ty in [(3, e8m0), (True, bool_), (e8m0(0.25), e8m0), (0, e8m0), (np.nan, e8m0)]:
        builder.push_scalar(value, ty)
    assert builder.finish() == bytes([1, *[0] * 7, 129, 125, 0, 255, *[0] * 4])
    for value in (-1, 2.0**127 * 1.01, np.inf):
        with pytest.raises(OverflowError, match="does not fit e8m0"):
            builder.push_scalar(value, e8m0)
    scaled = Kernel(
        "scaled", {"s": Scalar[e8m0], "z": Scalar[cubepack.c64], "out": Out[f32]}, "out[i] = s * z.imag();", over="out"
    )
    backend.run(scaled, 3, 2j, out := np.zeros(1, f32))
    assert out == 8


def test_the_name_needs_no_parameter_and_may_be_a_kernels_own(backend):
    named = Kernel("named", {"out": Out[f32]}, "out[i] = e8m0(5) + f32(f16(e8m0(bf16(2))));", over="out")
    own = Kernel("own", {"out": Out[f32]}, "out[i] = e8m0{5}.x;", over="out", preamble="struct e8m0 { int x; };")
    for each, expected in [(named, 10), (own, 5)]:
        backend.run(each, out := np.zeros(1, f32))
        assert out == expected


def test_scales_come_by_dlpack_and_go_to_a_raw_kernel():
    scales = np.array([0.5, 8], e8m0)
    cast(DLPackArray(scales.ctypes.data, (2,), (1,), scales.dtype, (1, 0), scales), out := np.zeros(2, f32))
    assert out.tolist() == [0.5, 8]
    source = "struct Scale { unsigned char x; }; __global__ void k(const Scale* s, float* out) { *out = s[1].x; }"
    RawKernel(source, "k")(1, 1, (scales, out))
    assert out[0] == 130
