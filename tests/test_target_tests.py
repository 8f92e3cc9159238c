"""Code that tests for an architecture's own features is compiled alike, whatever the cache holds."""

import pytest

from cubepack import RawKernel
from cubepack.backends.base import Unit
from cubepack.backends.cuda.nvrtc import compile_for_cuda, compile_for_target

pytest.importorskip("cuda.bindings")

TESTS = """extern "C" __global__ void which(int* y) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    *y = 4242;
#endif
}"""


def test_code_compiled_ahead_for_sm_90a_does_not_change_a_launch():
    unit = Unit("which", TESTS)
    assert "4242" in compile_for_target(unit, "sm_90a").facts["ptx"]
    assert "4242" not in compile_for_cuda(unit, "sm_90")[1].facts["ptx"]


def test_gencode_asks_for_the_architectures_own_target():
    kernel = RawKernel(TESTS, "which", ("-gencode", "arch=compute_90a,code=sm_90a"), backend="nvcc")
    assert "4242" in kernel.compile(arch="sm_90").ptx
    assert "4242" not in kernel.compile(arch="sm_80").ptx
