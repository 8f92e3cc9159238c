// What the reductions of both dialects share. This follows the prologue.
#ifndef CUBEPACK_REDUCTION_H
#define CUBEPACK_REDUCTION_H
#include "cubepack/operand.h"
#include "cubepack/words.h"

namespace cubepack {

// The last axis is the fastest in memory. With Columns the kept axes come last, and else the reduced ones.
// Block b takes tile b % tiles of the outputs, and split b / tiles of the elements that they reduce.
template <int Kept, int Reduced, bool Columns> struct ReductionSpace {
    static constexpr int rank = Kept + Reduced, last = rank - 1;
    static constexpr int first_kept = Columns ? Reduced : 0, first_reduced = Columns ? 0 : Kept;
    static constexpr bool columns = Columns;

    FastDivmod<Word> axes[rank], tile, tiles, planned_splits;
    u32* workspace;  // a counter for each tile, which starts as zero, and then the splits' totals
    Word workspace_words;

    CUBEPACK_INLINE Index extent(int axis) const { return Index(axes[axis].divisor); }
    CUBEPACK_INLINE Index outputs() const { return product<first_kept, Kept>(); }
    CUBEPACK_INLINE Index count() const { return product<first_reduced, Reduced>(); }
    CUBEPACK_INLINE void find_output(Index k, Index* position) const { unravel<first_kept, Kept>(k, position); }
    CUBEPACK_INLINE void find_element(Index i, Index* position) const { unravel<first_reduced, Reduced>(i, position); }

    // The launcher cannot know the size of a struct, so a large one gets fewer.
    template <class Total> CUBEPACK_INLINE Index splits() const {
        if (planned_splits.divisor == 1) return 1;
        const Word room = tile.div(tiles.div(workspace_words) - 1) / Words<Total>::count;
        return Index(larger(smaller(room, planned_splits.divisor), 1));
    }

    template <class Total> CUBEPACK_INLINE Words<Total>& partial(Index split, Index output) const {
        const auto partials = reinterpret_cast<Words<Total>*>(workspace + tiles.divisor);
        return partials[split * tiles.divisor * tile.divisor + output];
    }

    // True for the last of a tile's blocks to call it, which may then read what the others wrote before they did.
    CUBEPACK_INLINE bool arrives_last(Word tile_number, Index split_count) const {
        __threadfence();
        const bool is_last = atomicAdd(workspace + tile_number, 1u) == u32(split_count - 1);
        __threadfence();
        return is_last;
    }

    template <int First, int Count> CUBEPACK_INLINE Index product() const {
        Index size = 1;
#pragma unroll
        for (int d = First; d < First + Count; ++d) size *= extent(d);
        return size;
    }

    template <int First, int Count> CUBEPACK_INLINE void unravel(Index k, Index* position) const {
#pragma unroll
        for (int d = First + Count - 1; d > First; --d) {
            const auto parts = axes[d].divmod(Word(k));
            position[d] = Index(parts.remainder), k = Index(parts.quotient);
        }
        position[First] = k;
    }
};

}  // namespace cubepack

#endif
