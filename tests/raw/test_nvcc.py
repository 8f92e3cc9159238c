"""Whole files, with their host code, and compile checks that need no GPU."""

import logging
import shlex

import numpy as np
import pytest

import cubepack
from cubepack import CompileError, RawKernel, RawModule, f32, i32
from cubepack.backends import bundled
from cubepack.backends.cuda import nvcc, nvrtc

pytestmark = pytest.mark.slow

PROGRAM = """
#include <iostream>
#include <vector>
#include "gain.cuh"

template <class Number> __global__ void scale(Number* x) { x[threadIdx.x] *= gain(WORDS); }

__global__ void reverse(float* x, bool waits) {
    __shared__ float kept[32];
    if (threadIdx.x >= 32) return;
    kept[threadIdx.x] = x[threadIdx.x];
    if (waits) __syncthreads();
    x[threadIdx.x] = kept[31 - threadIdx.x];
}

int main() {
    std::vector<float> host(32);
    float* x;
    cudaMalloc(&x, 128);
    scale<<<1, 32>>>(x);
    reverse<<<1, 32>>>(x, true);
    std::cout << "the host code ran" << std::endl;
}
"""

needs_nvcc = pytest.mark.skipif(not nvcc.find_nvcc(), reason="there is no nvcc")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """Its folder and its macro would both mean something to a shell."""
    (folder := tmp_path_factory.getbasetemp() / "my $(touch ran) `headers`, too").mkdir(exist_ok=True)
    (folder / "gain.cuh").write_text("template <int N> __device__ int gain(const char (&)[N]) { return N; }\n")
    options = [f"-I{folder}", '-DWORDS="$(a, b)"', "-O3", "-Xcompiler", "-fPIC"]
    return RawModule(code=PROGRAM, options=options, backend="nvcc", name_expressions=["scale<int>"])


@needs_nvcc
def test_an_unedited_program_runs_without_its_host_code(backend, program, capfd):
    for name, dtype in (("scale<int>", i32), ("reverse", f32)):
        x = np.arange(32, dtype=dtype)
        backend.run(program.get_function(name), (1,), (32,), (x,) if dtype is i32 else (x, True))
        assert x.tolist() == ([*range(0, 32 * 8, 8)] if dtype is i32 else [*range(31, -1, -1)])
    with pytest.raises(TypeError, match=r"args\[0\] \(int\*\) must be an array of int32"):
        backend.run(program.get_function("scale<int>"), (1,), (32,), (x,))
    assert "host code" not in capfd.readouterr().out


@needs_nvcc
@pytest.mark.cpu
def test_a_header_that_only_the_host_compiler_finds_never_goes_stale(tmp_path, monkeypatch):
    (wrapper := tmp_path / "g++").write_text(f'#!/bin/sh\nexec g++ -isystem {shlex.quote(str(tmp_path))} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("NVCC_PREPEND_FLAGS", f"-ccbin {wrapper}")
    code = "#include <cubepack_test_gain.h>\n__global__ void k(int* x) { *x = GAIN; }\nvoid f() { k<<<1, 1>>>(0); }"
    for gain in (2, 3):
        (tmp_path / "cubepack_test_gain.h").write_text(f"#define GAIN {gain}\n")
        RawKernel(code, "k", backend="nvcc")(1, 1, (x := np.zeros(1, i32),))
        assert x[0] == gain


@needs_nvcc
@pytest.mark.cpu
def test_it_is_searched_for_races(program):
    reverse, x = program.get_function("reverse"), np.zeros(32, f32)
    with cubepack.sanitize():
        reverse((1,), (64,), (x, True))
        with pytest.raises(cubepack.SanitizerError, match=r"(?s)race.*kernel.cu:13"):
            reverse((1,), (32,), (x, False))


@needs_nvcc
@pytest.mark.cpu
def test_nvccs_errors_name_the_line_and_an_option_is_never_run():
    with pytest.raises(CompileError, match=r"kernel.cu:2: error: .*missing"):
        RawKernel("#include <vector>\n__global__ void k() { missing(); }", "k", backend="nvcc").compile("sm_90")
    with pytest.raises(ValueError, match="would run it in a shell"):
        RawKernel("#include <vector>", "k", ["-Xcompiler=$(true)"], backend="nvcc").compile("sm_90")


def test_host_code_names_the_way_out(backend, monkeypatch):
    code = "#include <vector>\n__global__ void k(float* x) {}\nvoid launch() { k<<<1, 1>>>(0); }"
    with pytest.raises(CompileError, match='use backend="nvcc"'):
        backend.run(RawKernel(code, "k"), (1,), (1,), (np.zeros(1, f32),))
    monkeypatch.setattr(nvcc, "find_nvcc", lambda: None)
    with pytest.raises(CompileError, match=r"cubepack\[nvcc13\]"):
        backend.run(RawKernel(code, "k", backend="nvcc"), (1,), (1,), (np.zeros(1, f32),))


PAIR = """
extern "C" __global__ void light(float* x) { __shared__ float s[64]; s[threadIdx.x] = *x; __syncthreads(); *x = s[1]; }
template <int N> __global__ void __launch_bounds__(1024, 2) heavy(float* x) {
    float held[N];
    _Pragma("unroll") for (int k = 0; k < N; ++k) held[k] = x[k * 32];
    __syncthreads();
    _Pragma("unroll") for (int k = 0; k < N; ++k) x[k] = held[k] * held[N - 1 - k];
}"""


@pytest.mark.cpu
def test_each_kernel_has_its_own_figures_with_no_gpu():
    figures = RawModule(code=PAIR, name_expressions=["heavy<96>"]).compile(arch="sm_90")
    assert {name: each.spill_bytes > 0 for name, each in figures.items()} == {"light": False, "heavy<96>": True}
    light = RawKernel(PAIR, "light").compile("sm_80")
    assert 0 < light.registers < figures["heavy<96>"].registers <= 32
    assert (light.shared_bytes, light.occupancy(256)) == (256, 1.0) and ".target sm_80" in light.ptx
    with pytest.raises(CompileError, match="no kernel of this name"):
        RawKernel(PAIR, "absent").compile(arch="sm_90")
    with pytest.raises(TypeError, match="either arch"):
        RawKernel(PAIR, "light").compile(arch="sm_90", device="cpu")


def test_a_compiled_module_is_exported_whole(backend, tmp_path, monkeypatch, caplog):
    def module():
        return RawModule(code=PAIR, name_expressions=["heavy<4>"])

    monkeypatch.setattr(bundled, "_entries", {})
    monkeypatch.setattr(bundled, "_bundles", {})
    with cubepack.export(tmp_path / "bundle", targets=["cpu", "sm_90"]):
        module().compile(arch="sm_90")
    cubepack.load(tmp_path / "bundle")
    monkeypatch.setenv("CXX", "no-such-compiler")
    if backend.name != "cuda":  # which may be another card than an H100
        monkeypatch.setattr(nvrtc, "toolkit", None)
    caplog.set_level(logging.DEBUG, "cubepack")
    backend.run(module().get_function("heavy<4>"), (1,), (1,), (x := np.full(128, 3, f32),))
    assert x[:5].tolist() == [9, 9, 9, 9, 3] and "from a bundle" in caplog.text


@needs_nvcc
def test_a_long_compile_shows_progress(monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("CUBEPACK_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(nvcc, "_QUIET_SECONDS", 0)
    code = '#include <stdio.h>\nextern "C" __global__ void idle() {}\nint main() { idle<<<1, 1>>>(); }'
    RawModule(code=code, backend="nvcc").compile(arch="sm_90")
    assert "nvcc has been compiling" in capsys.readouterr().err
