// Neighbouring lanes of a warp that reduce and scan together. They share values by shuffles alone.
#ifndef CUBEPACK_CPU_LANE_GROUP_H
#define CUBEPACK_CPU_LANE_GROUP_H

#include "cubepack/cpu/builtins.h"

namespace cubepack::cpu {

template <class Ty> Ty read_lane(unsigned mask, Ty value, unsigned lane) {
    unsigned long long words[(sizeof(Ty) + 7) / 8] = {};
    __builtin_memcpy(words, &value, sizeof(Ty));
    for (auto& word : words) word = __shfl_sync(mask, word, lane);
    __builtin_memcpy(static_cast<void*>(&value), words, sizeof(Ty));
    return value;
}

// Operands keep their order, so an operator need not commute.
struct LaneGroup {
    int first, rank, size;

    // The caller's, when warps are cut into groups of `width`. The block's last group may be short.
    explicit LaneGroup(int width) : first(lane_id() / width * width), rank(lane_id() % width) {
        const int left_in_block = blockDim.x * blockDim.y * blockDim.z - (thread_rank() - rank);
        size = ::min(::min(width, warpSize - first), left_in_block);
    }

    unsigned mask() const { return ~0u >> (warpSize - size) << first; }

    // One's own value, if there is no such rank.
    template <class Ty> Ty from(int source, Ty value) const {
        return read_lane(mask(), value, first + (source >= 0 && source < size ? source : rank));
    }

    // The total of the ranks from the caller's up to `end`, which is left out.
    template <class Ty, class Op> Ty reduce(Ty value, Op& op, int end) const {
        for (int gap = 1; gap < size; gap *= 2) {
            Ty later = from(rank + gap, value);
            if (rank + gap < ::min(end, size)) value = op(value, later);
        }
        return value;
    }

    template <class Ty, class Op> Ty inclusive_scan(Ty value, Op& op) const {
        for (int gap = 1; gap < size; gap *= 2) {
            Ty earlier = from(rank - gap, value);
            if (rank >= gap) value = op(earlier, value);
        }
        return value;
    }
};

}  // namespace cubepack::cpu

#endif
