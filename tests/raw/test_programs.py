"""Sources, names, options and pickles."""

import io
import pickle
import pickletools
import string

import numpy as np
import pytest

import cubepack

from .sources import AXPY, EXPRESSIONS, TEMPLATES


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"backend": "hipcc"}, ValueError, "backend must be 'nvrtc' or 'nvcc'"),
        ({"options": ("-dc",)}, ValueError, "-dc is not supported"),
        ({"options": ("-rdc=true",)}, ValueError, "-rdc=true is not supported"),
        ({"options": "-DN=1"}, TypeError, "options must be a tuple of strings"),
        ({"name_expressions": "k<int>"}, TypeError, "name_expressions must be a tuple of strings"),
        ({"code": None, "path": "k.cubin", "name_expressions": ["k<1>"]}, ValueError, "name_expressions need code="),
        ({"path": "k.cubin"}, TypeError, "either code= or path="),
    ],
)
def test_what_is_not_supported_is_refused_by_name(keywords, error, message):
    with pytest.raises(error, match=message):
        cubepack.RawModule(**{"code": AXPY, **keywords})


def test_old_standards_and_one_letter_macros(backend):
    options = ("--std=c++11", *(f"-D{letter}=short" for letter in string.ascii_uppercase))
    code = '#define text 3\nextern "C" __global__ void k(T* out, U value) { *out = value * text; } // no newline'
    out = np.zeros(1, np.int16)
    backend.run(cubepack.RawKernel(code, "k", options), 1, 1, (out, 5))
    assert out == 15


def test_a_kernel_may_name_a_template(backend):
    out = np.zeros(2, np.int8)
    backend.run(cubepack.RawKernel(TEMPLATES, "ops::count<signed char, 4>"), 1, 2, (out, -1))
    assert out.tolist() == [-1, 3]


def test_a_c_kernel_in_a_namespace_is_named_with_it(backend):
    code = """
    namespace inner { extern "C" __global__ void one(int* out) { *out += 1; } }
    extern "C" __global__ void ten(int* out) { *out += 10; }"""
    module, out = cubepack.RawModule(code=code), np.zeros(1, np.int32)
    for name in ("inner::one", "ten"):
        backend.run(module.get_function(name), 1, 1, (out,))
    assert out == 11


def test_a_missing_kernel_is_named(backend):
    with pytest.raises(cubepack.CompileError, match="saxpy"):
        backend.run(cubepack.RawKernel(AXPY, "saxpy"), 1, 1, (np.zeros(2),))
    with pytest.raises(ValueError, match="not among the name_expressions"):
        cubepack.RawModule(code=TEMPLATES, name_expressions=EXPRESSIONS).get_function("ops::count<int, 9>")


def test_a_reference_parameter_is_refused(backend):
    with pytest.raises(TypeError, match=r"args\[0\] \(int&\) is a reference"):
        backend.run(cubepack.RawKernel("__global__ void k(int& out) {}", "k"), 1, 1, (np.zeros(2),))


def test_compile_reports_the_users_line(backend):
    kernel, log = cubepack.RawKernel("\n\n__global__ void k() { missing; }", "k"), io.StringIO()
    with pytest.raises(cubepack.CompileError, match=r"kernel\.cu[:(]3\b.*missing"):
        kernel.compile(log, device="cpu" if backend.name == "cpu" else None)
    assert "missing" in log.getvalue()


def test_types_must_agree_between_back_ends(cuda):
    code = "#ifdef CUBEPACK_CPU\n#define float double\n#endif\n__global__ void k(float x) {}"
    kernel = cubepack.RawKernel(code, "k")
    kernel.compile()
    with pytest.raises(cubepack.CompileError, match=r"float of 4 bytes.*double of 8 bytes"):
        kernel(1, 1, (1.0,), device="cpu")


def test_the_shared_memory_limit_is_for_each_kernel_of_a_module():
    code = """
    __device__ int calls;
    template <int id> __global__ void k(int* out) {
        __shared__ volatile int large[10000];
        large[*out] = ++calls;
        *out = large[*out];
    }"""
    module, out = cubepack.RawModule(code=code, name_expressions=["k<0>", "k<1>"]), np.zeros(1, np.int32)
    for name in module.name_expressions:
        module.get_function(name)(1, 1, (out,))
    assert out == module.get_global("calls", device="cpu").view(np.int32) == 2


def test_translate_cucomplex(backend):
    code = """#include <cuComplex.h>
    __global__ void k(cuFloatComplex* z) {
        const cuDoubleComplex wide = cuCmul(cuComplexFloatToDouble(*z), make_cuDoubleComplex(0, cuCabsf(*z)));
        *z = cuCfmaf(cuConjf(*z), make_cuComplex(2, 0), cuComplexDoubleToFloat(wide));
    }"""
    kernel, z = cubepack.RawKernel(code, "k", translate_cucomplex=True), np.array([3 + 4j], np.complex64)
    backend.run(kernel, 1, 1, (z,))
    assert z == (6 - 8j) + (3 + 4j) * 5j
    with pytest.raises(TypeError, match="array of complex64, not of float32"):
        backend.run(kernel, 1, 1, (np.zeros(2, np.float32),))


def test_source_and_options_for_nvcc_or_jitify_run(backend):
    options = ("-O3", "-Xcompiler", "-fPIC", "--expt-relaxed-constexpr", "-gencode=arch=compute_70,code=sm_70")
    nvcc = pickle.loads(pickle.dumps(cubepack.RawKernel(AXPY, "axpy", options, "nvcc")))
    y = np.zeros(1, np.float32)
    for kernel in (nvcc, cubepack.RawKernel(AXPY, "axpy", jitify=True)):
        backend.run(kernel, 1, 1, (2, None, y, 1))
    assert (y, nvcc.backend, nvcc.options) == (4, "nvcc", options)


def test_a_pickle_in_the_first_format_is_read():
    first = {"format": 1, "code": AXPY, "options": (), "name_expressions": (), "translate_cucomplex": False}
    first["cooperative"] = False
    module = cubepack.RawModule.__new__(cubepack.RawModule)
    module.__setstate__(first)
    assert module.__getstate__() == {**first, "format": 2, "backend": "nvrtc", "path": None}


def test_pickles_name_only_public_classes_and_carry_their_format():
    module = cubepack.RawModule(code=TEMPLATES, name_expressions=EXPRESSIONS, enable_cooperative_groups=True)
    pickled = pickle.dumps((module, module.get_function(EXPRESSIONS[0])), 2)
    named = {argument for code, argument, _ in pickletools.genops(pickled) if code.name == "GLOBAL"}
    assert named == {"cubepack RawKernel", "cubepack RawModule"}
    module, count = pickle.loads(pickled)
    out = np.zeros(2, np.int32)
    count(1, 2, (out, 1))
    assert (out.tolist(), module.name_expressions, count.enable_cooperative_groups) == (
        [1, 3],
        EXPRESSIONS,
        True,
    )
    with pytest.raises(pickle.UnpicklingError, match="format 99"):
        module.__setstate__({**module.__getstate__(), "format": 99})
