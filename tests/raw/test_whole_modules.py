"""A module's kernels are compiled together, and once."""

import logging

import numpy as np
import pytest

from cubepack import CompileError, RawKernel, RawModule, f32, i32
from cubepack.codegen.raw_kernels import likely_kernels

VARIABLES = """
%s
template <class Number> __global__ void put(const Number* x) { total = x[0]; }
template <class Number> __global__ void get(Number* x) { x[0] = total; }
"""


def launch(backend, module, name, value=0):
    backend.run(module.get_function(name), (1,), (1,), (x := np.array([value], i32),))
    return x[0]


@pytest.mark.parametrize(
    "declaration",
    ["static __device__ int total;", "namespace { __device__ int total; }", "inline __device__ int total;"],
)
def test_kernels_share_a_variable_of_any_linkage(backend, declaration):
    module = RawModule(code=VARIABLES % declaration, name_expressions=["put<int>", "get<int>"])
    launch(backend, module, "put<int>", 7)
    assert launch(backend, module, "get<int>") == 7
    if backend.name == "cpu":
        assert module.get_global("total", device="cpu").view(i32).tolist() == [7]


@pytest.mark.cpu
@pytest.mark.filterwarnings("ignore:.*set but never used")
@pytest.mark.parametrize("space", ["__device__", "__constant__"])
def test_the_host_reaches_a_static_variable_that_kernels_only_read_or_write(space):
    code = f"""
    static {space} int given = 1;
    static __device__ int result;
    static __global__ void copy() {{ result = given; }}"""
    module = RawModule(code=code)
    module.get_global("given", device="cpu").view(i32)[0] = 9
    module.get_function("copy")((1,), (1,), (), device="cpu")
    assert module.get_global("result", device="cpu").view(i32)[0] == 9


def test_one_compile_serves_every_kernel_with_its_own_needs(backend, caplog, tmp_path, monkeypatch):
    monkeypatch.setenv("CUBEPACK_CACHE_DIR", str(tmp_path))
    code = f"// {tmp_path}\n" + "".join(
        f"""namespace n{k} {{ __global__ void __launch_bounds__({32 * k}) k(int* x) {{
            __shared__ int s[{2000 * k}]; s[threadIdx.x] = {k}; __syncthreads(); *x = s[*x]; }} }}"""
        for k in range(1, 6)
    )
    caplog.set_level(logging.INFO, "cubepack")
    module = RawModule(code=code)
    assert [launch(backend, module, f"n{k}::k") for k in range(1, 6)] == [1, 2, 3, 4, 5]
    target = "the CPU" if backend.name == "cpu" else "sm_"
    assert sum(message.startswith(f"compiled RawModule for {target}") for message in caplog.messages) == 1
    assert "parameter types" not in caplog.text
    if backend.name == "cpu":
        kernels = [module.get_function(f"n{k}::k")._executable(-1) for k in (1, 5)]
        assert [(each.attribute(0), each.attribute(1)) for each in kernels] == [(32, 8000), (160, 40000)]


def test_a_wrong_guess_at_the_kernels_costs_only_a_compile(backend):
    code = """
    #define DEFINE(name, n) extern "C" __global__ void name(int* x) { *x = total += n; }
    #define renamed actual
    #define DROP(...)
    __device__ int total;
    DEFINE(hidden, 2)
    DROP(; __global__ void gone(int* x) {})
    __global__ void overloaded(int*) {}
    __global__ void overloaded(float*) {}
    extern "C" __global__ void plain(int* x) { *x = total += 3; }"""
    assert likely_kernels(code) == ["gone", "plain"]
    module = RawModule(code=f"{code} // {backend.name}")  # with a variable of its own
    assert [launch(backend, module, name) for name in ("hidden", "plain")] == [2, 5]


def test_a_template_that_is_only_specialized_needs_no_return(backend, recwarn):
    code = """
    template <class T> __device__ float f(T) {}
    template <> __device__ float f<int>(int) { return 4; }
    __device__ int unused(int n) { if (n) return 1; }
    extern "C" __global__ void k(float* x) { *x = f(1); }"""
    backend.run(RawKernel(code, "k"), (1,), (1,), (x := np.zeros(1, f32),))
    assert x[0] == 4
    assert backend.name != "cpu" or not recwarn


@pytest.mark.cpu
def test_a_missing_return_that_a_kernel_reaches_is_an_error():
    code = "__device__ int f(int n) { if (n) return 1; }\n__global__ void k(int* x) { *x = f(*x); }"
    with pytest.raises(CompileError, match=r"kernel.cu:1: error: .*non-void"):
        RawKernel(code, "k")((1,), (1,), (np.zeros(1, i32),))
