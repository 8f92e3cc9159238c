"""The standard headers, the names that need none, and the sources that have their own."""

import numpy as np
import pytest

from cubepack import In, Kernel, Out, RawKernel, Scalar, bf16, e4m3, f16, f32, f64, i32
from cubepack.codegen.implicit import implicit_declarations

HEADERS = ["cstdint", "cfloat", "climits", "cmath", "cstdio", "cassert", "limits", "type_traits", "utility"]
HEADERS += ["array", "tuple"]
C_HEADERS = ["stdint.h", "float.h", "limits.h", "math.h", "stdio.h", "assert.h", "stdlib.h", "cuda.h"]
BARE = {
    "fminf(INFINITY, FLT_MAX)": np.finfo(f32).max,
    "DBL_EPSILON": 2**-52,
    "INT_MIN": -(2**31),
    "uint32_t(-1) == UINT32_MAX": 1,
    "sizeof(uintptr_t) + sizeof(uint) + sizeof(int8_t)": 13,
    "M_SQRT2": 2**0.5,
    "sqrt(16) + pow(2, 3) + pow(4.f, 0.5)": 14,
}


def values(backend, expressions, preamble, raw):
    out = np.zeros(len(expressions))
    body = "".join(f"out[{k}] = {each};\n" for k, each in enumerate(expressions))
    if raw:
        backend.run(RawKernel(f"{preamble}\n__global__ void k(double* out) {{\n{body}}}", "k"), (1,), (1,), (out,))
    else:
        backend.run(Kernel("k", {"out": Out[f64]}, body, preamble=preamble, grid=1, block=1), out)
    return dict(zip(expressions, out.tolist(), strict=True))


@pytest.mark.parametrize("raw", [False, True])
def test_limits_and_integer_types_need_no_include(backend, raw):
    assert values(backend, BARE, "", raw) == BARE


def test_standard_headers_in_all_their_forms(backend):
    names = [*HEADERS, *C_HEADERS, *(f"cuda/std/{name}" for name in HEADERS), "algorithm", "cuda_bf16.h"]
    preamble = "".join(f"#include <{name}>\n" for name in names) + "using namespace std;"
    each = {
        "numeric_limits<float>::lowest()": np.finfo(f32).min,
        "numeric_limits<__half>::max()": 65504,
        "numeric_limits<__nv_bfloat16>::epsilon()": 2**-7,
        "is_same_v<int64_t, long long>": 1,
        "get<1>({ns}::make_tuple(1, 2.5))": 2.5,
        "array<int, 3>{{4, 5, 6}}[2]": 6,
        "make_pair(1, 7).second": 7,
        "move(3)": 3,
        "sqrt(6.25f)": 2.5,
        "uint16_t(65537)": 1,
    }
    cases = {f"{ns}::{text.format(ns=ns)}": value for ns in ("std", "cuda::std") for text, value in each.items()}
    cases |= {**BARE, "std::clamp(7, 0, 5) + exp(0.f) + std::sqrt(4) + isnan(1.f)": 8}
    assert values(backend, cases, preamble, raw=False) == cases


def test_a_raw_source_includes_them_too(backend):
    preamble = "".join(f"#include <{name}>\n" for name in (*C_HEADERS, "cuda/std/cfloat", "vector_types.h"))
    assert values(backend, BARE, preamble, raw=True) == BARE


@pytest.mark.parametrize("raw", [False, True])
def test_a_source_keeps_its_own_definitions(backend, raw, tmp_path):
    (tmp_path / "own.h").write_text("typedef long int64_t;\nconstexpr double DBL_MAX = 6;")
    preamble = f"""
    #include "{tmp_path / "own.h"}"
    typedef unsigned long uint64_t;
    using uint32_t = unsigned char;
    #define INT_MAX 2
    constexpr float FLT_MAX = 3;
    enum {{ FIRST = 3, CUBE_DIM }};
    __device__ int twice(int UINT_MAX) {{ return 2 * UINT_MAX; }}"""
    cases = {"sizeof(uint32_t) + sizeof(uint64_t) + sizeof(int64_t)": 17, "INT_MAX": 2, "FLT_MAX": 3, "CUBE_DIM": 4}
    cases |= {"twice(5)": 10, "DBL_MAX": 6, "int16_t(SHRT_MAX)": 32767}
    assert values(backend, cases, preamble, raw) == cases


def test_a_source_that_uses_none_gets_nothing():
    assert implicit_declarations("// uint32_t\nint my_INT_MAX = 1;", included=()) == ""


def test_cube_sizes_and_parameters_of_their_names(backend):
    names = [f"CUBE_{what}{axis}" for what in ("DIM", "COUNT") for axis in ("", "_X", "_Y", "_Z")] + ["INT_MAX"]
    body = "if (ABSOLUTE_POS == 0) {" + "".join(f"out[{k}] = {name};" for k, name in enumerate(names)) + "}"
    out = np.zeros(9, i32)
    backend.run(Kernel("k", {"out": Out[i32], "INT_MAX": Scalar[i32]}, body, grid=(5, 6, 7), block=(2, 3, 4)), out, 9)
    assert out.tolist() == [24, 2, 3, 4, 210, 5, 6, 7, 9]


def test_printf_prints_narrow_floats(backend, capfd):
    body = 'printf("%.2f %d %.2f %.2f\\n", a[0], 7, b[0], e4m3(3));'
    backend.run(Kernel("k", {"a": In[f16], "b": In[bf16], "c": In[e4m3]}, body, grid=1, block=1),
                np.array([1.5], f16), np.array([-2.25], bf16), np.zeros(1, e4m3))  # fmt: skip
    source = '#include <cuda_fp16.h>\n__global__ void k(__half h) {\n#if 1\nprintf("%.1f\\n", h);\n#endif\n}'
    backend.run(RawKernel(source, "k"), (1,), (1,), (np.float16(0.5),))
    RawKernel(source, "k")((1,), (1,), (np.float16(4),), device="cpu")
    assert {"1.50 7 -2.25 3.00", "4.0"} <= set(capfd.readouterr().out.splitlines())
