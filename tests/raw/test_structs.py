"""Structs, vectors and CArray: what would be misread is refused, or warned of."""

import ctypes
import warnings

import numpy as np
import pytest

import cubepack

from .sources import FLOAT4

f32, i32 = np.float32, np.int32

STRUCTS = """
#include <cuda_fp16.h>
struct Pair { float weight; int count; };
extern "C" __global__ void k(double* out, const Pair* pairs, const float3* points, float3 v, Pair one,
                             uchar4 color, const __half2* halves) {
    out[0] = pairs[1].weight * pairs[1].count, out[1] = points[1].x, out[2] = v.x + 10 * v.z;
    out[3] = one.weight * one.count, out[4] = color.y;
}"""
PAIR = np.dtype("f4,i4")


class Point(ctypes.Structure):
    _fields_ = [(axis, ctypes.c_float) for axis in "xyz"]


class Pair(ctypes.Structure):
    _fields_ = [("weight", ctypes.c_float), ("count", ctypes.c_int)]


class Swapped(ctypes.BigEndianStructure):
    _fields_ = Pair._fields_


def structs(array=np.asarray, **changes):
    given = {"out": array(np.zeros(5)), "pairs": array(np.array([(0, 0), (1.5, 4)], PAIR).view(np.uint8))}
    given |= {"points": array(np.arange(6, dtype=f32)), "v": Point(1, 2, 3), "one": Pair(0.5, 3)}
    return tuple({**given, "color": np.uint32(0x0700), "halves": array(np.zeros(2, "f2")), **changes}.values())


@pytest.mark.filterwarnings("error")
def test_ctypes_structures_go_by_value(backend):
    args = structs()
    backend.run(cubepack.RawKernel(STRUCTS, "k"), 1, 1, args)
    assert args[0].tolist() == [6, 3, 31, 1.5, 7]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "changes",
    [
        {"pairs": np.array([(0, 0), (1.5, 4)], PAIR)},
        {"points": np.arange(6, dtype=f32).view("f4,f4,f4")},
        {"points": np.arange(6, dtype=f32).view(np.uint8)},
        {"points": np.arange(6, dtype=f32).view(np.complex64)},
        {"v": np.array([1, 2, 3], f32)},
        {"v": np.array([1, 2, 3], f32).view([("xy", "f4", 2), ("z", "f4")])},
        {"v": np.array([1, 2, 3], f32).view("V12")},
        {"v": (ctypes.c_float * 3)(1, 2, 3)},
        {"color": np.array([0, 7, 0, 0], np.int8)},
    ],
)
def test_what_holds_the_right_bytes_passes_in_silence(changes):
    args = structs(**changes)
    cubepack.RawKernel(STRUCTS, "k")(1, 1, args)
    assert args[0].tolist() == [6, 3, 31, 1.5, 7]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"v": np.array([1, 2, 3], i32)}, r"args\[3\] \(float3\) has components of float32, not of int32"),
        ({"v": np.zeros((), "f4,f4,i4")}, "components of float32, not of int32"),
        ({"v": (ctypes.c_int * 3)()}, "components of float32, not of int32"),
        ({"color": f32(1)}, "components of uint8, not of float32"),
        ({"one": Point()}, r"args\[4\] \(Pair\) takes 8 bytes, but Point has 12"),
        ({"one": Swapped()}, "byte-swapped"),
    ],
)
def test_a_value_that_would_be_misread_is_refused(backend, changes, message):
    kernel = cubepack.RawKernel(STRUCTS, "k")
    kernel(1, 1, structs(backend.array))
    for _ in range(2):
        with pytest.raises(TypeError, match=message):
            kernel(1, 1, structs(backend.array, **changes))


@pytest.mark.parametrize("dtype", [np.dtype("f4,i8"), np.dtype("f4,i8", align=True)])
def test_records_of_another_size_are_refused(backend, dtype):
    xp = np if backend.name == "cpu" else pytest.importorskip("cupy", "14", "CuPy 13 cannot hold records")
    kernel = cubepack.RawKernel(STRUCTS, "k")
    kernel(1, 1, structs(backend.array, pairs=xp.ndarray(2, PAIR)))
    with pytest.raises(TypeError, match=rf"args\[1\] \(const Pair\*\) .* 8 bytes, but .* have {dtype.itemsize}"):
        kernel(1, 1, structs(backend.array, pairs=xp.ndarray(2, dtype)))


@pytest.mark.parametrize("points", [np.zeros(6), np.zeros(6, "i4"), np.zeros(2, FLOAT4), np.zeros(2, "f4,i4,f4")])
def test_another_type_for_a_vector_pointer_is_refused(points):
    kernel = cubepack.RawKernel(STRUCTS, "k")
    with pytest.raises(TypeError, match=r"args\[2\] \(const float3\*\) points to vectors of float32"):
        kernel(1, 1, structs(points=points))


def test_a_vector_of_integers_moves_floats_with_one_warning_and_refuses_other_integers(backend):
    copy = cubepack.RawKernel("__global__ void copy(const int2* x, int2* out) { *out = *x; }", "copy")
    halves, out = np.arange(4, dtype="f2"), backend.array(np.zeros(8, "u1"))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            copy(1, 1, (backend.array(halves), out))
    (warning,) = caught
    assert "args[0] (const int2*) points to vectors of int32" in str(warning.message)
    assert warning.filename == __file__
    if backend.executes:
        assert backend.numpy(out).tobytes() == halves.tobytes()
    with pytest.raises(TypeError, match="holds int64"):
        copy(1, 1, (backend.array(np.zeros(2, "i8")), out))


@pytest.mark.cpu
def test_words_may_pack_small_vectors():
    green = cubepack.RawKernel("__global__ void green(const uchar4* pixels, int* out) { *out = pixels[1].y; }", "green")
    with pytest.warns(UserWarning, match="holds uint32"):
        green(1, 1, (np.array([0, 0x0700], "u4"), out := np.zeros(1, i32)))
    assert out[0] == 7


def test_a_bound_launch_keeps_the_structure_as_it_was():
    args = structs()
    bound = cubepack.RawKernel(STRUCTS, "k").bind(1, 1, args)
    args[3].x = 100
    bound.update({4: Pair(2, 2)})
    bound()
    assert args[0][2:4].tolist() == [31, 4]


CARRAYS = """
#include <cupy/carray.cuh>
struct Pair { float weight; int count; };
extern "C" __global__ void copy(CArray<const float, 2> x, CArray<float, 1, true, true> flat,
                                CArray<long long, 0, true> last) {
    CUPY_FOR(i, x.size()) flat[i] = x[i];
    const ptrdiff_t corner[] = {x.shape()[0] - 1, 0};
    if (threadIdx.x == 0) last[0] = x[corner] + 100 * x.strides()[1];
}
extern "C" __global__ void weigh(CArray<Pair, 1> pairs) { pairs[threadIdx.x].weight *= pairs[threadIdx.x].count; }"""


def test_a_carray_sees_the_strides(both):
    library, xp, _ = both
    x = xp.asarray(np.arange(12, dtype=f32).reshape(3, 4))[::-1, ::2].T
    flat, last = xp.asarray(np.zeros(6, f32)), xp.asarray(np.zeros((), np.int64))
    library.RawKernel(CARRAYS, "copy")((1,), (4,), (x, flat, last))
    assert (flat.tolist(), last.tolist()) == ([8, 4, 0, 10, 6, 2], 10 - 1600)


def test_a_carray_is_laid_out_as_cupy_does(cuda, launched):
    import cupy

    args = (cupy.empty((3, 4), f32)[::-1, ::2].T, cupy.empty(6, f32), cupy.empty((), np.int64))
    ours, theirs = (launched(library.RawKernel(CARRAYS, "copy"), (1,), (4,), args) for library in (cubepack, cupy))
    assert ours == theirs


@pytest.mark.parametrize(
    ("position", "value", "error", "message"),
    [
        (0, np.zeros((2, 2)), TypeError, "array of float32, not of float64"),
        (0, np.zeros(4, f32), ValueError, "must have 2 axes, not 1"),
        (0, None, TypeError, "must be an array, not NoneType"),
        (1, np.zeros(8, f32)[::2], ValueError, "must be C-contiguous"),
        (1, np.lib.stride_tricks.as_strided(np.zeros(1, f32), (2**30,), (4,)), ValueError, "32-bit indexing"),
        (1, np.frombuffer(bytes(16), f32), ValueError, "read-only"),
    ],
)
def test_an_array_that_a_carray_would_misread_is_refused(position, value, error, message):
    args = [np.broadcast_to(f32(1), (2, 2)), np.zeros(4, f32), np.zeros((), np.int64)]
    args[position] = value
    with pytest.raises(error, match=rf"args\[{position}\] \(CArray<.*{message}"):
        cubepack.RawKernel(CARRAYS, "copy")(1, 1, args)


def test_a_carray_of_records_bound_or_laid_out_by_hand():
    weigh, pairs = cubepack.RawKernel(CARRAYS, "weigh"), np.array([(1, 2), (1, 3), (1, 5)], PAIR)
    weigh.bind(1, 2, (pairs[::-2],))()
    weigh(1, 1, (np.array((pairs[1:].ctypes.data, 1, 1, 8), "u8,i8,i8,i8"),), device="cpu")
    assert pairs["f0"].tolist() == [2, 3, 5]
    for wrong in (np.zeros(2, "f4,i8"), np.zeros(2, f32)):
        with pytest.raises(TypeError, match=f"items of 8 bytes, but .* have {wrong.itemsize}"):
            weigh(1, 1, (wrong,))
