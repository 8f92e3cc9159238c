"""What knowing the parameter types adds: conversions, and refusals."""

import warnings

import numpy as np
import pytest

import cubepack

from ..producers import DLPackArray
from .sources import AXPY, FLOAT4, PARTICLE, RECORDS

f32 = np.float32

KINDS = """
enum class Mode : unsigned char { off, on };
struct Opaque;
__global__ void norm(long long* out, Mode mode, size_t big, unsigned* bits, const float (*rows)[2],
                     volatile char* bytes, Opaque*, float2* pairs) {
    out[0] = int(mode), out[1] = big >> 60, out[2] = *bits, out[3] = rows[1][0], out[4] = *bytes + pairs->y;
}"""


def kinds(**changes):
    given = {"out": np.zeros(5, np.int64), "mode": 1, "big": 2**63, "bits": np.array([-1], np.int32)}
    given |= {"rows": np.array([[0, 1], [2, 3]], f32), "bytes": np.array([7]), "opaque": None}
    return tuple({**given, "pairs": np.ones(2, f32), **changes}.values())


def test_numbers_are_converted_to_the_parameter_types(backend):
    x, y = np.arange(3, dtype=f32), np.zeros(3, f32)
    axpy = cubepack.RawKernel(AXPY, "axpy")
    backend.run(axpy, 1, 4, (2.0, x, y, 3))
    backend.run(axpy, [1], np.int64(4), (np.float64(0.5), x, y, np.uint64(2)))
    assert y.tolist() == [0, 2.5, 4]


def test_each_kind_of_parameter_under_the_name_of_a_builtin(backend):
    args = kinds()
    backend.run(cubepack.RawKernel(KINDS, "norm"), 1, 1, args)
    assert args[0].tolist() == [1, 8, 2**32 - 1, 2, 8]


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"mode": 256}, OverflowError, r"args\[1\] \(Mode\) is 256, which does not fit u8"),
        ({"big": 1.5}, TypeError, r"args\[2\] .* the float 1.5"),
        ({"big": None}, TypeError, r"args\[2\] .* must be a number, not NoneType"),
        ({"big": np.zeros(2)}, TypeError, r"args\[2\] .* must be a number, not ndarray"),
        ({"bits": np.zeros(1, np.uint64)}, TypeError, r"args\[3\] .* array of uint32, not of uint64"),
        ({"bits": np.zeros(1, f32)}, TypeError, r"args\[3\] .* array of uint32, not of float32"),
        ({"rows": np.zeros(4)}, TypeError, r"args\[4\] \(const float.* array of float32, not of float64"),
        ({"rows": 5}, TypeError, r"args\[4\] .* array or an address, not the int 5"),
        ({"rows": 1e9}, TypeError, r"args\[4\] .* must be an array, not float"),
        ({"rows": "text"}, TypeError, r"args\[4\] .* must be an array, not str"),
        ({"pairs": np.ones(3, f32)[1:]}, ValueError, r"args\[7\] \(float2\*\) is misaligned.* of 8"),
        ({"bytes": np.frombuffer(b"1234", np.uint8)}, ValueError, r"args\[5\] .* read-only"),
        ({"extra": 1}, TypeError, "takes 8 arguments, but args has 9"),
    ],
)
def test_a_wrong_argument_is_refused_before_the_launch(backend, changes, error, message):
    args = kinds(**changes)
    with pytest.raises(error, match=rf"norm\(.*{message}"):
        backend.run(cubepack.RawKernel(KINDS, "norm"), 1, 1, args)
    assert not args[0].any()


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (0, np.zeros((), "f4,f8,2i2"), r"args\[0\] \(Particle\) takes 24 bytes, but .* has 16"),
        (0, np.zeros(1, "O,f8,f8"), "Python objects"),
        (1, np.zeros(3, f32), r"args\[1\] \(float4\) takes 16 bytes, but an array of 3 float32 has 12"),
        (1, np.zeros(4, ">f4"), "byte-swapped"),
        (1, (1, 2, 3, 4), "NumPy record of 16 bytes, not tuple"),
        (3, np.zeros(2, object), "Python objects"),
        (3, np.ma.zeros(2, PARTICLE), "masked"),
    ],
)
def test_a_wrong_record_is_refused(position, value, message):
    args = [np.zeros((), PARTICLE), np.zeros((), FLOAT4), np.zeros(2, PARTICLE), np.zeros(1), np.zeros(4)]
    args[position] = value
    with pytest.raises(TypeError, match=message):
        cubepack.RawKernel(RECORDS, "records")(1, 1, args)


def test_arrays_of_records_and_text_are_taken_as_bytes():
    particles, out = np.array([(2, 3, (0, 4)), (0, 7.5, (0, 0))], PARTICLE), np.zeros(4)
    args = (particles[0], np.array([9, 0, 0, 1], f32), particles, np.array([b"AB"]), out)
    cubepack.RawKernel(RECORDS, "records")(1, 1, args)
    assert out.tolist() == [10, 8, 7.5, ord("B")]


def test_read_only_foreign_arrays_and_addresses_can_be_inputs():
    axpy, x, y = cubepack.RawKernel(AXPY, "axpy"), np.array([1, 2], f32), np.zeros(2, f32)
    axpy(1, 2, (1, DLPackArray(x.ctypes.data, (2,), None, f32, (1, 0), x, read_only=True), y, 2))
    axpy(1, 2, (10, x.ctypes.data, y, 2))
    assert y.tolist() == [11, 22]


GATHER = """struct Pitch { int rows; long long step; };
extern "C" __global__ void gather(const float* x, float* y, int row_step, short column_step, Pitch pitch) {
    y[2 * threadIdx.y + threadIdx.x] = x[(int)threadIdx.y * (row_step + pitch.step) + (int)threadIdx.x * column_step];
}"""
PITCH = np.dtype([("rows", "i4"), ("step", "i8")], align=True)


@pytest.mark.parametrize("view", [np.s_[:2, :2], np.s_[::2, ::2], np.s_[1::-1, 1:3]])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("in_struct", [False, True])
def test_a_view_runs_with_one_warning_if_its_strides_are_passed(backend, view, transposed, in_struct):
    whole = np.arange(16, dtype=f32).reshape(4, 4)
    x, expected = backend.array(whole)[view], whole[view]
    x, expected = (x.T, expected.T) if transposed else (x, expected)
    gather, y = cubepack.RawKernel(GATHER, "gather"), backend.array(np.zeros((2, 2), f32))
    rows, columns = (stride // 4 for stride in expected.strides)
    args = (x, y, rows * (not in_struct), columns, np.array((0, rows * in_struct), PITCH)[()])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        gather(1, (2, 2), args)
        gather(1, (2, 2), args)
    (warning,) = caught
    assert "args[0] (const float*) is not C-contiguous" in str(warning.message) and warning.filename == __file__
    if backend.executes:
        assert (backend.numpy(y) == expected).all()


@pytest.mark.parametrize("view", [lambda x: x.T, lambda x: x[:, :2], lambda x: x[::-1], lambda x: x[:, 0]])
def test_a_view_whose_strides_are_not_passed_is_refused(backend, view):
    axpy, y = cubepack.RawKernel(AXPY, "axpy"), backend.array(np.zeros(2, f32))
    x = view(backend.array(np.ones((3, 5), f32)))
    for launch in (axpy, axpy.bind, axpy):
        with pytest.raises(ValueError, match=r"args\[1\] \(const float\*\) is not C-contiguous, and no argument"):
            launch(1, 2, (1, x, y, 2))


def test_so_is_a_view_of_records():
    first = cubepack.RawKernel("struct P { int a, b; }; __global__ void k(P* p, int step) { p[step].a = 1; }", "k")
    records = np.zeros(6, [("a", "i4"), ("b", "i4")])
    with pytest.raises(ValueError, match=r"the stride of its axis 0 \(24 bytes\)"):
        first(1, 1, (records[::3], 1))
    with pytest.warns(UserWarning, match="not C-contiguous"):
        first(1, 1, (records[::3], 3))
    assert records["a"].tolist() == [0, 0, 0, 1, 0, 0]


def test_more_pointers_than_the_stack_holds(backend):
    declared, summed = (
        glue.join(form.format(k) for k in range(100)) for glue, form in ((",", "int* p{}"), ("+", "*p{}"))
    )
    arrays = [np.array([k], np.int32) for k in range(100)]
    backend.run(cubepack.RawKernel(f"__global__ void k({declared}) {{ *p0 = {summed}; }}", "k"), 1, 1, arrays)
    assert arrays[0] == 4950


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"grid": (-1,)}, ValueError, "grid.x is -1"),
        ({"grid": (1, 1, 1, 1)}, ValueError, "grid has 4 axes"),
        ({"grid": (4 / 2,)}, TypeError, "grid.x is the float 2.0"),
        ({"block": (64, 32)}, ValueError, "2048 threads"),
        ({"shared_mem": -1}, ValueError, "cannot be negative"),
        ({"shared_mem": 2**20}, ValueError, "1048576 bytes of shared memory"),
        ({"args": np.zeros(4)}, TypeError, "args must be a tuple, not ndarray"),
        ({"stream": "main"}, TypeError, "stream must be a CUDA stream"),
        ({"device": 5}, ValueError, "device is 5, but the arrays are on"),
        ({"device": "gpu"}, ValueError, "device must be 'cpu' or"),
        ({"shared": 1}, TypeError, "no argument 'shared'"),
    ],
)
def test_a_wrong_launch_is_refused(backend, changes, error, message):
    axpy = cubepack.RawKernel(AXPY, "axpy")
    call = {"grid": (1,), "block": (1,), "args": (1, None, np.zeros(1, f32), 1)}
    backend.run(axpy, **call)
    with pytest.raises(error, match=message):
        backend.run(axpy, **call | changes)


def test_the_call_follows_pythons_rules():
    axpy = cubepack.RawKernel(AXPY, "axpy")
    with pytest.raises(TypeError, match="args is missing"):
        axpy(1, 1)
    with pytest.raises(TypeError, match="grid twice"):
        axpy(1, 1, (), grid=1)
    with pytest.raises(TypeError, match="5 positional"):
        axpy(1, 1, (), 0, None)


def test_bool_has_one_name_and_two_values(backend):
    kernel, out = (
        cubepack.RawKernel("__global__ void k(bool* out, bool on) { *out = on; }", "k"),
        np.zeros(1, bool),
    )
    backend.run(kernel, 1, 1, (out, True))
    assert out[0]
    with pytest.raises(OverflowError, match=r"args\[1\] \(bool\) is 2"):
        backend.run(kernel, 1, 1, (out, 2))
