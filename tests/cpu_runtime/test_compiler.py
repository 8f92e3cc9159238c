"""What compile_library accepts, refuses and learns."""

import re
import string

import numpy as np
import pytest

from cubepack import AddressType, In, Kernel, Out, f32
from cubepack.backends.cpu.compiler import INCLUDE_DIRS, compile_library, find_compiler, toolchain_identity
from cubepack.errors import BackendError, CompileError
from cubepack.symbols import M, N

pytestmark = pytest.mark.cpu


def build(body, preamble="", options=()):
    source = f"""#include "cubepack/cpu/builtins.h"
    {preamble}
    extern "C" __global__ void k(float* out) {{ {body} }}
    CUBEPACK_EXPORT_THREADS(cubepack_entry, k)"""
    return compile_library(source, options, ()).entries["cubepack_entry"]


def test_only_what_an_export_reaches_counts():
    preamble = """
    __device__ float wait(int i) {
        __shared__ float a[100];
        static __shared__ char b[3];
        extern __shared__ float c[];
        a[i] = b[i] = c[i];
        __syncthreads();
        return a[0] + b[0];
    }"""
    unused, used = build("*out = 1;", preamble), build("*out = wait(threadIdx.x);", preamble)
    assert (unused.synchronizes, unused.static_shared_bytes) == (False, 0)
    assert (used.synchronizes, used.static_shared_bytes) == (True, 403)


def test_range_exports_take_templates_and_references():
    source = """#include "cubepack/cpu/builtins.h"
    struct Info { int n; };
    template <class T, int value> void fill(long long first, long long last, T* out, const Info& info) {
        for (long long b = first; b < last; ++b) {
            cubepack::cpu::enter_thread(b, 0);
            out[blockIdx.x] = value + info.n + *cubepack::cpu::dynamic_shared();
        }
    }
    CUBEPACK_EXPORT_RANGES(cubepack_entry, fill<float, 2>)"""
    assert not compile_library(source, (), ()).entries["cubepack_entry"].synchronizes


@pytest.mark.parametrize("body", ["out(pos) = 2 * x(pos);", "auto [r, c] = pos; out(r, c) = 2 * x(r, c);"])
@pytest.mark.parametrize("address_type", AddressType)
def test_gcc_vectorizes_the_dense_rows_of_an_over_kernel(tmp_path, body, address_type):
    if "clang" in toolchain_identity():
        pytest.skip("the report is g++'s")
    double = Kernel("double_it", {"x": In[f32, M, N], "out": Out[f32, M, N]}, body, over="out")
    lowered = double.using(address_type=address_type).lower(np.zeros((2, 2), f32), np.zeros((2, 2), f32))
    compile_library(str(lowered), [f"-fopt-info-vec-optimized={tmp_path / 'report'}"], ())
    assert "loop vectorized" in (tmp_path / "report").read_text()


def test_nvrtc_options_are_translated(tmp_path):
    (tmp_path / "first.h").write_text("constexpr int first = 4;")
    options = ["--define-macro=A=1", "-D", "B=2", "-DC=3", "-DGONE", "--undefine-macro", "GONE"]
    options += [f"--include-path={tmp_path}", "--pre-include=first.h", "--std=c++11", "--fmad=false"]
    options += ["--use_fast_math", "-lineinfo", "--maxrregcount", "32", "-arch=sm_90", "-ftz=true", "-O1"]
    build("int GONE; static_assert(A + B + C + first == 10);", options=options)


@pytest.mark.parametrize(
    ("body", "preamble", "options", "message"),
    [
        ("", '\n#line 7 "user.py"\nint x = missing;', (), r"user\.py:7:.*missing"),
        ("", "", ("--no-such-option",), "no-such-option"),
        ("", "", ("--std",), "needs a value"),
        ("*out = absent();", "__device__ float absent();", (), "absent"),
        ("atomicAdd((long long*)out, 1ll);", "", (), "atomicAdd"),
        ("volatile float big[200000]; big[threadIdx.x] = 1; *out = big[0];", "", (), "frame"),
    ],
)
def test_what_cannot_run_is_a_compile_error(body, preamble, options, message):
    with pytest.raises(CompileError, match=message):
        build(body, preamble, options)


def test_standard_headers_can_follow_the_builtins():
    headers = ["cmath", "math.h", "cstdint", "cstdio", "stdlib.h", "cstring", "assert.h", "algorithm"]
    body = """
    using namespace std;
    float x = *out;
    auto y = exp(x) + pow(x, 2) + fmax(x, x) + abs(x) + max(x, x) + rsqrt(x) + __expf(x) + isnan(x);
    static_assert(sizeof(exp(x) + fmax(x, x) + abs(x)) == 4);
    *out = y + abs(int64_t(x)) + sqrt(2) + *new int(1);"""
    build(body, "\n".join(f"#include <{name}>" for name in headers))


def test_one_letter_macros_do_not_disturb_the_headers():
    headers = "".join(path.read_text() for path in INCLUDE_DIRS[1].rglob("*.*"))
    build("*out = exp(*out) * T;", headers, [f"-D{letter}=1" for letter in string.ascii_uppercase])


def test_headers_can_be_inlined_by_following_their_includes():
    seen = set()

    def inline(match):
        if match[1] in seen:
            return ""
        seen.add(match[1])
        return re.sub(pattern, inline, (INCLUDE_DIRS[0] / match[1]).read_text())

    pattern = re.compile(r'^#include "(cubepack/.*)"$', re.MULTILINE)
    forwards = "".join(path.read_text() for path in INCLUDE_DIRS[1].rglob("*.*"))
    source = re.sub(pattern, inline, forwards)
    included = set(re.findall("#include <(.*)>", source))
    assert {name for name in included if not (INCLUDE_DIRS[1] / name).exists()} == {
        "stddef.h",
        "assert.h",
        "bits/types.h",
    }
    compile_library(source, (), ())


def test_cxx_chooses_the_compiler(monkeypatch):
    command, identity = find_compiler(), toolchain_identity()
    monkeypatch.setenv("CXX", " ".join([*command, "'-DA=b c'"]))
    assert find_compiler() == [*command, "-DA=b c"]
    assert toolchain_identity() != identity


def test_a_missing_compiler_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(BackendError, match=r"install g\+\+"):
        find_compiler()
