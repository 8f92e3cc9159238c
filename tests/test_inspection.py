"""The figures of a `Compiled`, which need no GPU."""

import ctypes
import os
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest

from cubepack import Compiled, Const, InOut, f32, kernel
from cubepack.backends import kernels
from cubepack.backends.cpu.compiler import find_compiler
from cubepack.backends.cuda import usage
from cubepack.backends.cuda.toolkit import toolkit
from cubepack.symbols import N

X = np.zeros(4096, f32)


def busy(x: InOut[f32, N], rows: Const[int] = 50) -> str:
    return """
    __shared__ float fixed[100];
    float kept[32];
    #pragma unroll
    for (int k = 0; k < 32; ++k) kept[k] = x(k * N / 64);
    fixed[UNIT_POS % 100] = sized[UNIT_POS % rows] = kept[3];
    __syncthreads();
    #pragma unroll
    for (int k = 0; k < 32; ++k) x(k * N / 32) = kept[k] * kept[31 - k] + fixed[N % 100] + sized[N % rows];
    """


roomy = kernel(grid=1, shared={"sized": (f32, "rows")})(busy)
cramped = kernel(grid=1, shared={"sized": (f32, "rows")}, options=["-maxrregcount=24"])(busy)


def figures(compiled):
    return compiled.registers, compiled.spill_bytes, compiled.shared_bytes, compiled.occupancy()


def test_they_are_the_drivers(cuda):
    import cupy

    x = cuda.array(X)
    compiled = roomy.compile(None, x)
    (module := cupy.cuda.Module()).load(compiled.binary)
    function = module.get_function("busy")
    registers, static = (cupy.cuda.driver.funcGetAttribute(number, function.ptr) for number in (4, 1))
    assert compiled.shared_bytes == static + 200 == 600
    assert compiled.registers == registers or "GPUSIM" in os.environ  # which counts none


def test_too_few_registers_spill(cuda):
    free, bound = (each.compile("sm_90", X) for each in (roomy, cramped))
    assert (free.spill_bytes, bound.registers) == (0, 24) and free.registers > 32 and bound.spill_bytes > 0
    assert f"{bound.spill_bytes} bytes spill stores" in bound.log
    assert bound.occupancy(256) == bound.occupancy((16, 16)) == 1 > free.occupancy(256)
    assert (bound.occupancy(32), bound.occupancy(1025)) == (0.5, 0)
    assert roomy.using(block=64).compile("sm_90", X).occupancy(512) == 0  # past its launch bounds
    for block in (0, (), (1, 1, 1, 1)):
        with pytest.raises(ValueError, match="one to three positive"):
            free.occupancy(block)


@pytest.mark.cpu
def test_the_cpu_has_only_shared_memory_and_a_log():
    compiled = roomy.compile(None, X)
    assert (*figures(compiled), compiled.log) == (None, None, 600, None, "")


def test_it_is_still_three_fields_in_any_process(cuda, monkeypatch):
    compiled = cramped.compile("sm_90", X)
    expected, (lowered, binary, ptx) = figures(compiled), compiled
    copy = pickle.loads(pickle.dumps(compiled))
    assert copy == Compiled(lowered, binary, ptx) == (lowered, binary, ptx)
    monkeypatch.setattr(kernels, "_facts", {})
    assert figures(copy) == expected and copy.log.count("Used 24 registers") == 1


CALCULATOR = """
#include <cuda_occupancy.h>
extern "C" int blocks(int capability, int warps, int kib, int threads, int registers, int shared) {
    cudaOccDeviceProp device;
    device.computeMajor = capability / 10, device.computeMinor = capability % 10;
    device.maxThreadsPerBlock = 1024, device.maxThreadsPerMultiprocessor = 32 * warps, device.warpSize = 32;
    device.regsPerBlock = device.regsPerMultiprocessor = 65536, device.numSms = 1;
    device.reservedSharedMemPerBlock = capability >= 80 ? 1024 : 0;
    device.sharedMemPerBlock = 48 << 10, device.sharedMemPerMultiprocessor = kib << 10;
    device.sharedMemPerBlockOptin = (kib << 10) - device.reservedSharedMemPerBlock;
    cudaOccFuncAttributes function;
    function.maxThreadsPerBlock = 1024, function.numRegs = registers;
    function.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN, function.maxDynamicSharedSizeBytes = shared;
    cudaOccDeviceState state;
    cudaOccResult result;
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &function, &state, threads, shared)) return -1;
    return result.activeBlocksPerMultiprocessor;
}
"""


def test_occupancy_is_that_of_the_toolkits_calculator(cuda, tmp_path):
    folder = next(each for each in toolkit().headers if Path(each, "cuda_occupancy.h").exists())
    command = [*find_compiler(), "-xc++", "-", "-shared", "-fPIC", f"-I{folder}", "-o", tmp_path / "calculator.so"]
    subprocess.run(command, input=CALCULATOR, text=True, check=True)
    blocks, rng = ctypes.CDLL(tmp_path / "calculator.so").blocks, np.random.default_rng(0)
    for capability, limits in usage.MULTIPROCESSORS.items():
        if capability > 90 and toolkit().version < (13, 0):
            continue
        for threads, registers, shared in (
            (2 ** rng.uniform((0, 3, 0), (10, 7.99, 15.9), (200, 3))).astype(int).tolist()
        ):
            resident = blocks(capability, limits.warps, limits.shared_kib, threads, registers, shared) * -(
                -threads // 32
            )
            assert usage.occupancy(capability, threads, registers, shared) == resident / limits.warps
