// How a GPU's threads share the elements of over= and @elementwise. Any grid covers them all.
#ifndef CUBEPACK_CUDA_LOOPS_H
#define CUBEPACK_CUDA_LOOPS_H
#include "cubepack/divmod.h"
#include "cubepack/operand.h"
#include "cubepack/position.h"

namespace cubepack {

struct Blocks {};

template <class Step> CUBEPACK_INLINE void stride_over_grid(Index count, Step step) {
#pragma unroll 1
    for (Index k = cube_pos() * cube_size() + unit_pos(); k < count; k += cube_count() * cube_size()) step(k);
}

template <int Rank, class Body> CUBEPACK_INLINE void for_each_position(Blocks, Body body, Shape<Rank> shape) {
    stride_over_grid(shape.size(), [&](Index i) {
        Index position[at_least_one<Rank>];
        shape.unravel(i, position);
        body(i, position);
    });
}

// The launcher has seen to it that vectors of Width are aligned, and that only a lone axis has a tail.
template <int Rank, bool Vectorized, int Lanes, class Body, class... Operands>
CUBEPACK_INLINE void for_each_element(Blocks, Body body, Shape<Rank> shape,
                                      const FastDivmod<Word> (&divisors)[Rank], Operands... operands) {
    constexpr int Width = Vectorized ? Lanes : 1;
    const Index count = shape.size();
    stride_over_grid(Index((Word(count) + (Width - 1)) / Width), [&](Index item) {
        Index i = item * Width, position[Rank];
        Word rest = Word(i);
#pragma unroll
        for (int d = Rank - 1; d > 0; --d) {
            auto [quotient, remainder] = divisors[d].divmod(rest);
            position[d] = Index(remainder);
            rest = quotient;
        }
        position[0] = Index(rest);
        if (Rank > 1 || Width == 1 || count - i >= Width) {
            run_lanes<Width>(body, i, operands.template lanes<Width>(operands.at(position))...);
        } else {
#pragma unroll 1
            for (; i < count; position[0] = ++i)
                run_lanes<1>(body, i, operands.template lanes<1>(operands.at(position))...);
        }
    });
}

}  // namespace cubepack

#endif
