// The product of two tiles by ordinary arithmetic. Each thread keeps 4 x 4 sums in registers.
#include "implicit_gemm.cuh"

struct PlainProduct {
    static constexpr int pitch = depth + 1;  // odd, so that a tile's lines start in different banks
    static constexpr int line_gap = 16;      // lines this far apart share no bank
    static constexpr int own = 4, spacing = tile / own;
    static_assert(spacing * spacing == threads);

    const int row = threadIdx.x / spacing, column = threadIdx.x % spacing;
    Acc<T> sums[own][own] = {};

    __device__ __forceinline__ void accumulate(const T (*left)[pitch], const T (*right)[pitch]) {
        for (int k = 0; k < depth; ++k) {
#pragma unroll
            for (int r = 0; r < own; ++r) {
#pragma unroll
                for (int c = 0; c < own; ++c)
                    sums[r][c] += Acc<T>(left[row + r * spacing][k]) * Acc<T>(right[column + c * spacing][k]);
            }
        }
    }

    template <class Visit> __device__ __forceinline__ void each_sum(Visit visit) const {
#pragma unroll
        for (int r = 0; r < own; ++r) {
#pragma unroll
            for (int c = 0; c < own; ++c) visit(row + r * spacing, column + c * spacing, sums[r][c]);
        }
    }
};
