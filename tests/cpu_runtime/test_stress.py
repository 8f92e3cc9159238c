"""Builds stress.cpp against the runtime's sources and runs each of its scenarios in its own process."""

import os
import subprocess
from pathlib import Path

import pytest

from cubepack.backends.cpu.compiler import compile_library, find_compiler

pytestmark = pytest.mark.cpu

HERE = Path(__file__).parent
CSRC = HERE.parents[1] / "csrc"
KERNELS = """#include "cubepack/cpu/builtins.h"
__global__ void count(unsigned* total) { atomicAdd(total, 1u); }
__global__ void wait_and_count(unsigned* total) {
    double kept = blockIdx.x * 0.5 + threadIdx.x;
    __syncthreads();
    __syncwarp();
    atomicAdd(total, unsigned(kept == blockIdx.x * 0.5 + threadIdx.x));
}
__global__ void wait_and_trap(unsigned*) {
    __syncthreads();
    if (blockIdx.x == gridDim.x - 1 && threadIdx.x == 7) __trap();
}
CUBEPACK_EXPORT_THREADS(cubepack_entry_count_threads, count)
CUBEPACK_EXPORT_THREADS(cubepack_entry_count_after_barrier, wait_and_count)
CUBEPACK_EXPORT_THREADS(cubepack_entry_trap_after_barrier, wait_and_trap)
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stress")
    (folder / "kernels.so").write_bytes(compile_library(KERNELS, (), ()).binary)
    runtime = [path for path in CSRC.glob("*.cpp") if path.name != "driver.cpp"]
    inputs = [HERE / "stress.cpp", *runtime, folder / "kernels.so"]
    flags = ["-std=c++17", "-O1", "-pthread", f"-I{CSRC}"]
    subprocess.run([*find_compiler(), *flags, *inputs, "-o", folder / "stress"], check=True)
    return folder / "stress"


@pytest.mark.parametrize(
    "scenario",
    [
        "interrupt",
        "failures",
        "fork_while_launching",
        "exit_while_launching",
        "stacks_end_with_their_thread",
        "out_of_memory",
    ],
)
def test_the_runtime_survives(program, scenario):
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    subprocess.run([program, scenario], env={**environment, "CUBEPACK_NUM_THREADS": "4"}, check=True, timeout=120)
