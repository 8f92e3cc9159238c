"""What the CPU reports where a GPU would hang or lose its context, and the pool. Not for a GPU."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from cubepack import LaunchError

from .harness import launch_on_cpu

pytestmark = pytest.mark.cpu

FAULTS = """
#include <cassert>
extern "C" __global__ void k(int* out, int fault) {
    bool chosen = blockIdx.x == 3 && threadIdx.x == 5;
#line 40 "mine.cu"
    assert(!(chosen && fault == 1));
    if (chosen && fault == 2) __trap();
#if WAITS
    if (fault == 3 && threadIdx.x < 8) __syncwarp();
    if (fault == 4) __syncwarp(1);
    __syncthreads();
#endif
    atomicAdd(out, 1);
}"""


def count_threads(waits, fault=0, blocks=50):
    out = np.zeros(1, np.int32)
    launch_on_cpu(f"#define WAITS {waits}{FAULTS}", "k", (blocks,), (64,), (out, np.int32(fault)))
    return out[0]


@pytest.mark.parametrize(
    ("waits", "fault", "message"),
    [
        (
            0,
            1,
            r"mine.cu:40: assertion `!\(chosen && fault == 1\)` failed, in block \(3, 0, 0\), thread \(5,",
        ),
        (1, 1, r"mine.cu:40: assertion .* in block \(3, 0, 0\), thread \(5, 0, 0\)"),
        (0, 2, "__trap"),
        (1, 3, "can never complete.* 0xffffffff .*56 threads are at __syncthreads and 8 in warp"),
        (1, 4, "lane 1 .* 0x00000001, which leaves it out"),
    ],
)
def test_a_fault_is_reported_and_the_next_launch_works(waits, fault, message):
    with pytest.raises(LaunchError, match=message):
        count_threads(waits, fault)
    assert count_threads(waits) == 50 * 64


@pytest.mark.parametrize(
    ("threads", "offset", "stride", "message"),
    [(32, 4, 16, "aligned to 32 bytes"), (32, 0, 18, "multiple of 16 bytes"), (16, 0, 16, "all 32 lanes")],
)
def test_wmma_refuses_what_cuda_forbids(threads, offset, stride, message):
    source = """
    #include <mma.h>
    using namespace nvcuda::wmma;
    extern "C" __global__ void k(int offset, int stride) {
        __shared__ __align__(32) float tile[512];
        fragment<accumulator, 16, 16, 16, float> sum;
        load_matrix_sync(sum, tile + offset, stride, mem_row_major);
    }"""
    with pytest.raises(LaunchError, match=message):
        launch_on_cpu(source, "k", (1,), (threads,), (np.int32(offset), np.int32(stride)))


def test_printf_is_flushed_by_the_end_of_the_launch(capfd):
    source = r"""
    #include <stdio.h>
    extern "C" __global__ void k() { printf("%d:%.1f ", threadIdx.x, 0.5f); __syncthreads(); printf("."); }"""
    launch_on_cpu(source, "k", (1,), (2,), ())
    assert capfd.readouterr().out == "0:0.5 1:0.5 .."


def test_global_indices_past_31_bits():
    source = """
    extern "C" __global__ void k(unsigned long long* out) {
        unsigned long long i = 1ull * blockIdx.x * blockDim.x + threadIdx.x;
        if (blockIdx.x == gridDim.x - 1) out[threadIdx.x] = i;
    }"""
    out = np.zeros(1024, np.uint64)
    launch_on_cpu(source, "k", (2**21 + 1,), (1024,), (out,))
    np.testing.assert_array_equal(out, 2**31 + np.arange(1024))


def test_fibers_have_room_for_large_local_arrays():
    source = """
    extern "C" __global__ void k(int* out) {
        volatile int local[100000];
        for (int i = 0; i < 100000; ++i) local[i] = threadIdx.x + i;
        __syncthreads();
        out[threadIdx.x] = local[0] + local[99999];
    }"""
    out = np.zeros(4, np.int32)
    launch_on_cpu(source, "k", (1,), (4,), (out,))
    assert out.tolist() == [99999 + 2 * t for t in range(4)]


def test_threads_launch_at_once():
    count_threads(0), count_threads(1)
    with ThreadPoolExecutor(8) as threads:
        counts = list(threads.map(lambda i: count_threads(i % 2, blocks=1 + 20 * i), range(40)))
    assert counts == [64 * (1 + 20 * i) for i in range(40)]


def test_the_pool_joins_heavy_blocks_also_after_a_fork():
    script = '''
import os, signal
os.environ["CUBEPACK_NUM_THREADS"] = "2"
import numpy as np
from tests.cpu_runtime.harness import launch_on_cpu

def meet():  # ends only if both blocks run at once
    source = """extern "C" __global__ void k(int* arrived) {
        atomicAdd(arrived, 1);
        while (atomicAdd(arrived, 0) < 2) {}
    }"""
    signal.alarm(120)
    launch_on_cpu(source, "k", (2,), (1,), (np.zeros(1, np.int32),))

meet()
if os.fork() == 0:
    meet()
    os._exit(0)
assert os.wait()[1] == 0
'''
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], check=True)
