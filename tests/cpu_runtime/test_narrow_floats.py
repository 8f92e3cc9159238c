"""half, bfloat16 and the two 8-bit floats, bit for bit."""

import ml_dtypes
import numpy as np
import pytest

from .harness import launch_on_cpu

TYPES = {
    "__half": np.float16,
    "__nv_bfloat16": ml_dtypes.bfloat16,
    "__nv_fp8_e4m3": ml_dtypes.float8_e4m3fn,
    "__nv_fp8_e5m2": ml_dtypes.float8_e5m2,
}
HEADERS = "#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n#include <cuda_fp8.h>\n"
CONVERSIONS = """
extern "C" __global__ void k(T* narrow, float* single, double* wide, int n, int step) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    if (step == 0) single[i] = float(narrow[i]);
    if (step == 1) narrow[i] = T(single[i]);
    if (step == 2) narrow[i] = T(wide[i]);
}"""

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def convert(launch, name, values):
    """Narrow values to float32, or float32 or float64 values to narrow ones."""
    dtypes = [np.dtype(t) for t in (TYPES[name], np.float32, np.float64)]
    step = dtypes.index(values.dtype)
    arrays = [values if dtype == values.dtype else np.zeros(len(values), dtype) for dtype in dtypes]
    args = (*arrays, np.int32(len(values)), np.int32(step))
    launch(f"{HEADERS}using T = {name};{CONVERSIONS}", "k", (len(values) // 256 + 1,), (256,), args)
    return arrays[0 if step else 1]


def every_value(dtype):
    size = np.dtype(dtype).itemsize
    return np.arange(256**size, dtype=f"u{size}").view(dtype)


def assert_same(got, expected):
    got, expected = got.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(got, expected)
    assert (np.isnan(got) | (np.signbit(got) == np.signbit(expected))).all()


@pytest.mark.parametrize("name", TYPES)
def test_every_value_widens_exactly(launch, name):
    values = every_value(TYPES[name])
    assert_same(convert(launch, name, values), values)


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("wide", [np.float32, np.float64])
def test_every_midpoint_and_its_neighbours_round_once_to_nearest_even(launch, name, wide):
    values = every_value(TYPES[name]).astype(np.float64)
    values = values[np.isfinite(values) & ~np.signbit(values)]
    low, high = values[:-1], values[1:]
    middle = ((low + high) / 2).astype(wide)
    given = np.concatenate([low.astype(wide), np.nextafter(middle, 0), middle, np.nextafter(middle, np.inf)])
    expected = np.concatenate([low, low, np.where(np.arange(len(low)) % 2, high, low), high])
    assert_same(convert(launch, name, np.concatenate([given, -given])), np.concatenate([expected, -expected]))


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("wide", [np.float32, np.float64])
def test_overflow_saturates_only_the_8_bit_types(launch, name, wide):
    limit = float(ml_dtypes.finfo(TYPES[name]).max) if "fp8" in name else np.inf
    got = convert(launch, name, np.array([np.finfo(wide).max, -np.inf, np.nan], wide))
    assert_same(got, np.array([limit, -limit, np.nan]))


@pytest.mark.parametrize("name", ["__half", "__nv_bfloat16"])
def test_arithmetic_rounds_after_each_operation(launch, name):
    source = f"""{HEADERS}using T = {name};
    extern "C" __global__ void k(const T* a, const T* b, T* out) {{
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        T x = a[i], y = b[i], all[] = {{x + y, x - y, x * y, x < y ? x : -y, __shfl_xor_sync(~0u, x, 1)}};
        for (int j = 0; j < 5; ++j) out[j * 65536 + i] = all[j];
    }}"""
    a = every_value(TYPES[name])
    b = np.random.default_rng(0).permutation(a)
    out = np.zeros((5, len(a)), a.dtype)
    launch(source, "k", (256,), (256,), (a, b, out))
    assert_same(out, np.stack([a + b, a - b, a * b, np.where(a < b, a, -b), a[np.arange(len(a)) ^ 1]]))


def evaluate(launch, cases):
    stores = "".join(f"out[{i}] = float({expression});\n" for i, expression in enumerate(cases))
    source = f"""{HEADERS}
    extern "C" __global__ void k(float* out) {{
        __shared__ half2 total;
        half2 pair = total = __floats2half2_rn(2, 3);
        {stores}
    }}"""
    out = np.zeros(len(cases), np.float32)
    launch(source, "k", (1,), (1,), (out,))
    return dict(zip(cases, out.tolist(), strict=True))


def test_intrinsics_pairs_and_integer_conversions(launch):
    cases = {
        "__half2int_rn(half(2.5f))": 2,
        "int(half(-2.75))": -2,
        "__half2short_rz(half(60000))": 32767,
        "__float2half_rd(-2049.f)": -2050,
        "__float2half_rz(1e9f)": 65504,
        "__float2half_ru(1e-20f)": 2**-24,
        "__high2float(__hfma2(pair, pair, pair) * pair)": 36,
        "__half22float2(__lowhigh2highlow(pair)).y": 2,
        "__hmax(hsqrt(half(-1)), half(7))": 7,
        "half(nv_bfloat16(1.5f))": 1.5,
        "half(__nv_fp8_e4m3(half(19)))": 20,
        "int(__nv_fp8_e5m2(100))": 96,
        "(atomicAdd(&total, pair), atomicAdd(&total.y, half(1)), total.y)": 7,
    }
    assert evaluate(launch, cases) == cases


def test_bfloat16_rounds_once_on_the_cpu():
    """As on a GPU. gpusim rounds twice, through a wider float."""
    cases = {
        "__ll2bfloat16_rn((1ll << 60) + (1ll << 52) + 1)": 2**60 + 2**53,
        "__int2bfloat16_rn((1 << 30) + (1 << 22) + 1)": 2**30 + 2**23,
        "__hfma(nv_bfloat16(3), nv_bfloat16(87), nv_bfloat16(1e-30f))": 262,
    }
    assert evaluate(launch_on_cpu, cases) == cases
