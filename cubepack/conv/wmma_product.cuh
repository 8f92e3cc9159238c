// The product of two tiles on tensor cores. Each warp keeps 16 x 32 sums in two f32 fragments.
#include "plain_product.cuh"

namespace wmma = nvcuda::wmma;

template <class Element> struct WmmaProduct {
    static constexpr int pitch = depth + 8;  // skews the banks, and is still a multiple of 16 bytes
    static constexpr int line_gap = 1;       // lines this far apart share no bank
    static constexpr int own = 2, warps_across = tile / (16 * own);
    static_assert(depth == 16 && tile / 16 * warps_across * 32 == threads);

    const int row = threadIdx.x / 32 / warps_across * 16, column = threadIdx.x / 32 % warps_across * 16 * own;
    wmma::fragment<wmma::accumulator, 16, 16, 16, f32> sums[own];

    __device__ __forceinline__ WmmaProduct() {
#pragma unroll
        for (int c = 0; c < own; ++c) wmma::fill_fragment(sums[c], 0.0f);
    }

    __device__ __forceinline__ void accumulate(const T (*left)[pitch], const T (*right)[pitch]) {
        wmma::fragment<wmma::matrix_a, 16, 16, 16, Element, wmma::row_major> a;
        wmma::fragment<wmma::matrix_b, 16, 16, 16, Element, wmma::col_major> b;
        wmma::load_matrix_sync(a, left[row], pitch);
#pragma unroll
        for (int c = 0; c < own; ++c) {
            wmma::load_matrix_sync(b, right[column + 16 * c], pitch);
            wmma::mma_sync(sums[c], a, b, sums[c]);
        }
    }

    // Which lane holds which sum is unspecified, so they go through shared memory.
    template <class Visit> __device__ __forceinline__ void each_sum(Visit visit) const {
        __shared__ __align__(32) f32 staged[tile][tile];
#pragma unroll
        for (int c = 0; c < own; ++c)
            wmma::store_matrix_sync(&staged[row][column + 16 * c], sums[c], tile, wmma::mem_row_major);
        __syncthreads();
        for (int e = threadIdx.x; e < tile * tile; e += threads) visit(e / tile, e % tile, staged[e / tile][e % tile]);
    }
};

#if __CUDA_ARCH__ < 800  // tensor cores have no bf16 yet
template <> struct WmmaProduct<bf16> : PlainProduct {};
#endif
