"""Kernels in the style of inference and training projects, unchanged on both back ends."""

import numpy as np

from cubepack import NEW, In, Out, RawKernel, bf16, f16, f32, i32, kernel
from cubepack.symbols import M, N, T

RNG = np.random.default_rng(0)

CROSS_ENTROPY = r"""
#include <assert.h>
#include <float.h>
#include <stdint.h>
#include <cuda_runtime.h>
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
namespace cg = cooperative_groups;

extern "C" __global__ void loss(float* __restrict__ losses, const float* logits, const int64_t* targets, int V) {
    cg::thread_block_tile<32> warp = cg::tiled_partition<32>(cg::this_thread_block());
    uint32_t row = blockIdx.x * warp.meta_group_size() + warp.meta_group_rank();
    const float* x = logits + (size_t)row * V;
    assert(targets[row] < V);
    float top = -FLT_MAX, sum = 0;
    for (int i = warp.thread_rank(); i < V; i += warp.size()) top = fmaxf(top, __ldcs(x + i));
    top = cg::reduce(warp, top, cg::greater<float>{});
    for (int i = warp.thread_rank(); i < V; i += warp.size()) sum += __expf(x[i] - top);
    sum = cg::reduce(warp, sum, cg::plus<float>{});
    if (warp.thread_rank() == 0) losses[row] = logf(sum) + top - x[targets[row]];
}"""

ATTENTION = r"""
#include <cuda.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <algorithm>
#include <cmath>
constexpr int D = 8, TILE = 16;

extern "C" __global__ void __launch_bounds__(TILE) attend(const half* q, const half* k, const half* v, half* o, int n) {
    __shared__ __align__(16) half keys[TILE][D], values[TILE][D];
    const uint t = threadIdx.x, row = blockIdx.x * TILE + t;
    const float scale = M_LOG2E / sqrt(D);
    float top = -INFINITY, sum = 0, acc[D] = {};
    for (uint start = 0; start <= blockIdx.x * TILE; start += TILE) {
        __pipeline_memcpy_async(keys[t], k + (start + t) * D, sizeof(uint4));
        __pipeline_memcpy_async(values[t], v + (start + t) * D, sizeof(uint4));
        __pipeline_commit();
        __pipeline_wait_prior(0);
        __syncthreads();
        for (uint j = 0; j < TILE && start + j <= row; ++j) {
            float s = 0;
#pragma unroll
            for (int d = 0; d < D; ++d) s += __half2float(q[row * D + d]) * __half2float(keys[j][d]) * scale;
            const float next = std::max(top, s), fade = std::exp2(top - next), p = exp2f(s - next);
            for (int d = 0; d < D; ++d) acc[d] = fmaf(acc[d], fade, p * float(values[j][d]));
            sum = sum * fade + p, top = next;
        }
        __syncthreads();
    }
    for (int d = 0; d < D; ++d) o[row * D + d] = __float2half(acc[d] / sum);
}"""


def test_rmsnorm(backend):
    @kernel(grid="M", block=64, preamble="#include <cub/block/block_reduce.cuh>")
    def rmsnorm(x: In[T, M, N], out: Out[T, M, N] = NEW):
        return """
        using BlockReduce = cub::BlockReduce<float, 1024>;
        __shared__ typename BlockReduce::TempStorage storage;
        __shared__ float scale;
        float sum = 0;
        for (int64_t c = UNIT_POS; c < N; c += CUBE_DIM) sum += float(x(CUBE_POS, c)) * x(CUBE_POS, c);
        sum = BlockReduce(storage).Sum(sum, blockDim.x);
        if (threadIdx.x == 0) scale = rsqrtf(sum / N + FLT_EPSILON);
        __syncthreads();
        for (int64_t c = UNIT_POS; c < N; c += CUBE_DIM) out(CUBE_POS, c) = x(CUBE_POS, c) * scale;
        """

    x = RNG.normal(size=(3, 100)).astype(bf16)
    wide = x.astype(f32)
    expected = wide / np.sqrt((wide**2).mean(1, keepdims=True))
    np.testing.assert_allclose(backend.run(rmsnorm, x, np.empty_like(x)).astype(f32), expected, rtol=2**-7)


def test_cross_entropy(backend):
    logits, targets, losses = RNG.normal(size=(4, 70)).astype(f32), RNG.integers(0, 70, 4), np.zeros(4, f32)
    backend.run(RawKernel(CROSS_ENTROPY, "loss"), (2,), (64,), (losses, logits, targets, i32(70)))
    np.testing.assert_allclose(losses, np.log(np.exp(logits).sum(1)) - logits[range(4), targets], rtol=1e-5)


def test_flash_attention(backend):
    q, k, v, out = (RNG.normal(size=(48, 8)).astype(f16) for _ in range(4))
    backend.run(RawKernel(ATTENTION, "attend"), (3,), (16,), (q, k, v, out, i32(48)))
    weights = np.tril(np.exp(q.astype(f32) @ k.astype(f32).T / 8**0.5))
    np.testing.assert_allclose(out, weights / weights.sum(1, keepdims=True) @ v.astype(f32), atol=2e-3)
