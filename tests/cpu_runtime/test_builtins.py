"""Atomics, math, intrinsics and the built-in types."""

import math
import statistics

import numpy as np

from .harness import launch_on_cpu


def evaluate(launch, cases, c_type, dtype, preamble=""):
    """Computes each expression in one kernel, and returns the values by expression."""
    stores = "".join(f"out[{i}] = {expression};\n" for i, expression in enumerate(cases))
    out = np.zeros(len(cases), dtype)
    launch(f'{preamble}\nextern "C" __global__ void k({c_type}* out) {{\n{stores}}}', "k", (1,), (1,), (out,))
    return dict(zip(cases, out.tolist(), strict=True))


def test_atomics_lose_no_update_across_blocks(launch):
    source = """
    extern "C" __global__ void k(int* ints, unsigned* counters, float* single, double* wide) {
        __shared__ int in_block;
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (threadIdx.x == 0) in_block = 0;
        __syncthreads();
        atomicAdd_block(&in_block, 2);
        __syncthreads();
        if (threadIdx.x == 0) atomicAdd(ints, in_block);
        atomicSub(ints + 1, 1);
        atomicMin(ints + 2, 5 - i);
        atomicMax(ints + 3, i);
        atomicOr(ints + 4, 1 << i % 20);
        for (int seen = 0, old; (old = atomicCAS(ints + 5, seen, seen + 3)) != seen;) seen = old;
        atomicInc(counters, 6u);
        atomicDec(counters + 1, 6u);
        atomicAdd(single, 0.5f);
        atomicAdd_system(wide, double(i));
        __threadfence();
    }"""
    ints, counters = np.zeros(6, np.int32), np.zeros(2, np.uint32)
    single, wide = np.zeros(1, np.float32), np.zeros(1)
    n = 200 * 64
    launch(source, "k", (200,), (64,), (ints, counters, single, wide))
    assert ints.tolist() == [2 * n, -n, 6 - n, n - 1, 2**20 - 1, 3 * n]
    assert counters.tolist() == [n % 7, -n % 7]
    assert (single[0], wide[0]) == (n / 2, n * (n - 1) / 2)


def test_integer_intrinsics_and_conversions(launch):
    cases = {
        "__popc(0xf0f1u)": 9,
        "__popcll(~0ull)": 64,
        "__clz(0)": 32,
        "__clzll(5)": 61,
        "__ffs(0)": 0,
        "__ffsll(1ll << 40)": 41,
        "__brev(0x12345678u)": 0x1E6A2C48,
        "__brevll(6)": 3 << 61,
        "__mulhi(-5, 1 << 30)": -2,
        "__umulhi(~0u, 9)": 8,
        "__umul64hi(~0ull, 77)": 76,
        "__mul24(0xffffff, 3)": -3,
        "__byte_perm(0x33221100, 0x77665544, 0x0473)": 0x00447733,
        "__funnelshift_l(0xab000000, 1, 40)": 0x1AB,
        "__funnelshift_rc(1, 7, 40)": 7,
        "__sad(-3, 4, 1)": 8,
        "__dp4a(0x01ff0203, 0x05060708, 1)": 38,
        "__float2int_rn(2.5f)": 2,
        "__float2int_rd(-2.1f)": -3,
        "__float2int_rz(3e10f)": 2**31 - 1,
        "__float2uint_ru(-7.f)": 0,
        "__float2int_rn(__int_as_float(0x7fc00000))": 0,
        "__float_as_uint(__double2float_ru(1 + 1e-12))": 0x3F800001,
        "min(-1, 2u)": 2,
        "abs(-(1ll << 40))": 2**40,
    }
    assert evaluate(launch, cases, "long long", np.int64) == cases


def test_negative_zero_is_below_zero_on_the_cpu():
    """As on a GPU. gpusim takes these from the host's library, which leaves the order open."""
    cases = {"__float_as_uint(fmaxf(-0.f, 0.f))": 0, "__float_as_uint(min(0.f, -0.f))": 2**31}
    assert evaluate(launch_on_cpu, cases, "long long", np.int64) == cases


def test_types_have_cudas_sizes_and_alignments(launch):
    cases = {
        "sizeof(float3) * 100 + alignof(float3)": 1204,
        "sizeof(char4) * 100 + alignof(char4)": 404,
        "sizeof(short4) * 100 + alignof(short4)": 808,
        "sizeof(int2) * 100 + alignof(int2)": 808,
        "sizeof(float4) * 100 + alignof(float4)": 1616,
        "sizeof(double2) * 100 + alignof(double2)": 1616,
        "make_int3(1, 2, 3).z + dim3(5).y": 4,
        "sizeof(exp(1.f))": 4,
        "sizeof(rsqrt(1.f))": 4,
        "sizeof(pow(1.f, 2))": 4,
        "sizeof(max(1.f, 2.0))": 8,
    }
    assert evaluate(launch, cases, "int", np.int32) == cases


def test_math_beyond_the_c_library(launch):
    normal = statistics.NormalDist()
    cases = {
        "rsqrt(6.25)": 0.4,
        "sinpi(1e15 + 1)": 0,
        "sinpi(-2.75)": -math.sqrt(0.5),
        "cospi(1.5)": 0,
        "cospi(2.0 / 3)": -0.5,
        "erf(erfinv(0.3))": 0.3,
        "erf(erfinv(-0.51))": -0.51,
        "erfinv(1.0)": math.inf,
        "erfinv(1.5)": math.nan,
        "normcdf(-1.25)": normal.cdf(-1.25),
        "normcdfinv(1e-200)": normal.inv_cdf(1e-200),
        "normcdfinv(0.9)": normal.inv_cdf(0.9),
        "max(CUDART_NAN, 2.0)": 2,
        "fminf(3.f, CUDART_NAN_F)": 3,
        "__saturatef(CUDART_NAN_F)": 0,
        "__expf(0.f) + CUDART_PI": 1 + math.pi,
    }
    got = evaluate(launch, cases, "double", np.float64, "#include <math_constants.h>")
    np.testing.assert_allclose(list(got.values()), list(cases.values()), rtol=1e-13)


def test_rounded_multiply_is_not_fused(launch):
    source = """
    extern "C" __global__ void k(float* out, float x) {
        out[0] = __fmul_rn(x, x) - 1;
        out[1] = __fmaf_rn(x, x, -1);
    }"""
    out = np.zeros(2, np.float32)
    launch(source, "k", (1,), (1,), (out, np.float32(1 + 2**-13)))
    assert out.tolist() == [2**-12, 2**-12 + 2**-26]


def test_complex_numbers_follow_numpy(launch):
    z, w = 1.5 - 2j, -0.25 + 3j
    cases = {
        "z * w - 2.0 * z + w / 4.0": z * w - 2 * z + w / 4,
        "z * 1e200 / (w * 1e200)": z / w,
        "1.0 / conj(z)": 1 / z.conjugate(),
        "exp(z) + sqrt(w)": np.exp(z) + np.sqrt(w),
        "pow(z, w)": z**w,
        "complex<double>(abs(z), arg(w))": complex(abs(z), np.angle(w)),
        "complex<double>(complex<float>(z.imag(), norm(z)) *= 2.f)": -4 + 12.5j,
    }
    preamble = """
    #include <cupy/complex.cuh>
    #define z complex<double>(1.5, -2)
    #define w complex<double>(-0.25, 3)"""
    got = evaluate(launch, cases, "complex<double>", np.complex128, preamble)
    np.testing.assert_allclose(list(got.values()), list(cases.values()), rtol=1e-13)
