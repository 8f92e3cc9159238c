"""Where the C library and a host compiler would answer otherwise than CUDA."""

import numpy as np
import pytest

from cubepack import RawKernel

from .test_standard_names import values

MOST, LEAST = 2.0**63, -(2.0**63)


@pytest.mark.parametrize("header", ["", "#include <math.h>", "#include <cmath>"])
def test_math_at_its_edges(backend, header):
    """Each operand comes through `out`, which starts as zeros, so that no compiler folds it."""
    cases = {
        f"{name}({operand} + {zero})": result
        for name in ("lrint", "lround", "llrint", "llround")
        for zero in ("float(out[63])", "out[63]")
        for operand, result in (("1e30f", MOST), ("-1e30f", LEAST), ("-2.25f", -2))
    }
    cases |= {"llroundf(1e30f)": MOST, "llround(2.5)": 3, "llrintf(2.5f)": 2, "llrint(NAN + out[63])": LEAST}
    cases |= {f"isnan({call})": 1 for call in ("jnf(-1, 1)", "jn(-2, 1.0)", "ynf(-1, 1)", "yn(-1, 1.0)")}
    cases |= {f"isnan(__powf({x} + out[63], {y}))": 1 for x, y in ((-2, 2), (0, 0), (1, "INFINITY"))}
    cases |= {"__powf(out[63], 2)": 0, "signbit(normcdfinv(0.5 + out[63]))": 0}
    if backend.name == "cpu":  # as PTX's manual has it; a stand-in driver need not
        cases["__fdividef(1e38f, 2e38f + out[63])"] = 0
    near = {"jn(2, 1.0)": 0.11490348493190049, "yn(2, 1.0)": -1.6506826068162546, "erfcinv(5e-324)": 27.21329321081295}
    near |= {"normcdf(-30 + out[63])": 4.906713927148187e-198}
    padding = {f"0 * {k}": 0 for k in range(64 - len(cases) - len(near))}
    got = values(backend, cases | near | padding, header, raw=True)
    assert {case: got[case] for case in cases} == cases
    for case, value in near.items():
        is_cudas_bessel = backend.name == "cuda" and case.startswith("jn")  # whose error is absolute, some 1e-12
        np.testing.assert_allclose(got[case], value, rtol=1e-14, atol=5e-12 * is_cudas_bessel)


def test_an_atomic_sum_flushes_denormals_in_global_memory_alone(backend):
    code = """__global__ void k(float* x, float tiny) {
        __shared__ float own;
        own = 0;
        atomicAdd(&own, tiny), atomicAdd(x + 1, tiny), atomicAdd(x + 2, 1.0f), atomicAdd(x + 3, -1.2e-38f);
        x[0] = own;
    }"""
    x = np.array([0, 0, 1e-40, 1.3e-38], np.float32)
    backend.run(RawKernel(code, "k"), (1,), (1,), (x, np.float32(1e-40)))
    assert x.tolist() == [np.float32(1e-40), 0, 1, 0]


def test_a_tile_is_reduced_in_cudas_order(backend):
    code = """#include <cooperative_groups.h>
    #include <cooperative_groups/reduce.h>
    namespace cg = cooperative_groups;
    __global__ void k(float* x) {
        x[threadIdx.x] = cg::reduce(cg::tiled_partition<4>(cg::this_thread_block()), x[threadIdx.x], cg::plus<float>());
    }"""
    x = np.array([1e30, 1, -1e30, 1], np.float32)
    backend.run(RawKernel(code, "k"), (1,), (4,), (x,))
    assert x.tolist() == [2] * 4


@pytest.mark.parametrize(
    "condition",
    [
        "CUDART_VERSION >= 12000",
        "defined(__CUDACC__) && __CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10 == CUDART_VERSION",
    ],
)
def test_a_kernel_under_a_version_macro_is_there(backend, condition):
    x = np.zeros(1, np.int32)
    backend.run(RawKernel(f"#if {condition}\n__global__ void k(int* x) {{ *x = 7; }}\n#endif", "k"), (1,), (1,), (x,))
    assert x[0] == 7


@pytest.mark.cpu
def test_the_drivers_header_has_its_version():
    x = np.zeros(1, np.int32)
    RawKernel("#include <cuda.h>\n__global__ void k(int* x) { *x = CUDA_VERSION; }", "k")(1, 1, (x,))
    assert x[0] >= 12000
