"""Each fiber's stack takes two memory mappings, and a process has only about 65,000."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from cubepack import RawKernel

pytestmark = pytest.mark.cpu

THREADS = 40
count = RawKernel(
    """extern "C" __global__ void count(int* out, int rounds) {
        for (int k = 0; k < rounds; ++k) *out = __syncthreads_count(1);
    }""",
    "count",
)


def counted(rounds):
    out = np.zeros(1, np.int32)
    count(1, 1024, (out, rounds))
    return out[0]


def test_idle_threads_give_up_their_stacks():
    turn, all_alive = threading.Lock(), threading.Barrier(THREADS, timeout=60)

    def work(_):
        with turn:
            first = counted(1)
        all_alive.wait()
        with turn:
            return first, counted(1), Path("/proc/self/maps").read_text().count("\n")

    with ThreadPoolExecutor(THREADS) as pool:
        first, second, mappings = zip(*pool.map(work, range(THREADS)), strict=True)
    assert set(first + second) == {1024}
    assert max(mappings) < 45_000


def test_busy_threads_take_turns():
    counted(1)
    all_alive = threading.Barrier(THREADS, timeout=60)
    with ThreadPoolExecutor(THREADS) as pool:
        assert set(pool.map(lambda _: (all_alive.wait(), counted(1000))[1], range(THREADS))) == {1024}
