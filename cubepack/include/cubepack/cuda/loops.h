// How a GPU's threads share the work of over= and @elementwise. Any grid covers it all.
#ifndef CUBEPACK_CUDA_LOOPS_H
#define CUBEPACK_CUDA_LOOPS_H
#include "cubepack/position.h"

namespace cubepack {

struct Blocks {};

// Else the compiler would keep a pointer into each array, and advance those as well as the counter.
CUBEPACK_INLINE void hide_growth(i32& counter) { asm volatile("" : "+r"(counter)); }
CUBEPACK_INLINE void hide_growth(i64& counter) { asm volatile("" : "+l"(counter)); }

// Calls step(k) for each k below count, and then finish() in the one thread that would have had the next.
// Most threads take one step, so the loop is shaped to cost them as little as it can.
template <class Step, class Finish> CUBEPACK_INLINE void for_each_item(Blocks, Index count, Step step, Finish finish) {
#ifdef cubepack_one_axis  // see codegen/promises.py
    Index k = Index(blockIdx.x) * Index(blockDim.x) + Index(threadIdx.x);
    const Index threads = Index(gridDim.x) * Index(blockDim.x);
#else
    Index k = cube_pos() * cube_size() + unit_pos();
    const Index threads = cube_count() * cube_size();
#endif
#pragma unroll 1
    while (k < count) {
        step(k);
        k += threads;
        if (k > count) return;
        hide_growth(k);
    }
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
