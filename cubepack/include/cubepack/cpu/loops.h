// How the CPU runs over= and @elementwise: row by row, in inner loops that the compiler can vectorize.
#ifndef CUBEPACK_CPU_LOOPS_H
#define CUBEPACK_CPU_LOOPS_H
#include "cubepack/divmod.h"
#include "cubepack/operand.h"
#include "cubepack/position.h"

namespace cubepack {

struct Blocks { i64 first, last; };

// Calls row(i, position, length) for each stretch of a row among these blocks' share of the elements.
template <int Rank, class Row> CUBEPACK_INLINE void for_each_row(Blocks blocks, Shape<Rank> shape, Row row) {
    constexpr int last = at_least_one<Rank> - 1;
    const i64 count = shape.size(), threads = i64(cube_size()) * cube_count();
    const i64 share = count <= threads ? cube_size() : ceil_div(count, threads) * cube_size();
    const Index end = Index(smaller(count, blocks.last * share));
    Index i = Index(smaller(count, blocks.first * share)), position[last + 1] = {};
    if (i == end) return;
    if (i) shape.unravel(i, position);
    while (i < end) {
        const Index length = Rank ? Index(smaller(end - i, shape.extents[last] - position[last])) : 1;
        row(i, position, length);
        i += length;
        position[last] = 0;
        for (int d = last - 1; d >= 0 && ++position[d] == shape.extents[d]; --d) position[d] = 0;
    }
}

// Gives element i the thread that it has on a GPU. This compiles to nothing unless the kernel asks.
CUBEPACK_INLINE void enter_element(Index i) {
    cpu::enter_thread(i / cube_size() % cube_count(), unsigned(i % cube_size()));
}

template <int Rank, class Body>
CUBEPACK_INLINE void for_each_position(Blocks blocks, Body body, Shape<Rank> shape) {
    constexpr int last = at_least_one<Rank> - 1;
    for_each_row(blocks, shape, [&](Index i, const Index* start, Index length) {
        for (Index k = 0; k < length; ++k) {
            Index position[last + 1];
            for (int d = 0; d <= last; ++d) position[d] = start[d];
            position[last] += k;
            enter_element(i + k);
            body(i + k, position);
        }
    });
}

// Vectorized means that every operand's rows are dense.
template <int Rank, bool Vectorized, int Lanes, class Body, class... Operands>
CUBEPACK_INLINE void for_each_element(Blocks blocks, Body body, Shape<Rank> shape,
                                      const FastDivmod<Word> (&)[Rank], Operands... operands) {
    for_each_row(blocks, shape, [&](Index i, const Index* start, Index length) {
        [&](auto*... rows) {
            for (i64 k = 0; k < length; ++k) {
                enter_element(i + Index(k));
                run_lanes<1>(body, i + Index(k),
                             operands.template lanes<1>(rows + (Vectorized ? k : k * operands.step()))...);
            }
        }(operands.at(start)...);
    });
}

}  // namespace cubepack

#endif
