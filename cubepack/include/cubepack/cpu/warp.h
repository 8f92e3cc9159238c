// Shuffles, votes, matches and reductions. Each lane brings a record, and one resolver call fills in all
// the results once the last lane has arrived.
#ifndef CUBEPACK_CPU_WARP_H
#define CUBEPACK_CPU_WARP_H

#include "cubepack/cpu/barriers.h"
#include "cubepack/cpu/traits.h"

namespace cubepack::cpu {

struct LaneRecord {
    unsigned long long value, result;
    unsigned source_lane;
};

template <class Record = LaneRecord> __forceinline__ Record& lowest(void* const* records, unsigned lanes) {
    return *static_cast<Record*>(records[__builtin_ctz(lanes)]);
}

inline void give_all(void* const* records, unsigned lanes, unsigned long long result) {
    for (; lanes; lanes &= lanes - 1) lowest(records, lanes).result = result;
}

inline void resolve_shuffle(void* const* records, unsigned lanes) {
    for (unsigned rest = lanes; rest; rest &= rest - 1) {
        LaneRecord& record = lowest(records, rest);
        unsigned source = lanes & 1u << record.source_lane;
        record.result = source ? lowest(records, source).value : 0;
    }
}

inline unsigned lanes_holding(void* const* records, unsigned lanes, unsigned long long value) {
    unsigned found = 0;
    for (; lanes; lanes &= lanes - 1)
        if (lowest(records, lanes).value == value) found |= lanes & -lanes;
    return found;
}

inline void resolve_ballot(void* const* records, unsigned lanes) {
    give_all(records, lanes, lanes_holding(records, lanes, 1));
}

inline void resolve_match_any(void* const* records, unsigned lanes) {
    for (unsigned rest = lanes; rest; rest &= rest - 1)
        lowest(records, rest).result = lanes_holding(records, lanes, lowest(records, rest).value);
}

inline void resolve_all_equal(void* const* records, unsigned lanes) {
    give_all(records, lanes, lanes_holding(records, lanes, lowest(records, lanes).value) == lanes);
}

template <class Ty, Ty (*combine)(Ty, Ty)> void resolve_reduction(void* const* records, unsigned lanes) {
    Ty total = Ty(lowest(records, lanes).value);
    for (unsigned rest = lanes & (lanes - 1); rest; rest &= rest - 1)
        total = combine(total, Ty(lowest(records, rest).value));
    give_all(records, lanes, unsigned(total));
}

template <class Ty> Ty lane_add(Ty a, Ty b) { return Ty(unsigned(a) + unsigned(b)); }
template <class Ty> Ty lane_min(Ty a, Ty b) { return a < b ? a : b; }
template <class Ty> Ty lane_max(Ty a, Ty b) { return a > b ? a : b; }
template <class Ty> Ty lane_and(Ty a, Ty b) { return a & b; }
template <class Ty> Ty lane_or(Ty a, Ty b) { return a | b; }
template <class Ty> Ty lane_xor(Ty a, Ty b) { return a ^ b; }

template <class Result, class Ty>
__forceinline__ Result exchange(unsigned mask, Resolver resolver, Ty value, unsigned source_lane = 0) {
    LaneRecord record{0, 0, source_lane};
    __builtin_memcpy(&record.value, &value, sizeof value);
    warp_barrier(mask, resolver, &record);
    Result result;
    __builtin_memcpy(static_cast<void*>(&result), &record.result, sizeof result);
    return result;
}

// Source lanes, as PTX's shfl defines them: only five bits of the operand count, and a lane whose
// source is out of range keeps its own value.
inline unsigned lane_at(unsigned index, unsigned width) {
    return ((lane_id() & -width) | (index & (width - 1))) % 32;
}

inline unsigned lane_below(unsigned delta, unsigned width) {
    unsigned lane = lane_id();
    return (lane & (width - 1)) >= delta % 32 ? lane - delta % 32 : lane;
}

inline unsigned lane_above(unsigned delta, unsigned width) {
    unsigned lane = lane_id();
    return (lane & (width - 1)) + delta % 32 < width ? (lane + delta) % 32 : lane;
}

inline unsigned lane_across(unsigned lane_mask, unsigned width) {
    unsigned lane = lane_id(), source = lane ^ lane_mask % 32;
    return source <= (lane | (width - 1)) ? source : lane;
}

}  // namespace cubepack::cpu

#define CUBEPACK_SHUFFLE(name, T, Operand, source)                                     \
    inline T name(unsigned mask, T value, Operand operand, int width = warpSize) {     \
        return cubepack::cpu::exchange<T>(mask, cubepack::cpu::resolve_shuffle, value, \
                                          cubepack::cpu::source(operand, width));      \
    }

#define CUBEPACK_SHUFFLES(T)                                    \
    CUBEPACK_SHUFFLE(__shfl_sync, T, int, lane_at)              \
    CUBEPACK_SHUFFLE(__shfl_up_sync, T, unsigned, lane_below)   \
    CUBEPACK_SHUFFLE(__shfl_down_sync, T, unsigned, lane_above) \
    CUBEPACK_SHUFFLE(__shfl_xor_sync, T, int, lane_across)

#define CUBEPACK_WARP_TYPE(T)                                                                     \
    CUBEPACK_SHUFFLES(T)                                                                          \
    inline unsigned __match_any_sync(unsigned mask, T value) {                                    \
        return cubepack::cpu::exchange<unsigned>(mask, cubepack::cpu::resolve_match_any, value);  \
    }                                                                                             \
    inline unsigned __match_all_sync(unsigned mask, T value, int* all_equal) {                    \
        *all_equal = cubepack::cpu::exchange<int>(mask, cubepack::cpu::resolve_all_equal, value); \
        return *all_equal ? mask : 0;                                                             \
    }

CUBEPACK_WARP_TYPE(int)
CUBEPACK_WARP_TYPE(unsigned)
CUBEPACK_WARP_TYPE(long)
CUBEPACK_WARP_TYPE(unsigned long)
CUBEPACK_WARP_TYPE(long long)
CUBEPACK_WARP_TYPE(unsigned long long)
CUBEPACK_WARP_TYPE(float)
CUBEPACK_WARP_TYPE(double)
#undef CUBEPACK_WARP_TYPE

#define CUBEPACK_REDUCTION(op, T)                                                         \
    inline T __reduce_##op##_sync(unsigned mask, T value) {                               \
        auto resolver = cubepack::cpu::resolve_reduction<T, cubepack::cpu::lane_##op<T>>; \
        return cubepack::cpu::exchange<T>(mask, resolver, value);                         \
    }

CUBEPACK_REDUCTION(add, int)
CUBEPACK_REDUCTION(min, int)
CUBEPACK_REDUCTION(max, int)
CUBEPACK_REDUCTION(add, unsigned)
CUBEPACK_REDUCTION(min, unsigned)
CUBEPACK_REDUCTION(max, unsigned)
CUBEPACK_REDUCTION(and, unsigned)
CUBEPACK_REDUCTION(or, unsigned)
CUBEPACK_REDUCTION(xor, unsigned)
#undef CUBEPACK_REDUCTION

inline unsigned __ballot_sync(unsigned mask, int predicate) {
    return cubepack::cpu::exchange<unsigned>(mask, cubepack::cpu::resolve_ballot, int(predicate != 0));
}

inline int __any_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }
inline int __all_sync(unsigned mask, int predicate) { return __ballot_sync(mask, !predicate) == 0; }

inline int __uni_sync(unsigned mask, int predicate) {
    return cubepack::cpu::exchange<int>(mask, cubepack::cpu::resolve_all_equal, int(predicate != 0));
}

// Always inlined, because the runtime groups lanes by the address they call from.
__forceinline__ unsigned __activemask() {
    cubepack::cpu::Suspension suspension;
    return cubepack::cpu::host->services->active_mask(cubepack::cpu::host);
}

#endif
