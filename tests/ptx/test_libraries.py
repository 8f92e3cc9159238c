"""NVIDIA's own headers, which the source route does not have."""

from pathlib import Path

import numpy as np
import pytest

from cubepack import RawKernel, RawModule, TensorMap, f16, f32, i32, u32

from .headers import curand_options, cute_options

pytestmark = pytest.mark.slow

SOURCE = r"""
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cuComplex.h>
#include <cuda/atomic>
#include <cuda/std/complex>
namespace cg = cooperative_groups;

__global__ void sort_and_scan(int* keys, int* sums, int* warp_sums) {
    using Load = cub::BlockLoad<int, 64, 2, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
    using Sort = cub::BlockRadixSort<int, 64, 2>;
    using Scan = cub::BlockScan<int, 64>;
    using Reduce = cub::WarpReduce<int>;
    __shared__ Load::TempStorage load;
    __shared__ Sort::TempStorage sort;
    __shared__ Scan::TempStorage scan;
    __shared__ Reduce::TempStorage reduce[2];
    int own[2], t = threadIdx.x;
    Load(load).Load(keys, own);
    Sort(sort).Sort(own);
    keys[2 * t] = own[0], keys[2 * t + 1] = own[1];
    int total = Reduce(reduce[t / 32]).Sum(own[0]);
    if (t % 32 == 0) warp_sums[t / 32] = total;
    Scan(scan).InclusiveSum(own, own);
    sums[2 * t] = own[0], sums[2 * t + 1] = own[1];
}

__global__ void under_a_lock(int* lock, int* total, float* top) {
    cuda::atomic_ref<int, cuda::thread_scope_device> gate(*lock);
    for (int open = 0; !gate.compare_exchange_weak(open, 1, cuda::memory_order_acquire);) open = 0;
    *total += threadIdx.x;
    gate.store(0, cuda::memory_order_release);
    cuda::atomic_ref<float, cuda::thread_scope_system>(*top).fetch_add(0.5f);
}

__global__ void complex_numbers(cuda::std::complex<float>* z, cuFloatComplex* w) {
    z[threadIdx.x] = exp(z[threadIdx.x]) / sqrt(z[threadIdx.x]);
    w[threadIdx.x] = cuCmulf(w[threadIdx.x], cuConjf(w[threadIdx.x]));
}

__global__ void groups(int* out) {
    int* own = out + 4 * threadIdx.x;
    if (threadIdx.x % 3 == 0) {
        cg::coalesced_group active = cg::coalesced_threads();
        own[0] = active.size() * 100 + active.thread_rank();
        own[1] = cg::inclusive_scan(active, 2);
    }
    own[2] = cg::coalesced_threads().size();
    own[3] = cg::reduce(cg::tiled_partition<64>(cg::this_thread_block()), int(threadIdx.x), cg::plus<int>());
}
"""


@pytest.fixture(scope="module")
def module():
    return RawModule(code=SOURCE)


def test_cubs_block_and_warp_algorithms(run, module):
    keys, sums, warp_sums = np.random.default_rng(0).integers(-999, 999, 128, i32), np.zeros(128, i32), np.zeros(2, i32)
    expected = np.sort(keys)
    run(module.get_function("sort_and_scan"), (1,), (64,), (keys, sums, warp_sums))
    assert keys.tolist() == expected.tolist() and sums.tolist() == expected.cumsum().tolist()
    assert warp_sums.tolist() == expected[::2].reshape(2, 32).sum(1).tolist()


def test_cuda_atomic(spins, run, module):
    lock, total, top = np.zeros(1, i32), np.zeros(1, i32), np.zeros(1, f32)
    run(module.get_function("under_a_lock"), (3,), (40,), (lock, total, top))
    assert (lock[0], total[0], top[0]) == (0, 3 * sum(range(40)), 60)


def test_complex_numbers(run, module):
    given = np.array([1 + 2j, -3 + 0.5j, 0.25 - 4j], np.complex64)
    z, w = given.copy(), given.copy()
    run(module.get_function("complex_numbers"), (1,), (3,), (z, w.view(f32)))
    np.testing.assert_allclose([z, w], [np.exp(given) / np.sqrt(given), abs(given) ** 2], rtol=1e-5, atol=1e-6)


def test_coalesced_groups_and_tiles_wider_than_a_warp(spins, run, module):
    out = np.zeros((128, 4), i32)
    run(module.get_function("groups"), (1,), (128,), (out,))
    for warp in range(4):
        active = [t for t in range(32 * warp, 32 * warp + 32) if t % 3 == 0]
        assert out[active, :2].tolist() == [[len(active) * 100 + rank, 2 * rank + 2] for rank in range(len(active))]
    assert set(out[:, 2]) == {32}
    assert out[:, 3].tolist() == [sum(range(64))] * 64 + [sum(range(64, 128))] * 64


def test_curands_device_api(run):
    source = r"""
    #include <curand_kernel.h>
    __global__ void draw(unsigned* words, float* normal) {
        curandStatePhilox4_32_10_t philox;
        curand_init(0, 0, 0, &philox);
        if (threadIdx.x < 4) for (int k = 0; k <= threadIdx.x; ++k) words[threadIdx.x] = curand(&philox);
        curandState xorwow;
        curand_init(7, threadIdx.x, 0, &xorwow);
        for (int k = 0; k < 64; ++k) normal[64 * threadIdx.x + k] = curand_normal(&xorwow);
    }"""
    words, normal = np.zeros(4, u32), np.zeros(4096, f32)
    run(
        RawKernel(source, "draw", curand_options() or pytest.skip("nvidia-curand is not installed")),
        (1,),
        (64,),
        (words, normal),
    )
    assert words.tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]  # Philox's published first block
    assert abs(normal.mean()) < 0.06 and abs(normal.std() - 1) < 0.06 and len(set(normal)) > 4090


def test_a_cute_tiled_mma(run):
    source = (Path(__file__).parents[2] / "benches/sources/cute_mma.cu").read_text()
    kernel = RawKernel(source, "cute_mma", cute_options() or pytest.skip("it needs nvidia-cutlass and CCCL up to 13.0"))
    a, b = np.random.default_rng(0).integers(-4, 5, (2, 64, 32)).astype(f16)
    c = np.zeros((64, 64), f32)
    run(kernel, (1,), (128,), (a, b, c))
    np.testing.assert_array_equal(c, a.astype(f32) @ b.astype(f32).T)


def test_cute_with_tma_and_wgmma(run):
    options = cute_options() or pytest.skip("it needs nvidia-cutlass and CCCL up to 13.0")
    kernel = RawKernel(
        (Path(__file__).parent / "cute_hopper.cu").read_text(), "cute_hopper", (*options, "-arch=sm_90a")
    )
    a, b = np.random.default_rng(0).integers(-4, 5, (2, 64, 64)).astype(f16)
    c, spec = np.zeros((64, 64), f32), TensorMap((64, 64), swizzle=128)
    run(lambda a, b, c: kernel((1,), (128,), (spec.of(a), spec.of(b), c)), a, b, c)
    np.testing.assert_array_equal(c, a.astype(f32) @ b.astype(f32))


PIPELINES = r"""
#include <cooperative_groups.h>
#include <cuda/barrier>
#include <cuda/pipeline>
#pragma nv_diag_suppress static_var_with_dynamic_init

// Each reverses four rows of 64.
__global__ void by_barrier(const int* from, int* to) {
    __shared__ alignas(16) int row[64];
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    const auto block = cooperative_groups::this_thread_block();
    if (threadIdx.x == 0) init(&barrier, 64);
    block.sync();
    for (int k = 0; k < 4; ++k) {
        if (k % 2) cuda::memcpy_async(block, row, from + 64 * k, cuda::aligned_size_t<16>(sizeof row), barrier);
        else cuda::memcpy_async(block, row, from + 64 * k, cuda::aligned_size_t<4>(sizeof row), barrier);
        barrier.arrive_and_wait();
        to[64 * k + threadIdx.x] = row[63 - threadIdx.x];
        asm volatile("fence.proxy.async;" ::: "memory");
        barrier.arrive_and_wait();
    }
}

__global__ void by_pipeline(const int* from, int* to) {
    __shared__ alignas(16) int rows[2][64];
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
    const auto block = cooperative_groups::this_thread_block();
    auto pipeline = cuda::make_pipeline(block, &state);
    for (int k = 0, fetched = 0; k < 4; ++k) {
        for (; fetched < 4 && fetched < k + 2; ++fetched) {
            pipeline.producer_acquire();
            cuda::memcpy_async(block, rows[fetched % 2], from + 64 * fetched, sizeof rows[0], pipeline);
            pipeline.producer_commit();
        }
        pipeline.consumer_wait();
        to[64 * k + threadIdx.x] = rows[k % 2][63 - threadIdx.x];
        pipeline.consumer_release();
    }
}

__global__ void __cluster_dims__(2) by_cluster(const int* from, int* to) {
    __shared__ int row[64];
    const auto cluster = cooperative_groups::this_cluster();
    row[threadIdx.x] = from[64 * (blockIdx.x ^ 1) + threadIdx.x];
    cluster.sync();
    to[64 * blockIdx.x + threadIdx.x] = cluster.map_shared_rank(row, cluster.block_rank() ^ 1)[63 - threadIdx.x];
    cluster.sync();
}
"""


@pytest.fixture(scope="module")
def pipelines():
    return RawModule(code=PIPELINES)


@pytest.mark.parametrize(("name", "blocks"), [("by_barrier", 1), ("by_pipeline", 1), ("by_cluster", 4)])
def test_cuda_barrier_cuda_pipeline_and_a_clusters_group(run, pipelines, name, blocks):
    rows, out = np.arange(256, dtype=i32).reshape(4, 64), np.zeros((4, 64), i32)
    run(pipelines.get_function(name), (blocks,), (64,), (rows, out))
    np.testing.assert_array_equal(out, rows[:, ::-1])
