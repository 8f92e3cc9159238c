"""What would run on the CPU and fail on a GPU, and the reverse."""

from inspect import Parameter, Signature

import numpy as np
import pytest

from cubepack import CompileError, In, Kernel, Out, RawKernel, elementwise, i32, kernel
from cubepack.backends.cpu.compiler import compile_library, toolchain_identity
from cubepack.symbols import N

pytestmark = [pytest.mark.slow, pytest.mark.cpu, pytest.mark.filterwarnings("error")]

SOURCE = """
constexpr int WARPS = 2;
extern __shared__ int words[];
extern "C" __global__ void __launch_bounds__(16) first(int* out) { __syncthreads(); *out = words[0]; }
extern "C" __global__ void __launch_bounds__(32, 2) bounded(int* out) { out[threadIdx.x] = 1; }
template <int Lanes> __launch_bounds__(WARPS * Lanes) __global__ void sized(int* out) { out[threadIdx.x] = 1; }
extern "C" __global__ void unbounded(int* out) { out[threadIdx.x] = 1; }
extern "C" __global__ void staged(int* out) { words[threadIdx.x] = 1; out[threadIdx.x] = words[threadIdx.x]; }
"""
VARIABLE = "int values[n];\nfor (int k = 0; k < n; ++k) values[k] = 1;\nout[threadIdx.x] = values[n - 1];"
RAW_VARIABLE = f'extern "C" __global__ void variable(int* out) {{ int n = blockDim.x;\n{VARIABLE} }}'
FAULTS = [
    (SOURCE, "bounded", ValueError, r"bounded\(\): a block of 64 threads is past its __launch_bounds__ of 32"),
    (SOURCE, "sized<24>", ValueError, "past its __launch_bounds__ of 48"),
    (SOURCE, "staged", ValueError, r"extern __shared__ memory but is launched with none.*shared_mem="),
    (RAW_VARIABLE, "variable", CompileError, r"the array at kernel\.cu:2 has a variable length"),
]
each_fault = pytest.mark.parametrize(("source", "name", "error", "message"), FAULTS, ids=[each[1] for each in FAULTS])


@pytest.fixture(autouse=True)
def unchecked(monkeypatch):
    if "clang" in toolchain_identity():
        pytest.skip("only g++ shows launch bounds")
    monkeypatch.delenv("CUBEPACK_CHECKED", raising=False)


@each_fault
def test_a_raw_kernel_warns_once_and_runs(source, name, error, message):
    k, out = RawKernel(source, name), np.zeros(64, i32)
    with pytest.warns(UserWarning, match=message) as caught:
        k((1,), (64,), (out,))
    assert [each.filename for each in caught] == [__file__]
    assert out.all()
    k((1,), (64,), (out,))


@each_fault
def test_a_checked_raw_kernel_is_refused(monkeypatch, source, name, error, message):
    monkeypatch.setenv("CUBEPACK_CHECKED", "1")
    k, out = RawKernel(source, name), np.zeros(64, i32)
    for _ in range(2):
        with pytest.raises(error, match=message):
            k((1,), (64,), (out,))
    assert not out.any()


def test_launches_that_a_gpu_takes_are_not_remarked_on():
    out = np.zeros(1024, i32)
    RawKernel(SOURCE, "bounded")((1,), (32,), (out,))
    RawKernel(SOURCE, "staged")((1,), (8,), (out,), shared_mem=32)
    RawKernel(SOURCE, "unbounded")((1,), (1024,), (out,))
    assert out.all()


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        (f"int n = N;\n{VARIABLE}", CompileError, "variable length"),
        ("extern __shared__ int words[]; out[0] = words[0] = 1;", ValueError, "launched with none"),
    ],
)
def test_a_decorated_kernel_warns_unless_it_is_checked(body, error, message):
    k, out = Kernel("k", {"out": Out[i32, N]}, body, grid=1, block=1), np.zeros(1, i32)
    with pytest.raises(error, match=message):
        k.using(checked=True)(out)
    with pytest.warns(UserWarning, match=message) as caught:
        k(out)
    k(out)
    assert (len(caught), out[0]) == (1, 1)


def test_a_variable_length_array_is_left_out_of_the_log():
    source = """#line 1 "mine.cu"
    template <class Ty> Ty pick(int n) { Ty values[n]; values[0] = 1; return values[0]; }
    int use(int n) { return pick<int>(n) + pick<char>(n); }
    int other(int n) { return n / 0; }"""
    library = compile_library(source, (), ())
    assert library.variable_length_arrays == ["mine.cu:1"]
    assert "division by zero" in library.log
    assert "pick" not in library.log


@pytest.mark.parametrize(
    ("decorator", "at"),
    [(kernel(grid=1, block=1), "(0)"), (kernel(over="out"), "(0)"), (elementwise, "")],
    ids=["grid", "over", "elementwise"],
)
def test_more_arrays_than_templates_can_nest(decorator, at):
    def many(*_):
        return f"out{at} = x0{at} + x904{at};"

    many.__annotations__ = {**{f"x{k}": In[i32] for k in range(905)}, "out": Out[i32]}
    many.__signature__ = Signature([Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in many.__annotations__])
    out = np.zeros(1, i32)
    decorator(many)(*np.arange(1, 906, dtype=i32)[:, None], out)
    assert out[0] == 906


@pytest.mark.filterwarnings("error")
def test_a_bound_may_follow_the_parameters():
    source = 'extern "C" __global__ void late(int* out)\n__launch_bounds__((16 * 2), 1) { *out = __LINE__; }'
    RawKernel(source, "late")((1,), (32,), (out := np.zeros(1, np.int32),))
    assert out[0] == 2
