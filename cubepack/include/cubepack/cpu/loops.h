// How the CPU runs over= and @elementwise: row by row, in inner loops that the compiler can vectorize.
#ifndef CUBEPACK_CPU_LOOPS_H
#define CUBEPACK_CPU_LOOPS_H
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

// Dense says that every operand's last stride is 1.
template <int Rank, bool Dense, class Body, class Space, class... Operands>
CUBEPACK_INLINE void for_each_in_rows(Blocks blocks, Body body, Space space, Operands... operands) {
    for_each_row<Rank>(blocks, space, [&](Index place, const Index* start, Index length) {
        const Index i = space.index(start, place);
        [&](auto*... rows) {
            for (i64 k = 0; k < length; ++k) {
                enter_element(place + Index(k));
                run_lanes<1>(body, i + Index(k) * space.index_step(),
                             operands.template lanes<1>(rows + (Dense ? k : k * operands.step()))...);
            }
        }(operands.at(start)...);
    });
}

constexpr int patch_height = 32, patch_width = 128;

template <class Elem, bool Loaded> struct Patch {
    Elem* corner;
    i64 down, across;

    CUBEPACK_INLINE Lanes<Elem, Loaded, 1> lanes(int r, int c) const { return {corner + (r * down + c * across)}; }
};

// An input whose columns are dense is copied here, a patch at a time. Read in place, a row would touch a cache
// line for each element, and with strides of a power of two those lines evict each other.
template <class Elem, bool Wanted> struct PatchRoom {
    static constexpr bool used = Wanted && !is_same<Elem, Plain<Elem>>;
    static constexpr int pitch = patch_height + patch_height / 2;
    alignas(64) u8 columns[used ? patch_width : 1][pitch * sizeof(Elem)];

    CUBEPACK_INLINE PatchRoom() {}

    template <bool Loaded, int Rank>
    CUBEPACK_INLINE Patch<Elem, Loaded> patch(Operand<Elem, Loaded, Rank> whole, const Index* start, int height,
                                              int width) {
        const Patch<Elem, Loaded> in_place{whole.at(start), whole.step_down(), whole.step()};
        if (!used || in_place.down != 1 || !whole.runs_down() || height < patch_height) return in_place;
        for (int c = 0; c < width; ++c)
            __builtin_memcpy(columns[c], in_place.corner + c * in_place.across, patch_height * sizeof(Elem));
        return {reinterpret_cast<Elem*>(columns), 1, pitch};
    }
};

// For arrays that run along either of the last two axes.
template <int Rank, class Body, class Space, class... Elems, bool... Loaded>
CUBEPACK_INLINE void for_each_patch(Blocks blocks, Body body, Space space, Operand<Elems, Loaded, Rank>... operands) {
    constexpr bool may_copy = (sizeof(Elems) + ...) <= 48;  // the copies must fit the stack
    const Shape<Rank> shape = space;
    Shape<Rank> patches = shape;
    patches.extents[Rank - 2] = Index(ceil_div(shape.extents[Rank - 2], patch_height));
    patches.extents[Rank - 1] = Index(ceil_div(shape.extents[Rank - 1], patch_width));
    // They are spread over all the blocks, be there more of those or fewer.
    const i64 count = patches.size(), each = ceil_div(count, cube_count());
    const i64 gap = count ? larger(cube_count() / count, 1) : 1;
    const i64 end = smaller(count, ceil_div(blocks.last, gap) * each);
    [&](auto&&... rooms) {
        for (i64 patch = ceil_div(blocks.first, gap) * each; patch < end; ++patch) {
            Index start[Rank];
            patches.unravel(Index(patch), start);
            start[Rank - 2] *= patch_height, start[Rank - 1] *= patch_width;
            const int rows = int(smaller(patch_height, shape.extents[Rank - 2] - start[Rank - 2]));
            const int columns = int(smaller(patch_width, shape.extents[Rank - 1] - start[Rank - 1]));
            [&](auto... parts) {
                for (int r = 0; r < rows; ++r, ++start[Rank - 2]) {
                    const Index place = shape.index(start), i = space.index(start);
                    for (int c = 0; c < columns; ++c) {
                        enter_element(place + c);
                        run_lanes<1>(body, i + c * space.index_step(), parts.lanes(r, c)...);
                    }
                }
            }(rooms.patch(operands, start, rows, columns)...);
        }
    }(PatchRoom<Elems, may_copy>()...);
}

// As on a GPU, for a variant that was planned for one.
template <class Step, class Finish>
CUBEPACK_INLINE void for_each_item(Blocks blocks, Index count, Step step, Finish finish) {
    for (i64 block = blocks.first; block < blocks.last; ++block) {
        for (Index thread = 0; thread < cube_size(); ++thread) {
            cpu::enter_thread(block, unsigned(thread));
            Index k = Index(block) * cube_size() + thread;
            for (; k < count; k += cube_count() * cube_size()) step(k);
            if (k == count) finish();
        }
    }
}

}  // namespace cubepack

#include "cubepack/element_loops.h"

#endif
