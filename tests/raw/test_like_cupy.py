"""What CuPy documents, with the same code run by both libraries."""

import copy
import pickle

import numpy as np
import pytest

from .sources import AXPY, EXPRESSIONS, FLOAT4, PARTICLE, RECORDS, REVERSE, TEMPLATES

f32, i32 = np.float32, np.int32


def test_arrays_scalars_and_a_null_pointer(both):
    library, xp, _ = both
    axpy = library.RawKernel(AXPY, "axpy")
    x, y = xp.asarray(np.arange(5, dtype=f32)), xp.asarray(np.ones(5, f32))
    axpy((2,), (3,), (f32(2), x, y, i32(5)))
    axpy(grid=(1, 1, 1), block=(8, 1), args=[np.array([10], f32), None, y, i32(4)])
    assert y.tolist() == [11, 13, 15, 17, 9]


def test_an_extent_of_zero_means_one(both):
    library, xp, _ = both
    y = xp.asarray(np.zeros(3, f32))
    library.RawKernel(AXPY, "axpy")((3 // 256,), (256, 0), (f32(1), None, y, i32(3)))
    assert y.tolist() == [1, 1, 1]


def test_structs_by_value_and_by_pointer(both):
    library, xp, _ = both
    particles = np.array([(2, 3, (0, 4)), (0, 7.5, (0, 0))], PARTICLE)
    vector, out = np.array([9, 0, 0, 1], f32).view(FLOAT4), xp.asarray(np.zeros(4))
    many, words = xp.asarray(particles.view(np.uint8)), xp.asarray(np.array([0x0500], np.int16))
    library.RawKernel(RECORDS, "records")((1,), (1,), (particles[:1], vector, many, words, out))
    assert out.tolist() == [10, 8, 7.5, 5]


@pytest.mark.parametrize("far", [0, 20_000])
def test_dynamic_shared_memory(both, far):
    library, xp, _ = both
    reverse, values = library.RawKernel(REVERSE, "reverse"), xp.asarray(np.arange(40, dtype=i32))
    reverse.max_dynamic_shared_size_bytes = 4 * (far + 40)
    assert reverse.attributes["max_dynamic_shared_size_bytes"] == 4 * (far + 40)
    reverse((1,), (40,), (values, i32(far)), shared_mem=4 * (far + 40))
    assert values.tolist() == list(range(39, -1, -1))


def test_templates_namespaces_and_mangled_names(both):
    library, xp, _ = both
    module = library.RawModule(code=TEMPLATES, name_expressions=EXPRESSIONS)
    ints, doubles = xp.asarray(np.zeros(3, i32)), xp.asarray(np.zeros(3))
    module.get_function("ops::count<int, 2>")((1,), (3,), (ints, i32(1)))
    module.get_function("ops::count<double, 3>")((1,), (3,), (doubles, 0.5))
    module.get_function("ops::negate")((1,), (3,), (ints,))
    module.get_function("_ZN3ops6negateEPi")((1,), (1,), (ints,))
    assert (ints.tolist(), doubles.tolist()) == ([1, -3, -5], [0.5, 3.5, 6.5])


def test_kernels_of_a_module_share_its_variables(both):
    library, xp, where = both
    code = """
    __constant__ float weights[3] = {1, 2, 3};
    __device__ float total;
    extern "C" __global__ void add() { atomicAdd(&total, weights[threadIdx.x]); }
    extern "C" __global__ void take(float* out) {
        __shared__ float seen;
        if (threadIdx.x == 1) seen = total, total = 0;
        __syncthreads();
        if (threadIdx.x == 0) *out = seen;
    }"""
    module, out = library.RawModule(code=code), xp.asarray(np.zeros(1, f32))
    memory = module.get_global("weights", **where)
    weights = np.ndarray(3, f32, memory) if xp is np else xp.ndarray(3, f32, memory)
    weights[...] = xp.asarray(np.array([1, 20, 300], f32))
    module.get_function("add")((2,), (3,), (), **where)
    module.get_function("take")((1,), (2,), (out,))
    assert out.tolist() == [642]


def test_complex_half_and_macros_from_options(both):
    library, xp, _ = both
    code = """
    #include <cupy/complex.cuh>
    #include <cuda_fp16.h>
    extern "C" __global__ void k(complex<REAL>* z, complex<REAL> w, complex<double> wide, __half h, bool on) {
        if (on) *z = *z * w + complex<REAL>(wide.imag(), __half2float(h));
    }"""
    z = xp.asarray(np.array([1 + 2j], np.complex64))
    kernel = library.RawKernel(code, "k", ("-DREAL=float",))
    kernel((1,), (1,), (z, np.complex64(3j), 10j, np.float16(0.5), np.True_))
    assert z.tolist() == [4 + 3.5j]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_copy_of_a_used_kernel_runs(both, duplicate):
    library, xp, _ = both
    axpy, y = library.RawKernel(AXPY, "axpy"), xp.asarray(np.zeros(1, f32))
    axpy((1,), (1,), (f32(1), None, y, i32(1)))
    twin = duplicate(axpy)
    twin((1,), (1,), (f32(2), None, y, i32(1)))
    assert (y.tolist(), twin.code, twin.name, twin.options) == ([3], AXPY, "axpy", ())
