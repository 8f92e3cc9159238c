"""Complex functions against NumPy, and the rarer built-ins against known values."""

import itertools
import os

import numpy as np
import pytest

from cubepack import In, Kernel, Out, c64, c128

from .test_standard_names import values

FUNCTIONS = {name: getattr(np, name) for name in ("exp", "log", "log10", "sqrt", "isnan", "isinf")}
for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    FUNCTIONS |= {name: getattr(np, name), f"a{name}": getattr(np, f"arc{name}")}


@pytest.mark.parametrize("ty", [c64, c128])
def test_complex_functions_follow_numpy_to_the_edges(backend, ty):
    info = np.finfo(ty)
    parts = [0, 1e-30, 0.3, 1, 2.5, 30, np.log(info.max) + 0.25, 1e20, info.max * 0.9, np.inf]
    parts += [-part if part else -0.0 for part in parts] + [np.nan]
    z = np.array([complex(*pair) for pair in itertools.product(parts, parts)], ty)
    usual = np.resize(np.array([1 + 2j, -3j, 0.5, -2, 0], ty), len(z))
    endless = np.resize(np.array([np.inf, complex(1, -np.inf), 2, 0], ty), len(z))
    with np.errstate(all="ignore"):
        cases = {f"{name}(z[i])": function(z) for name, function in FUNCTIONS.items()}
        cases |= {"pow(w[i], w[i])": usual**usual, "pow(w[i], 7)": usual**7, "pow(2.f, w[i])": 2**usual}
        cases |= {"w[i] / v[i]": usual / endless, "v[i] / w[i]": endless / usual}
    cases["acosh(z[i])"][(z.real == 0) & np.isnan(z.imag)] = complex(np.nan, np.pi / 2)  # C17's; NumPy 2.0 has C99's
    body = "".join(f"out({k}, i) = {case};\n" for k, case in enumerate(cases))
    out = np.zeros((len(cases), len(z)), ty)
    backend.run(Kernel("k", {**dict.fromkeys("zwv", In[ty]), "out": Out[ty]}, body, over="z"), z, usual, endless, out)
    tolerance = {"rtol": 16 * info.eps, "atol": info.tiny, "equal_nan": True}
    for (case, expected), got in zip(cases.items(), out, strict=True):
        expected = expected.astype(ty)
        # C leaves the sign of an infinity open when the other part is NaN.
        a, b = (
            np.where(np.isnan(expected).repeat(2), abs(x.view(info.dtype)), x.view(info.dtype)) for x in (got, expected)
        )
        close = np.isclose(a, b, **tolerance).reshape(-1, 2).all(1)
        if case.startswith("pow"):
            close |= np.isclose(got, expected, **tolerance)
        assert close.all(), (case, z[~close][:4], got[~close][:4], expected[~close][:4])


def test_a_preamble_keeps_its_own_complex_functions(backend):
    preamble = """
    __device__ c64 pow(c64, c64) { return 5; }
    template <class Real> __device__ cubepack::Complex<Real> sin(cubepack::Complex<Real>) { return 6; }"""
    cases = {"pow(c64(1), c64(1)).re": 5, "sin(c128(1)).re": 6}
    assert values(backend, cases, preamble, raw=False) == cases


def test_special_functions_and_rare_intrinsics(backend):
    """The special functions' values are SciPy's."""
    cases = {
        "erfcx(1.0)": 0.427583576155807,
        "erfcx(100.0)": 0.005641613782989433,
        "cyl_bessel_i0(1.0)": 1.2660658777520082,
        "cyl_bessel_i1(-10.0)": -2670.988303701255,
        "rnorm4d(1., 1., 1., 1.) + norm(2, sides) + scalbln(1.0, 3l)": 13.5,
        "__fadd_ru(1.f, 1e-20f) - 1": 2**-23,
        "__fdiv_ru(1.f, 3.f) - __fdiv_rd(1.f, 3.f)": 2**-25,
        "__dsub_rz(1.0, 1e-30) - 1": -(2**-53),
        "__int2float_rz(16777219)": 16777218,
        "__half2float(__int2half_ru(2049))": 2050,
        "__hltu2_mask(__floats2half2_rn(1, NAN), __floats2half2_rn(0, 0))": 0xFFFF0000,
        "__vaddss4(0x7f80017f, 0x01ff0101)": 0x7F80027F,
        "__vsubus2(0x00010005, 0x00020003)": 2,
        "__vcmpgts4(0xff010000, 0)": 0x00FF0000,
        "__vsadu4(0x01020304, 0x04030201)": 8,
        "__viaddmax_s32_relu(-5, 2, -9) + __vimin3_u32(7, 3, 5)": 3,
        "__dp2a_hi(0xffff0002, 0x03040000u, 1u)": 65535 * 3 + 9,
        "clock64() >= 0": 1,
        "float(max(float16(1.5f), float16(2)) += 1) + isinf(float16(CUDART_INF_F))": 4,
    }
    if backend.name == "cuda" and "GPUSIM" in os.environ:  # which lacks PTX's packed integer instructions
        cases = {code: value for code, value in cases.items() if not code.startswith("__v")}
    preamble = "#include <cupy/float16.cuh>\n#include <cupy/math_constants.h>\n__device__ double sides[] = {3, 4};"
    assert values(backend, cases, preamble, raw=True) == pytest.approx(cases, rel=1e-14, abs=0)
