"""Warp code that counts on `volatile` gives what a GPU does, and so does code that uses it for flags and locks."""

from unittest import mock

import numpy as np
import pytest

import cubepack
from cubepack import NEW, In, Kernel, Out, RawModule, elementwise, i32, kernel
from cubepack.backends.cpu import lockstep
from cubepack.symbols import N

pytestmark = pytest.mark.cpu

THREADS, BLOCKS = 64, 3
t = np.arange(THREADS)
lane = t % 32
START = (t * 37 + 11) % 64
WARP_SUMS = START.reshape(2, 32).sum(1).repeat(32)

# name: (what each thread returns, body). `v` is in shared memory and `g` in global; both hold START.
CASES = {
    "the classic sum": (
        START.sum() * (t == 0),
        "if (t < 32) { v[t] += v[t + 32]; v[t] += v[t + 16]; v[t] += v[t + 8]; v[t] += v[t + 4]; v[t] += v[t + 2];"
        "v[t] += v[t + 1]; } return t ? 0 : v[0];",
    ),
    "a sum that idle lanes wait for": (
        WARP_SUMS, "for (int gap = 16; gap; gap /= 2) if (lane < gap) v[t] += v[t + gap]; return v[t - lane];",
    ),
    "a sum in a function": (WARP_SUMS, "if (lane < 16) fold(v, t, lane); return v[t - lane];"),
    "a sum in global memory": (WARP_SUMS, "if (lane < 16) fold(g, t, lane); return g[t - lane];"),
    "a sum with fences": (
        WARP_SUMS,
        "for (int gap = 16; gap; gap /= 2) { if (lane < gap) v[t] += v[t + gap]; __threadfence_block(); }"
        "return v[t - lane];",
    ),
    "a scan": (
        START.reshape(2, 32).cumsum(1).ravel(),
        "for (int gap = 1; gap < 32; gap *= 2) if (lane >= gap) v[t] += v[t - gap]; return v[t];",
    ),
    "a sort whose lanes take turns": (
        np.sort(START.reshape(2, 32)).ravel(),
        "for (int size = 2; size <= 32; size *= 2) for (int gap = size / 2; gap; gap /= 2) { if (lane & gap) continue;"
        "int a = v[t], b = v[t + gap]; if ((a > b) == !(lane & size)) v[t] = b, v[t + gap] = a; } return v[t];",
    ),
    "loops of different lengths": (
        START[t ^ 31] + (lane ^ 31), "for (int k = 0; k < lane; ++k) v[t] += 1; return v[t ^ 31];",
    ),
    "both sides of a branch": (
        np.where(t % 2, 1, 2), "if (t % 2) v[t] = 2; else v[t] = 1; return v[t ^ 1];",
    ),
    "an atomic between": (np.ones(THREADS), "v[t] = 0; atomicAdd((int*)v + (t ^ 31), 1); return v[t];"),
    "the active mask after a branch": (-np.ones(THREADS), "if (lane < 3) v[t] = 1; return __activemask();"),
    "flags up the threads": (
        t + 1, "v[t] = 0; __syncthreads(); if (t) while (!v[t - 1]); return v[t] = t ? v[t - 1] + 1 : 1;",
    ),
    "flags down the threads": (
        64 - t, "v[t] = 0; __syncthreads(); if (t < 63) while (!v[t + 1]); return v[t] = t < 63 ? v[t + 1] + 1 : 1;",
    ),
    "a spin on two flags": (
        np.full(THREADS, 3),
        "v[t] = 0; __syncthreads(); if (t > 1) while (!(v[0] && v[1])); else v[t] = t + 1;"
        "__syncthreads(); return v[0] + v[1];",
    ),
    **{
        f"a lock around {name}": (
            np.full(THREADS, START[0] + THREADS),
            "__shared__ int lock; lock = 0; __syncthreads(); while (atomicCAS(&lock, 0, 1));"
            f"{name}[0] += 1; __threadfence(); atomicExch(&lock, 0); __syncthreads(); return {name}[0];",
        )
        for name in "vg"
    },
}  # fmt: skip

FUNCTIONS = "".join(
    f"__device__ int case_{k}(volatile int* v, volatile int* g, int t, int lane) {{ {body} }}\n"
    for k, (_, body) in enumerate(CASES.values())
)
module = RawModule(
    code=f"""
    __device__ __noinline__ void fold(volatile int* v, int t, int lane) {{
        for (int gap = 16; gap; gap /= 2) if (lane < gap) v[t] += v[t + gap];
    }}
    {FUNCTIONS}
    extern "C" __global__ void cases(int which, int* memory, int* out) {{
        __shared__ int s[{THREADS}];
        const int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
        s[t] = memory[i];
        __syncthreads();
        {"".join(f"if (which == {k}) out[i] = case_{k}(s, memory + i - t, t, t % 32);" for k in range(len(CASES)))}
    }}
    extern "C" __global__ void fill(int* out) {{ out[threadIdx.x] = 1; }}
    """
)


@pytest.mark.parametrize("name", CASES)
def test_lanes_keep_in_step(name):
    memory, out = np.tile(START.astype(i32), (BLOCKS, 1)), np.zeros((BLOCKS, THREADS), i32)
    module.get_function("cases")(BLOCKS, THREADS, (list(CASES).index(name), memory, out))
    assert out.tolist() == [CASES[name][0].tolist()] * BLOCKS


def test_the_other_kernels_of_the_module_run_too():
    module.get_function("fill")(1, 2, (out := np.zeros(2, i32),))
    assert out.tolist() == [1, 1]


def test_kernels_that_share_a_variable_keep_sharing_it():
    shared = RawModule(
        code="""__device__ int last;
        extern "C" __global__ void put(volatile int* v) { int t = threadIdx.x; v[t] = t; if (!t) last = v[31]; }
        extern "C" __global__ void get(int* out) { *out = last; }"""
    )
    memory = np.zeros(32, i32)
    shared.get_function("put")(1, 32, (memory,))
    shared.get_function("get")(1, 1, (memory,))
    assert memory[0] == 31


def test_a_decorated_kernel_with_no_barrier_whose_volatile_is_in_a_header(tmp_path):
    (tmp_path / "warp.h").write_text("typedef volatile int* Lanes;")

    @kernel(grid=1, block=32, shared={"s": (i32, 96)}, preamble='#include "warp.h"', include_dirs=[tmp_path])
    def total(x: In[i32, N], out: Out[i32, N] = NEW) -> str:
        return """Lanes v = s + UNIT_POS;
        v[0] = x(UNIT_POS), v[32] = x(UNIT_POS + 32);
        for (int gap = 32; gap; gap /= 2) v[0] += v[gap];
        out(UNIT_POS) = out(UNIT_POS + 32) = v[-int(UNIT_POS)];"""

    assert total(np.ones(64, i32)).tolist() == [64] * 64
    with cubepack.sanitize(), pytest.raises(cubepack.SanitizerError, match="race"):
        total(np.ones(64, i32))


def test_a_loop_over_elements_may_use_volatile():
    @elementwise(preamble="__device__ volatile int step = 2;")
    def raised(x: In[i32], out: Out[i32] = NEW) -> str:
        return "out = x + step;"

    assert raised(np.arange(3, dtype=i32)).tolist() == [2, 3, 4]


def test_a_spin_on_an_atomic_lets_a_later_thread_run():
    code = """extern "C" __global__ void k(int* out) {
        __shared__ int flag;
        flag = 0;
        __syncthreads();
        if (threadIdx.x == 40) atomicExch(&flag, 7);
        int seen;
        while (!(seen = atomicAdd(&flag, 0)));
        out[threadIdx.x] = seen + threadIdx.x;
    }"""
    cubepack.RawKernel(code, "k")(1, THREADS, (out := np.zeros(THREADS, i32),))
    assert out.tolist() == (t + 7).tolist()


@pytest.mark.parametrize(("qualifier", "compiles"), [("", 1), ("volatile", 2), ("__volatile__", 2)])
def test_only_a_kernel_that_says_volatile_is_compiled_twice(qualifier, compiles):
    body = f"{qualifier} int one = 1; out[0] = block_sum(int(one));"
    source = str(Kernel("once", {"out": Out[i32]}, body, grid=1, block=32).lower(np.zeros(1, i32)))
    with mock.patch.object(lockstep, "compile_library", wraps=lockstep.compile_library) as compile_library:
        lockstep.compile_in_step(source, (), ())
    assert compile_library.call_count == compiles
