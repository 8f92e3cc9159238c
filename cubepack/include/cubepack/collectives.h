// Sums, extremes, reductions and scans over a warp or a block, on both back ends. Values are joined in the order of
// their threads, so an operation need only be associative. codegen/implicit.py names those that a source calls.
#ifndef CUBEPACK_COLLECTIVES_H
#define CUBEPACK_COLLECTIVES_H
#include "cubepack/words.h"

#define CUBEPACK_COLLECTIVE __device__ __forceinline__

// Never defined, so that a reduction fails to link if its code reaches a collective, and only then.
extern "C" __device__ void a_reduction_cannot_call_a_collective();

namespace cubepack { namespace collectives {

// The calling thread's place. A block's last warp may be short.
struct Place {
    unsigned warp, warps, lane, lanes, mask;

    CUBEPACK_COLLECTIVE Place() {
#ifdef cubepack_in_reduction
        a_reduction_cannot_call_a_collective();
#endif
        const unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
        const unsigned threads = blockDim.x * blockDim.y * blockDim.z;
        warp = thread / 32, warps = (threads + 31) / 32, lane = thread % 32;
        lanes = threads - warp * 32 < 32 ? threads - warp * 32 : 32;
        mask = ~0u >> (32 - lanes);
    }
};

struct Plus {
    template <class Value> CUBEPACK_COLLECTIVE Value operator()(Value a, Value b) const { return Value(a + b); }
};

template <class Value> CUBEPACK_COLLECTIVE auto is_nan(const Value& a, int) -> decltype(bool(a != a)) { return a != a; }
template <class Value> CUBEPACK_COLLECTIVE bool is_nan(const Value&, long) { return false; }

// A NaN loses to any number, as in CUDA's max and min.
template <bool Largest> struct Extreme {
    template <class Value> CUBEPACK_COLLECTIVE Value operator()(Value a, Value b) const {
        return (Largest ? a < b : b < a) || collectives::is_nan(a, 0) ? b : a;
    }
};

// The result is in lane 0.
template <class Value, class Join> CUBEPACK_COLLECTIVE Value join_lanes(Place place, Value value, Join join) {
#pragma unroll
    for (unsigned gap = 1; gap < 32; gap *= 2) {
        const bool joins = place.lane % (2 * gap) == 0 && place.lane + gap < place.lanes;
        const Value later = cubepack::value_in_lane(place.mask, value, joins ? place.lane + gap : place.lane);
        if (joins) value = join(value, later);
    }
    return value;
}

template <class Value> CUBEPACK_COLLECTIVE Value scan_lanes(Place place, Value value) {
#pragma unroll
    for (unsigned gap = 1; gap < 32; gap *= 2) {
        const Value earlier = cubepack::value_in_lane(place.mask, value, place.lane < gap ? 0 : place.lane - gap);
        if (place.lane >= gap) value = Plus()(earlier, value);
    }
    return value;
}

template <class Value> CUBEPACK_COLLECTIVE Value from_lane_before(Place place, Value value, Value in_first) {
    const Value before = cubepack::value_in_lane(place.mask, value, place.lane ? place.lane - 1 : 0);
    return place.lane ? before : in_first;
}

template <class Value> CUBEPACK_COLLECTIVE Words<Value>* warp_totals() {
    __shared__ Words<Value> totals[32];
    return totals;
}

// Joins the values that lane `holder` has in each of the first `count` warps. With a count of 0 it means nothing.
template <class Value, class Join>
CUBEPACK_COLLECTIVE Value join_warps(Place place, Value value, unsigned holder, unsigned count, Join join) {
    Words<Value>* const totals = warp_totals<Value>();
    if (place.lane == holder) totals[place.warp] = Words<Value>::of(value);
    __syncthreads();
    value = totals[0].into(value);
    for (unsigned warp = 1; warp < count; ++warp) value = join(value, totals[warp].into(value));
    __syncthreads();  // the next call writes them again
    return value;
}

template <class Value, class Join> CUBEPACK_COLLECTIVE Value warp_reduce(Value value, Join join) {
    const Place place;
    return cubepack::value_in_lane(place.mask, collectives::join_lanes(place, value, join), 0);
}

template <class Value, class Join> CUBEPACK_COLLECTIVE Value block_reduce(Value value, Join join) {
    const Place place;
    return collectives::join_warps(place, collectives::join_lanes(place, value, join), 0, place.warps, join);
}

template <bool WholeBlock, bool Inclusive, class Value> CUBEPACK_COLLECTIVE Value running_sum(Value value) {
    const Place place;
    Value before = Value();
    value = collectives::scan_lanes(place, value);
    if (WholeBlock) {
        const Value earlier_warps = collectives::join_warps(place, value, place.lanes - 1, place.warp, Plus());
        if (place.warp) before = earlier_warps, value = Plus()(before, value);
    }
    return Inclusive ? value : collectives::from_lane_before(place, value, before);
}

// A sum has the type of `value + value`, so that bools are counted.
#define CUBEPACK_COLLECTIVES_OF(scope, whole_block)                                                              \
    template <class Value> CUBEPACK_COLLECTIVE auto scope##_sum(Value value) -> decltype(value + value) {        \
        return collectives::scope##_reduce<decltype(value + value)>(value, Plus());                              \
    }                                                                                                            \
    template <class Value> CUBEPACK_COLLECTIVE Value scope##_max(Value value) {                                  \
        return collectives::scope##_reduce(value, Extreme<true>());                                              \
    }                                                                                                            \
    template <class Value> CUBEPACK_COLLECTIVE Value scope##_min(Value value) {                                  \
        return collectives::scope##_reduce(value, Extreme<false>());                                             \
    }                                                                                                            \
    template <class Value> CUBEPACK_COLLECTIVE auto scope##_inclusive_sum(Value value) -> decltype(value + value) { \
        return collectives::running_sum<whole_block, true, decltype(value + value)>(value);                      \
    }                                                                                                            \
    template <class Value> CUBEPACK_COLLECTIVE auto scope##_exclusive_sum(Value value) -> decltype(value + value) { \
        return collectives::running_sum<whole_block, false, decltype(value + value)>(value);                     \
    }
CUBEPACK_COLLECTIVES_OF(warp, false)
CUBEPACK_COLLECTIVES_OF(block, true)
#undef CUBEPACK_COLLECTIVES_OF

}}  // namespace cubepack::collectives

#undef CUBEPACK_COLLECTIVE
#endif
