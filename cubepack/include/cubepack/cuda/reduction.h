// @reduction on a GPU, in one launch. Every value is joined in an order that the sizes alone decide.
#ifndef CUBEPACK_CUDA_REDUCTION_H
#define CUBEPACK_CUDA_REDUCTION_H
#include "cubepack/reduction.h"

namespace cubepack {

constexpr unsigned reduction_threads = 256;

// A vector, or one element that stands for it. The two have registers of their own, and nothing is converted
// until it is used, so that a later load never waits for this one.
template <class Elem, int Width> struct Fetched {
    bool repeats;
    Chunk<Width * sizeof(Elem)> vector = {};
    Chunk<sizeof(Elem)> single = {};

    CUBEPACK_INLINE Fetched(Elem* first, bool same) : repeats(same) {
        if (repeats) single = *reinterpret_cast<const decltype(single)*>(first);
        if (!repeats) vector = *reinterpret_cast<const decltype(vector)*>(first);
    }

    CUBEPACK_INLINE Acc<Elem> operator[](int lane) const {
        Stored<Elem> lanes[Width], one;
        memcpy(lanes, &vector, sizeof lanes), memcpy(&one, &single, sizeof one);
        return Acc<Elem>(repeats ? one : lanes[lane]);
    }
};

// One element of any size, such as a record.
template <class Elem> struct Fetched<Elem, 1> {
    Stored<Elem> one;

    CUBEPACK_INLINE Fetched(Elem* first, bool) : one(*reinterpret_cast<const decltype(one)*>(first)) {}
    CUBEPACK_INLINE Acc<Elem> operator[](int) const { return Acc<Elem>(one); }
};

// Loads now. The result maps one lane. Lane k has the index i + k, or with an IndexStep of 0, i.
template <int Width, int IndexStep, class Map, class... Elems, int Rank>
CUBEPACK_INLINE auto fetch(const Map& map, Index i, const Index* position,
                           const Operand<Elems, true, Rank>&... inputs) {
    constexpr bool may_repeat = Width > 1 && sizeof...(Elems) > 1;
    return [&](auto... held) {
        return [&map, i, held...](int lane) { return map(i + IndexStep * lane, held[lane]...); };
    }(Fetched<Elems, Width>(inputs.at(position), may_repeat && inputs.step() == 0)...);
}

// The threads that share an output differ only in the bits of their number from `low` up to `high`.
// The one with none of those set gets the result.
template <class Total, int Held, class Combine>
CUBEPACK_INLINE void join_threads(Total (&totals)[Held], unsigned low, unsigned high, const Combine& combine) {
    static_assert(sizeof(Total) <= 128, "an accumulator may have at most 128 bytes");
    __shared__ Words<Total> staged[reduction_threads];
    const unsigned thread = threadIdx.x, warp_gap = low < 32 ? 32 : low;
    for (unsigned gap = low; gap < high && gap < 32; gap *= 2) {
#pragma unroll
        for (Total& total : totals) total = combine(total, cubepack::value_in_lane(~0u, total, (thread ^ gap) % 32));
    }
    if (warp_gap >= high) return;
#pragma unroll
    for (Total& total : totals) {
        staged[thread] = Words<Total>::of(total);
        __syncthreads();
        if (!(thread & (high - low))) {
#pragma unroll 1
            for (unsigned gap = warp_gap; gap < high; gap += warp_gap)
                total = combine(total, staged[thread + gap].into(total));
        }
        __syncthreads();
    }
}

// Joins items k, k + stride and so on into the totals. item_at(k) loads one, as `fetch` does.
// Four loads are in flight at once, and a total grows only by sums of 128 items, which keeps rounding errors small.
template <int Width, class Total, int Held, class Combine, class Items>
CUBEPACK_INLINE void join_items(Total (&totals)[Held], Index k, Index stride, Index items, const Total& identity,
                                const Combine& combine, const Items& item_at) {
#pragma unroll 1
    while (k + 3 * stride < items) {
        Total recent[Held];
#pragma unroll
        for (Total& total : recent) total = identity;
#pragma unroll 1
        for (int round = 0; round < 32 && k + 3 * stride < items; ++round, k += 4 * stride) {
            const auto a = item_at(k), b = item_at(k + stride), c = item_at(k + 2 * stride);
            const auto d = item_at(k + 3 * stride);
#pragma unroll
            for (int lane = 0; lane < Width; ++lane) {
                const Total four = combine(combine(a(lane), b(lane)), combine(c(lane), d(lane)));
                recent[lane % Held] = combine(recent[lane % Held], four);
            }
        }
#pragma unroll
        for (int held = 0; held < Held; ++held) totals[held] = combine(totals[held], recent[held]);
    }
#pragma unroll 1
    for (; k < items; k += stride) {
        const auto item = item_at(k);
#pragma unroll
        for (int lane = 0; lane < Width; ++lane) totals[lane % Held] = combine(totals[lane % Held], item(lane));
    }
}

// The launcher has seen to it that vectors are aligned, that a lone input does not repeat, and that only a lone
// reduced axis has a tail.
template <bool Vectorized, int Lanes, class Space, class Total, class Combine, class Finish, class Map, class... Inputs>
CUBEPACK_INLINE void reduce(const Space& space, const Total identity, const Combine& combine, const Finish& finish,
                            const Map& map, const Inputs&... inputs) {
    constexpr bool Columns = Space::columns;
    constexpr int Width = Vectorized ? Lanes : 1;
    constexpr int Held = Columns ? Width : 1, Step = Columns ? 1 : Width;  // a vector's outputs, and its elements
    const auto block = space.tiles.divmod(Word(blockIdx.x));
    const Index split = Index(block.quotient), splits = space.template splits<Total>();
    if (split >= splits) return;

    // The threads are `across` the outputs by `along` the elements, each a power of two.
    const unsigned across = unsigned(space.tile.divisor) / Held, along = reduction_threads >> (31 - __clz(across));
    const unsigned fastest = Columns ? across : along;
    const Index fast = Index(threadIdx.x & (fastest - 1)), slow = Index(threadIdx.x >> (31 - __clz(fastest)));
    const unsigned low = Columns ? across : 1, high = Columns ? reduction_threads : along;
    const Index part = Columns ? slow : fast, count = space.count();
    const Index output = Index(block.remainder * space.tile.divisor) + (Columns ? fast : slow) * Held;
    const bool has_output = output < space.outputs();

    Index position[Space::rank] = {};
    space.find_output(output, position);
    Total totals[Held];
#pragma unroll
    for (Total& total : totals) total = identity;
    if (has_output) {
        const auto item_at = [&](Index item) {
            space.find_element(item * Step, position);
            return cubepack::fetch<Width, !Columns>(map, item * Step, position, inputs...);
        };
        const Index first = split * Index(along) + part;
        cubepack::join_items<Width>(totals, first, splits * Index(along), count / Step, identity, combine, item_at);
        if constexpr (Step > 1) {
#pragma unroll 1
            for (Index i = split ? count : count / Step * Step + part; i < count; i += Index(along)) {
                space.find_element(i, position);
                totals[0] = combine(totals[0], cubepack::fetch<1, 0>(map, i, position, inputs...)(0));
            }
        }
    }
    cubepack::join_threads(totals, low, high, combine);

    if (splits > 1) {
#pragma unroll
        for (int held = 0; held < Held; ++held) {
            if (has_output && !part)
                space.template partial<Total>(split, output + held) = Words<Total>::of(totals[held]);
            totals[held] = identity;
        }
        __threadfence();
        __syncthreads();
        if (!__syncthreads_or(threadIdx.x == 0 && space.arrives_last(block.remainder, splits))) return;
        __threadfence();
        const auto partials_of = [&](Index k) {
            return [&, k](int held) { return space.template partial<Total>(k, output + held).into(identity); };
        };
        cubepack::join_items<Held>(totals, part, Index(along), has_output ? splits : 0, identity, combine, partials_of);
        cubepack::join_threads(totals, low, high, combine);
    }
    if (!has_output || part) return;
#pragma unroll
    for (int held = 0; held < Held; ++held, position[Space::last] += Columns) finish(totals[held], count, position);
}

}  // namespace cubepack

#endif
