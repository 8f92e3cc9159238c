"""Cooperative and cluster launches, whose blocks are alive at once."""

import contextlib

import numpy as np
import pytest

import cubepack
from cubepack import InOut, LaunchError, RawModule, SanitizerError, i32, kernel
from cubepack.symbols import N

from ..programs import run_python

pytestmark = pytest.mark.cpu

CODE = """
#include <cooperative_groups.h>
namespace cg = cooperative_groups;

enum { RIGHT, NO_SYNC, A_BLOCK_RETURNS, TRAP, RACE_IN_SHARED, NO_END };

// In each round a thread adds in the next block's value. Its own waits in shared memory meanwhile.
extern "C" __global__ void rounds(int* values, int count, int fault) {
    __shared__ int own[1024];
    const auto grid = cg::this_grid();
    const int i = grid.thread_rank(), n = grid.size(), t = threadIdx.x;
    const bool is_last = blockIdx.x == gridDim.x - 1;
    if (fault == A_BLOCK_RETURNS && is_last) return;
    for (int round = 0; round < count || fault == NO_END; ++round) {
        own[fault == RACE_IN_SHARED && is_last ? 0 : t] = values[i] + values[(i + blockDim.x) % n];
        if (fault != NO_SYNC) grid.sync();
        if (fault == TRAP && is_last) __trap();
        values[i] = own[fault == RACE_IN_SHARED && is_last ? 0 : t];
        grid.sync();
    }
}

extern "C" __global__ void by_hand(int* values, int* arrived) {
    values[blockIdx.x] = blockIdx.x + 1;
    __threadfence();
    atomicAdd(arrived, 1);
    while (atomicAdd(arrived, 0) < gridDim.x) {}
    values[gridDim.x + blockIdx.x] = values[gridDim.x - 1 - blockIdx.x];
}
"""
RIGHT, NO_SYNC, A_BLOCK_RETURNS, TRAP, RACE_IN_SHARED, NO_END = range(6)
module = RawModule(code=CODE, enable_cooperative_groups=True)
plain_and_sanitized = pytest.mark.parametrize("mode", [contextlib.nullcontext, cubepack.sanitize])


def rounds(blocks, threads, fault=RIGHT, count=3):
    values = np.arange(blocks * threads, dtype=i32)
    expected = values.copy()
    module.get_function("rounds")(blocks, threads, (values, count, fault))
    for _ in range(count):
        expected += np.roll(expected, -threads)
    np.testing.assert_array_equal(values, expected)


@plain_and_sanitized
@pytest.mark.parametrize(("blocks", "threads"), [(1, 5), (7, 48), (132, 32)])
def test_a_grid_synchronizes(blocks, threads, mode):
    with mode():
        rounds(blocks, threads)


@plain_and_sanitized
def test_a_barrier_made_of_atomics(mode):
    values = np.zeros(10, i32)
    with mode():
        module.get_function("by_hand")(5, 1, (values, np.zeros(1, i32)))
    assert values[5:].tolist() == [5, 4, 3, 2, 1]


@pytest.mark.parametrize(
    ("fault", "words"), [(NO_SYNC, "different blocks"), (RACE_IN_SHARED, r"shared memory, own\[0\](.|\n)*block \(2,")]
)
def test_races_are_found_among_live_blocks(fault, words):
    with pytest.raises(SanitizerError, match=words) as caught, cubepack.sanitize():
        rounds(3, 4, fault)
    assert {finding.kind for finding in caught.value.findings} == {"race"}


@plain_and_sanitized
@pytest.mark.parametrize(
    ("fault", "words"),
    [(A_BLOCK_RETURNS, "never end.*grid's barrier, where 2 of 3 blocks"), (TRAP, r"__trap.*block \(2, 0, 0\)")],
)
def test_a_failure_ends_every_block_and_the_next_launch_works(fault, words, mode):
    with mode():
        with pytest.raises(LaunchError, match=words):
            rounds(3, 4, fault)
        rounds(3, 4)


@plain_and_sanitized
def test_a_grid_that_cannot_be_alive_at_once_is_refused_with_nothing_written(mode):
    values = np.zeros(1, i32)
    with mode(), pytest.raises(LaunchError, match=r"rounds\(\): a cooperative launch needs 5000 blocks alive at once"):
        module.get_function("rounds")(5000, 64, (values, 1, RIGHT))


def test_a_sync_needs_a_cooperative_launch():
    with pytest.raises(LaunchError, match="needs a cooperative launch"):
        RawModule(code=CODE).get_function("rounds")(2, 1, (np.zeros(2, i32), 1, RIGHT))


@plain_and_sanitized
@pytest.mark.parametrize("cooperative", [False, True])
def test_each_block_of_each_cluster_runs_once(cooperative, mode):
    @kernel(grid=(4, 6, 2), block=2, cluster=(2, 3), cooperative=cooperative)
    def count(visits: InOut[i32, N]) -> str:
        return """__shared__ int own;
        own = CUBE_POS;
        __syncthreads();
        atomicAdd(&visits(own), 1);"""

    with mode():
        count(visits := np.zeros(48, i32))
    assert visits.tolist() == [2] * 48


def test_ctrl_c_stops_them():
    program = """if True:
        import signal, pytest
        from tests.cpu_runtime.test_live_blocks import NO_END, contextlib, cubepack, rounds
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for mode in contextlib.nullcontext, cubepack.sanitize:
            with mode():
                rounds(4, 2)
                with pytest.raises(KeyboardInterrupt):
                    signal.setitimer(signal.ITIMER_REAL, 0.1)
                    rounds(4, 2, NO_END)
                rounds(4, 2)
        print("done")"""
    assert run_python("-c", program) == "done\n"
