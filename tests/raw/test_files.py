"""RawModule(path=): kernels that are already compiled."""

import pickle
import re
import struct

import numpy as np
import pytest

import cubepack
from cubepack.backends import backend_for
from cubepack.backends.base import Unit
from cubepack.backends.names import types_in_symbol

from .. import recorder as recording_driver

f32 = np.float32

SOURCE = """
__device__ float bias[2] = {100, 200};
extern "C" __global__ void fill(float* out, float a, double b, int n, short small, float3 v, const float* unused) {
    out[threadIdx.x] = a + b + n + small + v.z + bias[threadIdx.x];
}"""
VECTOR = np.array([0, 0, 0.125], f32).view("f4,f4,f4")


@pytest.fixture
def cupy(cuda):
    import cupy

    return cupy


@pytest.fixture(params=["cubin", "ptx"])
def path(request, cuda, tmp_path):
    if request.param == "ptx" and not cuda.executes:
        pytest.skip("the recording driver reads only cubins")
    artifact = backend_for(0).compile(Unit("fill", SOURCE))
    path = tmp_path / f"fill.{request.param}"
    path.write_bytes(artifact.binary if request.param == "cubin" else artifact.facts["ptx"].encode())
    return path


@pytest.mark.gpu
def test_a_file_runs_with_its_variables_also_after_pickling(cupy, path):
    module, out = cubepack.RawModule(path=path), cupy.zeros(2, f32)
    cupy.ndarray(2, f32, module.get_global("bias"))[1] = 300
    pickle.loads(pickle.dumps(module.get_function("fill")))(1, 2, (out, 0.5, 0.25, -3, 10, VECTOR, None))
    assert out.tolist() == [107.875, 307.875]


def test_arguments_arrive_at_the_files_sizes(cupy, path, launched):
    module, out = cubepack.RawModule(path=path), cupy.empty(2, f32)
    expected = [("Q", out.data.ptr), ("f", 0.5), ("d", 0.25), ("i", -3), ("h", 10), ("3f", 0, 0, 0.125)]
    for args in (
        (out, 0.5, 0.25, -3, 10, VECTOR, out),
        (out.data, f32(0.5), np.array([0.25]), np.int64(-3), np.int16(10), VECTOR[0], out.data.ptr),
    ):
        launch = launched(module.get_function("fill").bind(1, 2, args))
        assert launch.args == tuple(struct.pack(*each) for each in [*expected, expected[0]])
    assert (module.file_path, module.get_global("bias").mem.size) == (str(path), 8)


def test_what_does_not_fit_a_file_is_refused(cupy, path):
    fill, out = cubepack.RawModule(path=path).get_function("fill"), cupy.empty(2, f32)
    for position, value, error, message in [
        (6, np.zeros(2, f32), TypeError, "in host memory"),
        (3, out, TypeError, "not a pointer"),
        (3, 2**32, OverflowError, "does not fit"),
        (4, 0.5, TypeError, "float"),
        (5, np.zeros(4, f32), TypeError, "takes 12 bytes"),
        (6, f32(1), TypeError, "float32"),
        (6, "text", TypeError, "str"),
    ]:
        args = [out, 0.5, 0.25, -3, 10, VECTOR, None]
        args[position] = value
        with pytest.raises(error, match=rf"fill\(\): args\[{position}\].*{message}"):
            fill(1, 1, args)
    with pytest.raises(TypeError, match="takes 7 arguments"):
        fill(1, 1, (out,))


def test_what_a_file_lacks_is_cupys_driver_error(cupy, path):
    module = cubepack.RawModule(path=path)
    for missing, status in [
        (lambda: module.get_function("absent").compile(), 500),
        (lambda: module.get_global("absent"), 500),
        (cubepack.RawModule(path=path.with_name("absent")).compile, 301),
    ]:
        with pytest.raises(cupy.cuda.driver.CUDADriverError, match="absent") as caught:
            missing()
        assert caught.value.status == status


MANGLED = """
template <class A, class B> struct Pair { A first; B second; };
template <class T> __global__ void scale(T* out, Pair<int, Pair<int, int>> skipped, T by, int n, const double* x) {
    out[0] = by * n + x[0] + skipped.second.second;
}
template __global__ void scale<float>(float*, Pair<int, Pair<int, int>>, float, int, const double*);"""
PAIR = np.array([0, 0, 100], np.int32).view("i4,i4,i4")


@pytest.fixture
def mangled(backend, tmp_path, monkeypatch):
    """From a cubin, or where that cannot run, from PTX that declares only the sizes."""
    monkeypatch.setattr("cubepack.raw.programs.gpu_in_use", lambda: None)  # the recording driver reads no PTX
    artifact = backend_for("sm_90" if backend.name == "cpu" else 0).compile(Unit("scale", MANGLED))
    ptx = re.sub(r"\.param \.[uf](?=\d)", ".param .b", artifact.facts["ptx"])
    name, image = ("scale.ptx", ptx.encode()) if backend.executes else ("scale.cubin", artifact.binary)
    (path := tmp_path / name).write_bytes(image)
    return cubepack.RawModule(path=path).get_function(re.search(r"\.entry (\w+)", ptx)[1])


def test_a_mangled_symbol_has_numbers_converted(backend, mangled):
    out, x = backend.array(np.zeros(1, f32)), backend.array(np.array([0.5]))
    mangled(1, 1, (out, PAIR, 2, -3, x))
    if backend.executes:
        assert backend.numpy(out)[0] == 94.5
    else:
        assert recording_driver.take_launches()[-1].args[2:4] == (struct.pack("f", 2), struct.pack("i", -3))


def test_a_mangled_symbol_has_other_types_refused(backend, mangled):
    out, x = backend.array(np.zeros(1, f32)), backend.array(np.array([0.5]))
    for args, error, message in [
        ((x, PAIR, 2, 3, x), TypeError, r"args\[0\] \(float\*\) must be an array of float32"),
        ((out, PAIR, 2, 3.0, x), TypeError, r"args\[3\] \(int\)"),
        ((out, PAIR, 2, 2**31, x), OverflowError, r"args\[3\] \(int\)"),
        ((out, PAIR, 2, 3, out), TypeError, r"args\[4\] \(double const\*\) must be an array of float64"),
    ]:
        with pytest.raises(error, match=message):
            mangled(1, 1, args)


@pytest.mark.cpu
@pytest.mark.parametrize(
    ("symbol", "types"),
    [
        ("f", []),
        ("_Z1kv", []),
        ("_Z1kPFviiEPPfPVKi", ["void (*)(int, int)", "float**", "int const volatile*"]),
        ("_Z1kIJfiEEvDpT_", ["float", "int"]),
        ("_ZN12_GLOBAL__N_11kENS_1SE6__half", ["S", "__half"]),
    ],
)
def test_the_types_in_a_symbol(symbol, types):
    assert types_in_symbol(symbol) == types
