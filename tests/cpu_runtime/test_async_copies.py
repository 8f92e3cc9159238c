"""A copy completes as late as its rules allow, so a missing wait shows on a plain run too."""

import numpy as np
import pytest

from cubepack import NEW, In, Out, RawKernel, i32, kernel
from cubepack.symbols import N

pytestmark = pytest.mark.cpu

staged = RawKernel(
    """#include <cooperative_groups.h>
    #include <cooperative_groups/memcpy_async.h>
    #include <cuda_pipeline.h>
    namespace cg = cooperative_groups;
    extern "C" __global__ void staged(const int* x, int* seen, int groups_left, bool as_group) {
        __shared__ int s[3];
        s[0] = s[1] = s[2] = -1;
        for (int k = 0; k < 3; ++k) {
            if (as_group) cg::memcpy_async(cg::this_thread_block(), s + k, x + k, 4);
            else __pipeline_memcpy_async(s + k, x + k, 4), __pipeline_commit();
        }
        __pipeline_wait_prior(groups_left);
        for (int k = 0; k < 3; ++k) seen[3 * blockIdx.x + k] = s[k];
    }""",
    "staged",
)


@pytest.mark.parametrize("as_group", [False, True])
@pytest.mark.parametrize("groups_left", range(4))
def test_a_wait_completes_only_the_groups_that_it_covers(groups_left, as_group):
    """What one block leaves unfinished must not reach the next."""
    x, seen = np.array([5, 6, 7], i32), np.zeros((4, 3), i32)
    staged(4, 1, (x, seen, groups_left, as_group))
    assert seen.tolist() == [[5, 6, 7][: 3 - groups_left] + [-1] * groups_left] * 4


def test_a_loop_over_elements_may_copy_too():
    @kernel(over="x", preamble="#include <cuda_pipeline.h>")
    def through_shared(x: In[i32, N], out: Out[i32, N] = NEW) -> str:
        return """__shared__ int s[1024];
        __pipeline_memcpy_async(s + threadIdx.x, &x(i), 4), __pipeline_commit(), __pipeline_wait_prior(0);
        out(i) = s[threadIdx.x];"""

    assert through_shared(np.arange(5, dtype=i32)).tolist() == [0, 1, 2, 3, 4]
