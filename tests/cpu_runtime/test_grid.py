"""Geometry, parameters and shared memory."""

import numpy as np
import pytest

INDICES = """
__device__ int linear(uint3 at, dim3 size) { return (at.z * size.y + at.y) * size.x + at.x; }
template <bool wait> __device__ void indices(uint3* blocks, uint3* threads) {
    if (wait) __syncthreads();
    int i = linear(blockIdx, gridDim) * blockDim.x * blockDim.y * blockDim.z + linear(threadIdx, blockDim);
    blocks[i] = blockIdx;
    threads[i] = threadIdx;
}
extern "C" __global__ void loops(uint3* blocks, uint3* threads) { indices<false>(blocks, threads); }
extern "C" __global__ void fibers(uint3* blocks, uint3* threads) { indices<true>(blocks, threads); }
"""


@pytest.mark.parametrize("name", ["loops", "fibers"])
@pytest.mark.parametrize(("grid", "block"), [((1, 1, 1), (1, 1, 1)), ((7, 5, 3), (5, 3, 4))])
def test_every_thread_sees_its_own_indices(launch, name, grid, block):
    expected = np.indices((*grid[::-1], *block[::-1])).reshape(6, -1).T
    blocks, threads = np.full((2, len(expected), 3), 99, np.uint32)
    launch(INDICES, name, grid, block, (blocks, threads))
    np.testing.assert_array_equal(blocks[:, ::-1], expected[:, :3])
    np.testing.assert_array_equal(threads[:, ::-1], expected[:, 3:])


def test_parameters_of_each_width_arrive(launch):
    source = """
    extern "C" __global__ void __launch_bounds__(32, 1)
    k(signed char a, double b, short c, const __grid_constant__ long long d, bool e,
      double* __restrict__ out) {
        double all[] = {a, b, c, d, e};
        #pragma unroll
        for (int i = 0; i < 5; ++i) out[i] = all[i];
    }"""
    out = np.zeros(5)
    launch(source, "k", (1,), (1,), (np.int8(-3), np.float64(0.1), np.int16(9), np.int64(2**40), np.True_, out))
    assert out.tolist() == [-3, 0.1, 9, 2**40, 1]


def test_tiled_matmul(launch):
    source = """
    extern "C" __global__ void k(const float* a, const float* b, float* c, int n) {
        __shared__ float sa[16][16], sb[16][16];
        int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
        float sum = 0;
        for (int t = 0; t < n; t += 16) {
            sa[y][x] = a[row * n + t + x];
            sb[y][x] = b[(t + y) * n + column];
            __syncthreads();
            for (int i = 0; i < 16; ++i) sum += sa[y][i] * sb[i][x];
            __syncthreads();
        }
        c[row * n + column] = sum;
    }"""
    a, b, c = np.random.default_rng(0).integers(-4, 5, (3, 64, 64)).astype(np.float32)
    launch(source, "k", (4, 4), (16, 16), (a, b, c, np.int32(64)))
    np.testing.assert_array_equal(c, a @ b)


def test_extern_shared_arrays_start_at_one_address(launch):
    source = """
    extern __shared__ unsigned char bytes[];
    namespace inner { extern __shared__ __align__(16) short shorts[]; }
    template <class T> __device__ T* typed() { extern __shared__ T items[]; return items; }
    extern "C" __global__ void k(int* out) {
        __shared__ int separate;
        extern __shared__ int words[];
        int t = threadIdx.x;
        words[t] = blockIdx.x * 256 + t;
        separate = -1;
        __syncthreads();
        int other = blockDim.x - 1 - t;
        int* mine = out + (blockIdx.x * blockDim.x + t) * 3;
        mine[0] = bytes[4 * other] * -separate;
        mine[1] = inner::shorts[2 * other];
        mine[2] = typed<unsigned>()[other];
    }"""
    out = np.zeros((64, 8, 3), np.int32)
    launch(source, "k", (64,), (8,), (out,), shared_mem=32)
    expected = np.arange(64)[:, None] * 256 + np.arange(8)[::-1]
    np.testing.assert_array_equal(out, np.stack([expected % 256, expected, expected], -1))


def test_counting_barriers_in_the_largest_block(launch):
    source = """
    extern "C" __global__ void k(int* out) {
        int t = threadIdx.x;
        int all[] = {__syncthreads_count(t % 3 == 0), __syncthreads_and(t < 1024), __syncthreads_and(t),
                     __syncthreads_or(t == 700), __syncthreads_or(0)};
        for (int i = 0; i < 5; ++i) out[5 * t + i] = i ? all[i] != 0 : all[i];
    }"""
    out = np.full((1024, 5), -1, np.int32)
    launch(source, "k", (1,), (1024,), (out,))
    assert (out == [342, 1, 0, 1, 0]).all()


def test_threads_that_return_early_do_not_hold_up_a_barrier(launch):
    source = """
    extern "C" __global__ void k(int* out) {
        __shared__ int values[96];
        int t = threadIdx.x;
        if (t < 32 || t >= 64) return;
        values[t] = t;
        __syncthreads();
        out[t - 32] = values[t ^ 31];
    }"""
    out = np.zeros(32, np.int32)
    launch(source, "k", (1,), (96,), (out,))
    np.testing.assert_array_equal(out, np.arange(63, 31, -1))
