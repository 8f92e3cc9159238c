// CubeCL's positions, and what the loops of both dialects share.
#ifndef CUBEPACK_POSITION_H
#define CUBEPACK_POSITION_H
#include "cubepack/divmod.h"
#include "cubepack/types.h"

namespace cubepack {

CUBEPACK_INLINE Index cube_size() { return Index(blockDim.x * blockDim.y * blockDim.z); }
CUBEPACK_INLINE Index cube_count() { return Index(Word(gridDim.x) * gridDim.y * gridDim.z); }

CUBEPACK_INLINE Index unit_pos() {
    return Index((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x);
}

CUBEPACK_INLINE Index cube_pos() {
    return (Index(blockIdx.z) * Index(gridDim.y) + Index(blockIdx.y)) * Index(gridDim.x) + Index(blockIdx.x);
}

// Unique to each thread of the grid. As in CubeCL, it is the three absolute positions in C order, z first.
CUBEPACK_INLINE Index absolute_pos(Index x, Index y, Index z) {
    return (z * (Index(gridDim.y) * Index(blockDim.y)) + y) * (Index(gridDim.x) * Index(blockDim.x)) + x;
}

template <int Rank> struct Shape {
    Index extents[at_least_one<Rank>];

    CUBEPACK_INLINE Index size() const {
        Word product = 1;  // unsigned: it may wrap on its way to an extent of 0
#pragma unroll
        for (int d = 0; d < Rank; ++d) product *= Word(extents[d]);
        return Index(product);
    }

    CUBEPACK_INLINE void unravel(Index i, Index* position) const {
#pragma unroll
        for (int d = Rank - 1; d > 0; --d) {
            const auto [quotient, remainder] = divide_indices(Word(i), Word(extents[d]));
            position[d] = Index(remainder);
            i = Index(quotient);
        }
        position[0] = i;
    }

    // An element's `i`. Its place in the walk is given where that is known.
    CUBEPACK_INLINE Index index(const Index*, Index place) const { return place; }
    CUBEPACK_INLINE Index index(const Index* position) const {
        Index place = 0;
#pragma unroll
        for (int d = 0; d < Rank; ++d) place = place * extents[d] + position[d];
        return place;
    }
    CUBEPACK_INLINE Index index_step() const { return 1; }
};

// A shape whose axes were put in another order. `i` still counts in the order that they came in.
template <int Rank> struct Reordered : Shape<Rank> {
    Index index_strides[Rank];

    CUBEPACK_INLINE Index index(const Index* position, Index = 0) const {
        Index i = 0;
#pragma unroll
        for (int d = 0; d < Rank; ++d) i += position[d] * index_strides[d];
        return i;
    }
    CUBEPACK_INLINE Index index_step() const { return index_strides[Rank - 1]; }
};

// Shadows the barriers and warp operations where threads come and go by element.
struct NoBarrierInOverOrElementwise {
    template <class... Arguments> __device__ int operator()(Arguments...) const = delete;
};

}  // namespace cubepack

#define CUBEPACK_POSITIONS_ON(SUFFIX, x)                                                                      \
    [[maybe_unused]] const Index UNIT_POS##SUFFIX = Index(threadIdx.x), CUBE_POS##SUFFIX = Index(blockIdx.x), \
                                 ABSOLUTE_POS##SUFFIX = CUBE_POS##SUFFIX * Index(blockDim.x) + UNIT_POS##SUFFIX;

#define CUBEPACK_POSITIONS                                                                         \
    CUBEPACK_POSITIONS_ON(_X, x) CUBEPACK_POSITIONS_ON(_Y, y) CUBEPACK_POSITIONS_ON(_Z, z)         \
    [[maybe_unused]] const Index UNIT_POS = cubepack::unit_pos(), CUBE_POS = cubepack::cube_pos(), \
        ABSOLUTE_POS = cubepack::absolute_pos(ABSOLUTE_POS_X, ABSOLUTE_POS_Y, ABSOLUTE_POS_Z);

#define CUBEPACK_NO_BARRIERS                                                                              \
    [[maybe_unused]] const cubepack::NoBarrierInOverOrElementwise __syncthreads{}, __syncthreads_count{}, \
        __syncthreads_and{}, __syncthreads_or{}, __syncwarp{}, __shfl_sync{}, __shfl_up_sync{},           \
        __shfl_down_sync{}, __shfl_xor_sync{}, __ballot_sync{}, __any_sync{}, __all_sync{};

#endif
