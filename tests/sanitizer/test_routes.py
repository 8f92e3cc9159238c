"""Which route a launch is checked on."""

import numpy as np
import pytest

import cubepack
from cubepack import NEW, In, Out, RawKernel, RawModule, SanitizerError, elementwise, f32, reduction

ONLY_ON_A_GPU = """extern "C" __global__ void k(int* x) {
#ifndef CUBEPACK_CPU
    *x = threadIdx.x;
#endif
}"""
INLINE_PTX = """extern "C" __global__ void k(int* x) {
    unsigned lane;
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    *x = lane;
}"""
FILE = """.version 8.0
.target sm_90
.address_size 64
.visible .entry k(.param .u64 x) {
    .reg .b32 %r; .reg .b64 %p;
    ld.param.u64 %p, [x];
    mov.u32 %r, %tid.x;
    st.global.u32 [%p], %r;
    ret;
}
"""


def race_in(kernel, x, **settings):
    with pytest.raises(SanitizerError) as caught, cubepack.sanitize(**settings):
        kernel(1, 2, (x,))
    (finding,) = caught.value.findings
    return finding.route, finding.locations[0]


def test_ptx_checks_the_code_that_a_gpu_gets(backend):
    kernel, x = RawKernel(ONLY_ON_A_GPU, "k"), backend.array(np.zeros(1, np.int32))
    with cubepack.sanitize():
        kernel(1, 2, (x,))
    assert race_in(kernel, x, ptx=True) == ("ptx", ("kernel.cu", 3))


def test_inline_ptx_takes_that_route_unasked(backend):
    assert race_in(RawKernel(INLINE_PTX, "k"), backend.array(np.zeros(1, np.int32))) == ("ptx", ("kernel.cu", 4))


@pytest.mark.cpu
def test_a_file_of_ptx_is_blamed_at_its_own_line(tmp_path, monkeypatch):
    monkeypatch.setattr("cubepack.raw.programs.gpu_in_use", lambda: None)  # else a driver would judge the file first
    (path := tmp_path / "k.ptx").write_text(FILE)
    assert race_in(RawModule(path=path).get_function("k"), np.zeros(1, np.int32)) == ("ptx", (str(path), 8))


def test_a_modules_variables_reach_the_other_route(backend):
    code = """static __device__ int first = 5; namespace more { __device__ int second; }
    extern "C" __global__ void k(int* x) { *x = (first *= 2) + ++more::second; }"""
    kernel, x = RawKernel(code, "k"), backend.array(np.zeros(1, np.int32))
    for ptx in (True, False, True):
        with cubepack.sanitize(ptx=ptx):
            kernel(1, 1, (x,))
    assert backend.numpy(x)[0] == 43


def test_walks_run_clean_on_the_ptx_route(backend):
    @elementwise
    def add(x: In[f32], y: In[f32], out: Out[f32] = NEW) -> str:
        return "out = x + y;"

    @reduction(combine="a + b", identity="0")
    def total(x: In[f32], out: Out[f32] = NEW) -> str:
        return "x"

    x = np.arange(70 * 70, dtype=f32).reshape(70, 70) % 7
    with cubepack.sanitize(ptx=True):
        sums = total(add(backend.array(x), backend.array(x).T), axis=0)
    np.testing.assert_array_equal(backend.numpy(sums), (x + x.T).sum(0))
