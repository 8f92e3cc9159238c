// @reduction on the CPU: pairwise, over inner loops that the compiler can vectorize. A block is one thread, and
// every value is joined in an order that the sizes alone decide.
#ifndef CUBEPACK_CPU_REDUCTION_H
#define CUBEPACK_CPU_REDUCTION_H
#include "cubepack/reduction.h"

namespace cubepack {

// The values along the last axis from some position: row(i, k) is the k-th, whose index is i.
template <bool Dense, class Map, class... Inputs>
CUBEPACK_INLINE auto row_from(const Index* position, const Map& map, const Inputs&... inputs) {
    const auto reader = [](const auto& input, auto* first) {
        return [input, first, step = i64(input.step())](i64 k) {
            auto held = input.template lanes<1>(first + (Dense ? k : k * step));
            held.load();
            return held.values[0];
        };
    };
    return [&](auto... readers) {
        return [map, readers...](Index i, i64 k) { return map(i, readers(k)...); };
    }(reader(inputs, inputs.at(position))...);
}

template <class Space, class Total, class Combine, class Rows> struct Reducer {
    // The outputs that are worked on together.
    static constexpr int side_by_side = Space::columns ? (sizeof(Total) < 8192 ? 8192 / sizeof(Total) : 1) : 1;
    static constexpr int lanes = is_arithmetic<Total> ? 32 : 4;

    const Space& space;
    Total identity;
    Combine combine;
    Rows row_at;

    // Of the elements from `begin` to `end`, for `length` outputs from the position on.
    [[gnu::noinline]] void find_totals(Total* totals, Index length, Index* position, Index begin, Index end) const {
        const i64 serial = Space::columns ? 128 : 64 * smaller(space.extent(Space::last), lanes);
        Total own[side_by_side];
        if (end - begin > serial) {
            const Index middle = begin + Index(((end - begin) / serial + 1) / 2 * serial);
            find_totals(totals, length, position, begin, middle);
            find_totals(own, length, position, middle, end);
            for (Index k = 0; k < length; ++k) totals[k] = combine(totals[k], own[k]);
        } else if constexpr (Space::columns) {
            for (Index k = 0; k < length; ++k) own[k] = identity;
            const auto row_of = [&](Index i) { return space.find_element(i, position), row_at(position); };
            Index i = begin;
            for (; end - i >= 4; i += 4) {  // more of memory is on its way at once, and `own` is touched less
                const auto a = row_of(i), b = row_of(i + 1), c = row_of(i + 2), d = row_of(i + 3);
                for (i64 k = 0; k < length; ++k) {
                    const Total four = combine(combine(a(i, k), b(i + 1, k)), combine(c(i + 2, k), d(i + 3, k)));
                    own[k] = combine(own[k], four);
                }
            }
            for (; i < end; ++i) {
                const auto row = row_of(i);
                for (i64 k = 0; k < length; ++k) own[k] = combine(own[k], row(i, k));
            }
            for (Index k = 0; k < length; ++k) totals[k] = own[k];
        } else {
            Total total = identity;
            for (Index stretch; begin < end; begin += stretch) {
                space.find_element(begin, position);
                stretch = Index(smaller(end - begin, rest_of_row(position)));
                total = combine(total, row_total(row_at(position), begin, stretch));
            }
            *totals = total;
        }
    }

    CUBEPACK_INLINE Index rest_of_row(const Index* position) const {
        return space.extent(Space::last) - position[Space::last];
    }

    template <class Row> CUBEPACK_INLINE Total row_total(const Row row, Index i, i64 length) const {
        Total total = identity;
        i64 k = 0;
        if (length >= lanes) {
            Total held[lanes];
            for (Total& each : held) each = identity;
            for (; k + lanes <= length; k += lanes) {
                for (int lane = 0; lane < lanes; ++lane)
                    held[lane] = combine(held[lane], row(i + Index(k) + lane, k + lane));
            }
            total = join_halves<lanes>(held);
        }
        for (; k < length; ++k) total = combine(total, row(i + Index(k), k));
        return total;
    }

    template <int Count> CUBEPACK_INLINE Total join_halves(Total* held) const {
        for (int lane = 0; lane < Count / 2; ++lane) held[lane] = combine(held[lane], held[lane + Count / 2]);
        if constexpr (Count > 2) return join_halves<Count / 2>(held);
        return held[0];
    }

    template <class Finish> [[gnu::noinline]] void run_block(const Finish& finish) const {
        const auto block = space.tiles.divmod(Word(blockIdx.x));
        const Index split = Index(block.quotient), splits = space.template splits<Total>(), count = space.count();
        if (split >= splits) return;
        const i64 share = ceil_div(count, splits);
        const Index begin = Index(smaller(split * share, count)), end = Index(smaller(begin + share, count));
        const Index first = Index(block.remainder * space.tile.divisor);
        const Index stop = Index(smaller(first + i64(space.tile.divisor), space.outputs()));
        Total totals[side_by_side];
        Index position[Space::rank] = {};

        // Calls work(output, length) for each stretch of the tile, and finishes it if that leaves whole totals.
        const auto for_each_stretch = [&](bool whole, auto work) {
            for (Index output = first, length = 1; output < stop; output += length) {
                space.find_output(output, position);
                if (Space::columns)
                    length = Index(smaller(smaller(stop - output, side_by_side), rest_of_row(position)));
                work(output, length);
                for (Index k = 0; k < length; ++k, position[Space::last] += Space::columns) {
                    if (whole) finish(totals[k], count, position);
                    else space.template partial<Total>(split, output + k) = Words<Total>::of(totals[k]);
                }
            }
        };
        for_each_stretch(splits == 1, [&](Index, Index length) { find_totals(totals, length, position, begin, end); });
        if (splits == 1 || !space.arrives_last(block.remainder, splits)) return;
        for_each_stretch(true, [&](Index output, Index length) {
            for (Index k = 0; k < length; ++k) totals[k] = identity;
            for (Index each = 0; each < splits; ++each) {
                const Words<Total>* partials = &space.template partial<Total>(each, output);
                for (Index k = 0; k < length; ++k) totals[k] = combine(totals[k], partials[k].into(identity));
            }
        });
    }
};

// Vectorized means that every input's rows are dense.
template <bool Vectorized, int Lanes, class Space, class Total, class Combine, class Finish, class Map, class... Inputs>
CUBEPACK_INLINE void reduce(const Space& space, const Total identity, const Combine& combine, const Finish& finish,
                            const Map& map, const Inputs&... inputs) {
    const auto row_at = [=](const Index* position) { return cubepack::row_from<Vectorized>(position, map, inputs...); };
    const Reducer<Space, Total, Combine, decltype(row_at)> reducer{space, identity, combine, row_at};
    if (!unit_pos()) reducer.run_block(finish);
}

}  // namespace cubepack

#endif
