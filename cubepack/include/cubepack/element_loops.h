// How a GPU's threads share the elements of @elementwise. Each dialect's loops.h ends with this, having defined
// Blocks and for_each_item, so that the CPU can run a GPU's variant with every element in the same thread.
#ifndef CUBEPACK_ELEMENT_LOOPS_H
#define CUBEPACK_ELEMENT_LOOPS_H
#include "cubepack/diagonal.h"
#include "cubepack/divmod.h"
#include "cubepack/operand.h"
#include "cubepack/position.h"

namespace cubepack {

// The launcher has seen to it that vectors of Width are aligned, and that only a lone axis has a tail.
// If it Repeats, a row may be one element over and over.
// The fifth argument means nothing, but a pickled ComputeKernel may give one.
template <int Rank, bool Vectorized, int Lanes, bool Repeats = true, char = 0, class Body, class Space,
          class... Operands>
CUBEPACK_INLINE void for_each_element(Blocks blocks, Body body, Space space,
                                      const FastDivmod<Word> (&divisors)[Rank], Operands... operands) {
    constexpr int Width = Vectorized ? Lanes : 1;
    constexpr bool dense = Vectorized && !Repeats;
    const Index count = space.size();
    const auto whole = [&](Index item) {
        Index position[Rank];
        Word rest = Word(item) * Width;
#pragma unroll
        for (int d = Rank - 1; d > 0; --d) {
            auto [quotient, remainder] = divisors[d].divmod(rest);
            position[d] = Index(remainder);
            rest = quotient;
        }
        position[0] = Index(rest);
        const auto first = [&](auto operand) {
            return Rank == 1 && dense ? operand.origin + i64(item) * Width : operand.template at<dense>(position);
        };
        const Index i = space.index(position, item * Width);
        run_lanes<Width>([&](Index lane, auto&... values) { body(i + lane * space.index_step(), values...); }, 0,
                         operands.template lanes<Width, Repeats>(first(operands))...);
    };
    for_each_item(blocks, Index(Word(count) / Width), whole, [&] {
        if constexpr (Rank == 1 && Width > 1) {
#pragma unroll 1
            for (Index i = count & -Width; i < count; ++i)
                run_lanes<1>(body, i, operands.template lanes<1>(operands.template at<dense>(&i))...);
        }
    });
}

// For arrays that run along either of the last two axes. A warp covers a tile of two by two squares.
template <int Rank, class Body, class Space, class... Operands>
CUBEPACK_INLINE void for_each_tile(Blocks blocks, Body body, Space space, Operands... operands) {
    constexpr int side = Square::side, tile_side = 2 * side, warp = 32;
    const Index rows = space.extents[Rank - 2], columns = space.extents[Rank - 1];
    Shape<Rank> tiles = space;
    tiles.extents[Rank - 2] = Index((Word(rows) + tile_side - 1) / tile_side);
    tiles.extents[Rank - 1] = Index((Word(columns) + tile_side - 1) / tile_side);
    const auto diagonal = [&](Index item) {
        const int lane = int(Word(item) % warp);
        Index corner[Rank];
        tiles.unravel(Index(Word(item) / warp), corner);
        corner[Rank - 2] = corner[Rank - 2] * tile_side + lane / tile_side * side;
        corner[Rank - 1] = corner[Rank - 1] * tile_side + (lane & side);
        const Square square{rows - corner[Rank - 2], columns - corner[Rank - 1], lane % side};
        if (square.rows <= 0 || square.columns <= 0) return;
        const auto element = [&](int row, int column, auto&... values) {
            Index position[Rank];
#pragma unroll
            for (int d = 0; d < Rank; ++d) position[d] = corner[d];
            position[Rank - 2] += row, position[Rank - 1] += column;
            body(space.index(position), values...);
        };
        run_diagonal(element, square, diagonal_of(operands, corner)...);
    };
    for_each_item(blocks, tiles.size() * warp, diagonal, [] {});
}

}  // namespace cubepack

#endif
