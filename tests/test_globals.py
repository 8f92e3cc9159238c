"""A signature in place of a C++ launcher."""

import enum
import pickle
import sys
from pathlib import Path
from typing import Annotated, TypeVar

import numpy as np
import pytest

import cubepack
from cubepack import NEW, Batch, CompileError, Const, Global, In, InOut, Kernel, Out, Scalar, f16, f32, f64, i32, kernel
from cubepack.backends import bundled
from cubepack.backends.cuda import nvrtc
from cubepack.symbols import M, N, T

from .test_repeated_calls import no_bytecode

FILE = Path("fixtures/existing/rows.cu")


class Sign(enum.Enum):
    PLUS = 1
    MINUS = -1


@kernel(grid="M", block="THREADS")
def centre(x: In[T, M, N], out: Out[T, M, N] = NEW, THREADS: Const[int] = 32) -> Global:
    return Global(FILE, "ops::centre_rows<T, Acc<T>, THREADS>(out, x, x.stride(0), N)", shared_mem="8 * THREADS")


@kernel(grid="M", block=32)
def shift(
    x: In[f32, M, N], by: Scalar[f32], bias: In[f32, N] | None, out: Out[f32, M, N] = NEW, SIGN: Const[Sign] = Sign.PLUS
) -> Global:
    return Global(
        FILE,
        """shift({.x = x, .out = out, .bias = bias, .shape = {.columns = N, .strides = {x.stride(0), x.stride(-1)}},
                  .by = by, .sign = SIGN}, 0.5f, true)""",
    )


def made(call, source=FILE, grid=1, **parameters):
    return Kernel("k", parameters, Global(source, call), grid=grid, block=1)


def run(backend, function, *args, **kwargs):
    """The recorded back end's own `run` looks into generated code."""
    return backend.run(lambda *args, **kwargs: function(*args, **kwargs), *args, **kwargs)


X = (np.arange(6 * 40, dtype=f32).reshape(6, 40) * 7) % 11


@pytest.mark.parametrize("dtype", [f16, f64])
def test_a_template_gets_its_types_constants_strides_and_shared_memory(backend, dtype):
    for x in (X.astype(dtype), X.astype(dtype)[::-2, 3:35]):
        np.testing.assert_allclose(run(backend, centre, x), x - x.mean(1, keepdims=True, dtype=f64), atol=4e-3)


def test_a_struct_is_filled_by_name(backend):
    np.testing.assert_array_equal(run(backend, shift, X.T, 2, None), (X.T + 2) / 2)
    np.testing.assert_array_equal(run(backend, shift, X, 2, X[0], SIGN=Sign.MINUS), (X - 2 + X[0]) / 2)


def test_the_driver_gets_the_kernels_own_parameters(recorder, cuda):
    x, out = cuda.array(X)[::2], cuda.array(X[:3])
    centre(x, out)
    (launch,) = recorder.take_launches()
    words = [np.frombuffer(arg, f"i{len(arg)}")[0] for arg in launch.args]
    assert (words, launch.shared_bytes) == ([out.data.ptr, x.data.ptr, 80, 40], 256)
    assert [len(arg) for arg in launch.args] == [8, 8, 8, 4]


def test_a_view_is_never_misread(backend):
    with pytest.raises(ValueError, match=r"argument 2 \(x\).*rows.cu:\d+.* bare pointer.*stride of its axis 1"):
        run(backend, centre, X[:, ::2])
    with pytest.raises(ValueError, match=r"argument 1 \(out\)"):
        run(backend, centre, X[:, :20], np.zeros_like(X)[:, :20])
    vectors = made("k(x)", "__global__ void k(float4* x) {}", x=InOut[f32, N])
    with pytest.raises(ValueError, match="misaligned"):
        run(backend, vectors, np.zeros(9, f32)[1:])


@pytest.mark.cpu
def test_rows_that_a_signature_folds_may_have_any_one_pitch():
    code = "__global__ void k(float* x, long pitch) { x[blockIdx.x * pitch] = 1; }"
    folded = made("k(x, x.stride(-2))", code, "Lead", x=InOut[f32, *cubepack.symbols.Lead, N])
    folded((x := np.zeros((2, 3, 8), f32))[..., :4])
    assert x[..., 0].all() and x.sum() == 6
    with pytest.raises(ValueError, match="stride"):
        folded(x[:, :2])
    with pytest.raises(ValueError, match="bare pointer"):
        made("k(x, x.stride(1))", code, x=InOut[f32])(x[..., :4])


TYPED = """struct Pair { int n; float list[2]; };
struct Defaults { int n; float eps = 1; };
__global__ void typed(const float* x, short n, float a, Pair p, Defaults d) {}"""


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ("x, 1, a, {}, {.n = 1, .eps = 2}", None, None),
        ("x, 1, a", TypeError, r"has 3 arguments, but typed \(.*:\d+\) takes \(const float\*, short"),
        ("y, 1, a, {}, {.n = 1, .eps = 2}", TypeError, r"argument 1 \(y\) is an array of i32, .* takes const float\*"),
        ("0, 1, a, {}, {.n = 1, .eps = 2}", TypeError, r"is an integer, .* takes const float\*"),
        ("x, a, a, {}, {.n = 1, .eps = 2}", TypeError, r"argument 2 \(a\) is a scalar of f32, .* takes short"),
        ("x, 1.5, a, {}, {.n = 1, .eps = 2}", TypeError, "is a float"),
        ("x, N * 20000, a, {}, {.n = 1, .eps = 2}", OverflowError, r"argument 2 \(N \* 20000\).*short.* 40000"),
        ("x, 1, x, {}, {.n = 1, .eps = 2}", TypeError, "is an array of f32, .* takes float there"),
        ("x, 1, a, {.list = x}, {.n = 1, .eps = 2}", TypeError, r"argument 4 \(.list = x\)"),
        ("x, 1, a, {}, {.n = 1}", TypeError, "argument 5 .* default values"),
        ("x, 1, a, {.absent = 1}, {.n = 1, .eps = 2}", CompileError, "absent"),
        ("x, {}, a, {}, {.n = 1, .eps = 2}", None, None),
    ],
)
def test_each_argument_is_checked_against_its_parameter(backend, arguments, error, message):
    k = made(f"typed({arguments})", TYPED, x=In[f32, N], y=In[i32, N], a=Scalar[f32])
    arrays = backend.array(np.zeros(2, f32)), backend.array(np.zeros(2, i32))
    if error is None:
        assert k(*arrays, 1.0) is None
    else:
        with pytest.raises(error, match=message):
            k(*arrays, 1.0)


@pytest.mark.cpu
@pytest.mark.parametrize(
    ("call", "options", "message"),
    [
        ("k<<<1, 1>>>(out)", {}, "is not like"),
        ("k(out", {}, "brackets"),
        ("k(out); }", {}, "brackets"),
        ("k(N)", {}, "does not pass out"),
        ("k(out, nobody)", {}, "uses nobody"),
        ("k(out, {N, N})", {}, "name each field"),
        ("k(out)", {"over": "out"}, "cannot take the option 'over'"),
        ("k(out)", {"checked": True}, "use sanitize"),
    ],
)
def test_a_bad_definition_is_refused_at_once(call, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Kernel("k", {"out": Out[f32, N]}, Global("", call), **options)


def test_an_overload_is_chosen_by_the_arguments(backend):
    code = """
    __global__ void k(float* x, int n) { *x = 1; }
    __global__ void k(float* x, long n) { *x = 2; }
    __global__ void k(int* x, int n) { *x = 3; }"""
    k = made("k(x, N)", code, x=Out[T, N])
    run(backend, k, x := np.zeros(1, i32))
    assert x[0] == 3
    with pytest.raises(
        TypeError, match=r"(?s)is ambiguous.*k\(float\*, int\)\n.*k\(float\*, long\)\n.*k\(int\*, int\)"
    ):
        run(backend, k, np.zeros(1, f32))
    with pytest.raises(TypeError, match="fits no overload"):
        run(backend, k, np.zeros(1, f64))


def test_the_kernels_of_a_file_share_its_variables(backend):
    code = f"""// {backend.name}
    static __device__ int total;
    __constant__ float set_by_the_host[4];
    template <class T> __global__ void put(const T* x) {{ total = *x; }}
    template <class T> __global__ void get(T* x) {{ *x = total; }}
    template <int K> __global__ void late(int* x) {{ *x = total + K; }}
    __global__ void look(float* x) {{ *x = set_by_the_host[int(*x)]; }}"""
    either = TypeVar("either", f32, i32)
    put, get = made("put<either>(x)", code, x=In[either, N]), made("get<either>(x)", code, x=Out[either, N])
    run(backend, put, np.full(1, 7, f32))
    run(backend, get, x := np.zeros(1, i32))
    assert x[0] == 7
    with pytest.raises(TypeError, match="would not share the variable total with"):
        run(backend, made("late<1>(x)", code, x=Out[i32, N]), x)
    copied = code.replace("__constant__", "__device__") + "\n#define SET cudaMemcpyToSymbol(set_by_the_host, x, 16);"
    for source in (code, copied):
        with pytest.raises(TypeError, match="set_by_the_host, which host code would set"):
            run(backend, made("look(x)", source, x=InOut[f32, N]), np.zeros(1, f32))


def test_it_is_an_ordinary_kernel(backend):
    expected = X - X.mean(1, keepdims=True)
    x, out = backend.array(X), backend.array(np.zeros_like(X))
    bound = centre.bind(backend.array(np.zeros_like(X)), out)
    bound.update(x=x)
    Batch([bound])()
    untouched = backend.array(np.zeros_like(X))
    centre.time(x, untouched)
    assert not backend.numpy(untouched).any()
    tuned = centre.autotune({"THREADS": (32, 64)})
    results = [out, pickle.loads(pickle.dumps(centre))(x)]
    for result in [*results, tuned(x)] if backend.executes else ():
        np.testing.assert_allclose(backend.numpy(result), expected, atol=1e-5)
    with no_bytecode():
        centre(x, out)
    assert "argument 4 (N): int = 40" in centre.explain(x)
    assert len(centre.pack(x)) == 64
    figures = centre.compile("sm_80", X)
    assert figures.registers > 0 and figures.shared_bytes == 256 and ".target sm_80" in figures.ptx


def test_a_bundle_serves_it_with_no_compiler(backend, tmp_path, monkeypatch):
    monkeypatch.setattr(bundled, "_entries", {})
    monkeypatch.setattr(bundled, "_bundles", {})
    target = "cpu" if backend.name == "cpu" else "sm_" + __import__("cupy").cuda.Device().compute_capability
    with cubepack.export(tmp_path / "bundle", targets={"cpu", target}):
        shift(X, 2, None)
    cubepack.load(tmp_path / "bundle")
    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.setattr(nvrtc, "toolkit", None)
    np.testing.assert_array_equal(run(backend, pickle.loads(pickle.dumps(shift)), X, 2, X[0]), (X + 2 + X[0]) / 2)


@pytest.mark.cpu
@pytest.mark.parametrize("ptx", [False, True], ids=["source", "ptx"])
def test_the_sanitizer_knows_the_arrays_behind_a_struct(ptx):
    code = """struct P { float* x; float* y; int n; };
    __device__ __noinline__ void set(float* x) { *x = 5; }
    __global__ void k(P p) { p.y[0] = p.x[p.n]; if (p.n == 1) set(p.x); }"""
    k = made("k({.x = x, .y = y, .n = n})", code, x=In[f32, N], y=Out[f32], n=int)
    x, y = np.arange(4, dtype=f32), np.zeros(1, f32)
    with cubepack.sanitize(ptx=ptx):
        k(x, y, 3)
        assert y[0] == 3
        with pytest.raises(cubepack.SanitizerError, match=r"(?s)out-of-bounds.*\bx\b"):
            k(x, y, 4)
        with pytest.raises(cubepack.SanitizerError, match=r"(?s)write to global memory, x\[0\].*only be read"):
            k(x, y, 1)
    assert x[0] == 0


POINTERS = """struct P { int n; float* y; float* x; };
__global__ void plain(float* x, float* y, int n) { BODY }
__global__ void packed(P p) { float *x = p.x, *y = p.y; int n = p.n; BODY }"""
CALLS = "plain(x, y, N)", "packed({.n = N, .y = y, .x = x})"


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    "body",
    [
        "for (int k = 0; k < n; k++) { y[k] = x[k]; x[k] = 0; }",
        "atomicAdd(x + n - 1, *y);",
        'asm volatile("st.f32 [%0], %1;" :: "l"(x + n - 1), "f"(*y));',
    ],
    ids=["loop", "atomic", "ptx"],
)
def test_an_input_that_the_kernel_writes_is_refused(backend, call, body):
    k = made(call, POINTERS.replace("BODY", body), x=In[f32, N], y=Out[f32, N])
    with pytest.raises(TypeError, match="is an In, but the kernel has code that writes through it; declare x as InOut"):
        run(backend, k, np.ones(4, f32), np.ones(4, f32))


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    "body",
    [
        "for (float* at = x; at != x + n; at++) y[at - x] = *at;",
        "for (int k = 0; k < n; k++) y[(long)x[k]] = (k ? x : y)[k];",
    ],
    ids=["difference", "scatter"],
)
def test_an_input_that_is_only_read_need_not_be_const(backend, call, body):
    k = made(call, POINTERS.replace("BODY", body), x=In[f32, N], y=InOut[f32, N])
    run(backend, k, x := np.arange(4, dtype=f32), y := np.zeros(4, f32))
    np.testing.assert_array_equal(y, x)


@pytest.mark.cpu
def test_an_order_in_the_signature_is_trusted():
    k = made("k(x)", "__global__ void k(float* x) { x[1] = 1; }", x=Annotated[InOut[f32, M, N], "F"])
    k(x := np.zeros((2, 3), f32, order="F"))
    assert x[1, 0] == 1


def test_an_array_gives_its_tensor_map(backend):
    code = r"""#include <cuda.h>
    __global__ void k(float* out, const __grid_constant__ CUtensorMap map) {
        __shared__ __align__(128) float tile[8];
        __shared__ unsigned long long arrival;
        const unsigned to = __cvta_generic_to_shared(tile), bar = __cvta_generic_to_shared(&arrival);
        asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" :: "r"(bar) : "memory");
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 32;" :: "r"(bar) : "memory");
        asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                     " [%0], [%1, {%2, %3}], [%4];" :: "r"(to), "l"(&map), "r"(4), "r"(1), "r"(bar) : "memory");
        asm volatile("{ .reg .pred p; W: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra W; }"
                     :: "r"(bar) : "memory");
        for (int k = 0; k < 8; ++k) out[k] = tile[k];
    }"""
    k = made("k(out, x)", code, x=Annotated[In[f32, M, N], cubepack.TensorMap(box=(2, 4))], out=Out[f32])
    if "gpusim" in sys.modules and backend.name == "cuda":
        pytest.skip("the stand-in driver executes no TMA")
    run(backend, k, X, out := np.zeros(8, f32))
    np.testing.assert_array_equal(out, X[1:3, 4:8].ravel())
    with pytest.raises(TypeError, match="no TensorMap in its annotation"):
        run(backend, made("k(out, x)", code, x=In[f32, M, N], out=Out[f32]), X, out)
