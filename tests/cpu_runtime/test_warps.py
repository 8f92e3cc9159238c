"""Warp operations, cooperative groups and wmma."""

import ml_dtypes
import numpy as np
import pytest

LANES = np.arange(64)

SHUFFLES = """
extern "C" __global__ void k(double* out, int operand, int width) {
    int t = threadIdx.y * blockDim.x + threadIdx.x;
    out[t] = __shfl_sync(~0u, t, operand, width);
    out[64 + t] = __shfl_up_sync(~0u, float(t), operand, width);
    out[128 + t] = __shfl_down_sync(~0u, t + 0.1, operand, width);
    out[192 + t] = __shfl_xor_sync(~0u, (long long)t << 40, operand, width);
}"""


@pytest.mark.parametrize(("operand", "width"), [(0, 32), (5, 32), (31, 32), (3, 8), (9, 8), (1, 1)])
def test_shuffles_stay_within_their_width(launch, operand, width):
    out = np.zeros((4, 64))
    launch(SHUFFLES, "k", (1,), (16, 4), (out, np.int32(operand), np.int32(width)))
    rank = LANES % width
    np.testing.assert_array_equal(out[0], LANES - rank + operand % width)
    np.testing.assert_array_equal(out[1], np.where(rank >= operand, LANES - operand, LANES))
    np.testing.assert_array_equal(out[2], np.where(rank + operand < width, LANES + operand, LANES) + 0.1)
    partner = LANES ^ operand
    np.testing.assert_array_equal(out[3], np.where(partner // width <= LANES // width, partner, LANES) << 40)


def test_votes_matches_and_reductions(launch):
    source = """
    extern "C" __global__ void k(long long* out) {
        int t = threadIdx.x, same;
        long long all[] = {
            __ballot_sync(~0u, t % 4 == 1), __any_sync(~0u, t == 9) != 0, __all_sync(~0u, t) != 0,
            __match_any_sync(~0u, t / 8), __match_all_sync(~0u, 2.5, &same), __reduce_add_sync(~0u, t - 20),
            __reduce_min_sync(~0u, t - 20), __reduce_max_sync(~0u, unsigned(t - 20)),
            __reduce_or_sync(~0u, unsigned(t))};
        for (int i = 0; i < 9; ++i) out[9 * t + i] = all[i];
    }"""
    out = np.zeros((32, 9), np.int64)
    launch(source, "k", (1,), (32,), (out,))
    for t, row in enumerate(out.tolist()):
        assert row == [0x22222222, 1, 0, 0xFF << t // 8 * 8, 2**32 - 1, -144, -20, 2**32 - 1, 31]


def test_groups_of_one_warp_shuffle_at_their_own_pace(launch):
    source = """
    extern "C" __global__ void k(int* out) {
        int t = threadIdx.x, value = __shfl_xor_sync(~0u, t, 16);
        if (t < 2) for (int i = 0; i < 3; ++i) value = __shfl_xor_sync(3, value, 1);
        else if (t >= 16) value = __shfl_sync(0xffff0000, value, 20);
        out[t] = __shfl_xor_sync(~0u, value, 16);
    }"""
    out = np.zeros(32, np.int32)
    launch(source, "k", (1,), (32,), (out,))
    assert out.tolist() == [4] * 16 + [17, 16, *range(18, 32)]


def test_lanes_that_returned_or_never_existed_are_left_out(launch):
    source = """
    extern "C" __global__ void k(unsigned* out) {
        int t = threadIdx.x;
        if (t >= 20 && t < 32) return;
        out[t] = __ballot_sync(~0u, 1);
    }"""
    out = np.zeros(40, np.uint32)
    launch(source, "k", (1,), (40,), (out,))
    assert out.tolist() == [2**20 - 1] * 20 + [0] * 12 + [0xFF] * 8


def test_activemask_holds_the_lanes_in_a_branch(launch):
    source = """
    extern "C" __global__ void k(unsigned* out) {
        if (threadIdx.x % 2) out[threadIdx.x] = __activemask();
        __syncthreads();
    }"""
    out = np.zeros(32, np.uint32)
    launch(source, "k", (1,), (32,), (out,))
    assert out.tolist() == [0, 0xAAAAAAAA] * 16


def test_cooperative_groups_reduce_by_tile_and_by_block(launch):
    source = """
    #include <cooperative_groups.h>
    namespace cg = cooperative_groups;
    __device__ int total(cg::thread_group group, int* values) {
        group.sync();
        int sum = 0;
        for (int i = 0; i < group.size(); ++i) sum += values[i];
        return sum;
    }
    extern "C" __global__ void k(int* out) {
        __shared__ int values[64];
        cg::thread_block block = cg::this_thread_block();
        cg::thread_block_tile<8> tile = cg::tiled_partition<8>(block);
        int t = block.thread_rank(), sum = values[t] = t;
        for (int step = tile.size() / 2; step; step /= 2) sum += tile.shfl_down(sum, step);
        int all[] = {tile.shfl(sum, 0), int(tile.meta_group_rank()), int(tile.ballot(t % 8 > 5)),
                     total(cg::tiled_partition(block, 4), values + t / 4 * 4), total(block, values)};
        cg::sync(block);
        for (int i = 0; i < 5; ++i) out[5 * cg::this_grid().thread_rank() + i] = all[i];
    }"""
    out = np.zeros((2, 64, 5), np.int32)
    launch(source, "k", (2,), (64,), (out,))
    expected = [[t // 8 * 64 + 28, t // 8, 0xC0, t // 4 * 16 + 6, 2016] for t in range(64)]
    assert out.tolist() == [expected] * 2


WMMA = """
#include <cuda_bf16.h>
#include <mma.h>
using namespace nvcuda::wmma;
template <class T, class LayoutA, class LayoutB>
__device__ void multiply(const T* a, const T* b, float* c, layout_t layout) {
    int offset = threadIdx.x / 32 * 16 * 24;
    fragment<matrix_a, 16, 16, 16, T, LayoutA> left;
    fragment<matrix_b, 16, 16, 16, T, LayoutB> right;
    fragment<accumulator, 16, 16, 16, float> sum, old;
    fill_fragment(sum, 1.0f);
    load_matrix_sync(left, a + offset, 24);
    load_matrix_sync(right, b + offset, 24);
    load_matrix_sync(old, c + offset, 24, layout);
    mma_sync(sum, left, right, sum);
    for (int i = 0; i < sum.num_elements; ++i) sum.x[i] += 2 * old.x[i];
    store_matrix_sync(c + offset, sum, 24, layout);
}
extern "C" __global__ void f16(const half* a, const half* b, float* c) {
    multiply<half, row_major, col_major>(a, b, c, mem_row_major);
}
extern "C" __global__ void bf16(const nv_bfloat16* a, const nv_bfloat16* b, float* c) {
    multiply<nv_bfloat16, col_major, row_major>(a, b, c, mem_col_major);
}"""


def aligned(array):
    """A copy at a multiple of 32 bytes, as a GPU's wmma needs."""
    room = np.zeros(array.nbytes + 32, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, room, -room.ctypes.data % 32)
    copy[...] = array
    return copy


@pytest.mark.parametrize(
    ("name", "dtype", "product"),
    [("f16", np.float16, "wik,wjk->wij"), ("bf16", ml_dtypes.bfloat16, "wki,wkj->wji")],
)
def test_wmma_multiplies_in_both_layouts(launch, name, dtype, product):
    a, b, c = np.random.default_rng(0).integers(-9, 10, (3, 2, 16, 24)).astype(np.float32)
    expected = c.copy()
    expected[..., :16] = np.einsum(product, a[..., :16], b[..., :16]) + 1 + 2 * c[..., :16]
    c = aligned(c)
    launch(WMMA, name, (1,), (64,), (aligned(a.astype(dtype)), aligned(b.astype(dtype)), c))
    np.testing.assert_array_equal(c, expected)
