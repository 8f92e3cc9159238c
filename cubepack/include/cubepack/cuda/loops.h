// How a GPU's threads share the work of over= and @elementwise. Any grid covers it all.
#ifndef CUBEPACK_CUDA_LOOPS_H
#define CUBEPACK_CUDA_LOOPS_H
#include "cubepack/position.h"

namespace cubepack {

struct Blocks {};

// Calls step(k) for each k below count, and then finish() in the one thread that would have had the next.
template <class Step, class Finish> CUBEPACK_INLINE void for_each_item(Blocks, Index count, Step step, Finish finish) {
#ifdef cubepack_fitted_grid  // see codegen/promises.py
    const Index k = Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x);
    if (k < count) return step(k);
#else
    Index k = cube_pos() * cube_size() + unit_pos();
#pragma unroll 1
    for (; k < count; k += cube_count() * cube_size()) step(k);
#endif
    if (k == count) finish();
}

template <int Rank, class Body> CUBEPACK_INLINE void for_each_position(Blocks blocks, Body body, Shape<Rank> shape) {
    const auto element = [&](Index i) {
        Index position[at_least_one<Rank>];
        shape.unravel(i, position);
        body(i, position);
    };
    for_each_item(blocks, shape.size(), element, [] {});
}

}  // namespace cubepack

#include "cubepack/element_loops.h"

#endif
