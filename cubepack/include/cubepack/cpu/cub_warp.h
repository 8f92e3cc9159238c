// CUB's operators, WarpReduce and WarpScan for the CPU.
#ifndef CUBEPACK_CPU_CUB_WARP_H
#define CUBEPACK_CPU_CUB_WARP_H

#include "cubepack/cpu/functors.h"
#include "cubepack/cpu/lane_group.h"

// The version that has both cub::Max and its successor, cuda::maximum.
#define CUB_VERSION 200800

namespace cub {

using Sum = cuda::std::plus<>;
using Max = cuda::maximum<>;
using Min = cuda::minimum<>;

template <class KeyType, class ValueType> struct KeyValuePair {
    using Key = KeyType;
    using Value = ValueType;
    Key key;
    Value value;

    KeyValuePair() = default;
    KeyValuePair(const Key& key, const Value& value) : key(key), value(value) {}
};

// Of two equal values, the lower key wins.
struct ArgMax {
    template <class Pair> Pair operator()(const Pair& a, const Pair& b) const {
        return b.value > a.value || (a.value == b.value && b.key < a.key) ? b : a;
    }
};

struct ArgMin {
    template <class Pair> Pair operator()(const Pair& a, const Pair& b) const {
        return b.value < a.value || (a.value == b.value && b.key < a.key) ? b : a;
    }
};

}  // namespace cub

namespace cubepack::cpu {

// Tells a scan's operator from its initial value, which come in the same place.
template <class Op, class Ty, class = void> constexpr bool combines = false;
template <class Op, class Ty>
constexpr bool combines<Op, Ty, decltype(void((*(Op*)nullptr)(*(Ty*)nullptr, *(Ty*)nullptr)))> = true;

template <class Ty, class Op> Ty fold(const Ty* items, int count, Op& op) {
    Ty total = items[0];
    for (int k = 1; k < count; ++k) total = op(total, items[k]);
    return total;
}

}  // namespace cubepack::cpu

namespace cub {

// The result is that of a group's first lane.
template <class Ty, int width = 32, int legacy_architecture = 0> class WarpReduce {
    static_assert(width >= 1 && width <= 32, "a logical warp has 1 to 32 threads");

public:
    struct TempStorage {};
    WarpReduce(TempStorage&) {}

    template <class Op> Ty Reduce(Ty input, Op op, int valid = width) { return lanes_.reduce(input, op, valid); }
    template <int count, class Op> Ty Reduce(const Ty (&inputs)[count], Op op) {
        return Reduce(cubepack::cpu::fold(inputs, count, op), op);
    }

#define CUBEPACK_NAMED(name)                                                            \
    Ty name(Ty input, int valid = width) { return Reduce(input, cub::name(), valid); } \
    template <int count> Ty name(const Ty (&inputs)[count]) { return Reduce(inputs, cub::name()); }
    CUBEPACK_NAMED(Sum) CUBEPACK_NAMED(Max) CUBEPACK_NAMED(Min)
#undef CUBEPACK_NAMED

    template <class Op> Ty HeadSegmentedReduce(Ty input, bool head, Op op) {
        return up_to_tail(input, flags(head) >> 1, op);
    }
    template <class Op> Ty TailSegmentedReduce(Ty input, bool tail, Op op) {
        return up_to_tail(input, flags(tail), op);
    }
    Ty HeadSegmentedSum(Ty input, bool head) { return HeadSegmentedReduce(input, head, cub::Sum()); }
    Ty TailSegmentedSum(Ty input, bool tail) { return TailSegmentedReduce(input, tail, cub::Sum()); }

private:
    // Bit 0 is the caller's.
    unsigned flags(bool flag) const { return __ballot_sync(lanes_.mask(), flag) >> cubepack::cpu::lane_id(); }

    template <class Op> Ty up_to_tail(Ty input, unsigned tails, Op op) {
        return Reduce(input, op, tails ? lanes_.rank + __ffs(tails) : width);
    }

    cubepack::cpu::LaneGroup lanes_{width};
};

template <class Ty, int width = 32, int legacy_architecture = 0> class WarpScan {
    static_assert(width >= 1 && width <= 32, "a logical warp has 1 to 32 threads");

public:
    struct TempStorage {};
    WarpScan(TempStorage&) {}

    // After the outputs come an optional initial value, the operator, and an optional place for the total.
    template <class Next, class... Rest> void Scan(Ty input, Ty& inclusive, Ty& exclusive, Next next, Rest&&... rest) {
        if constexpr (cubepack::cpu::combines<Next, Ty>) {
            inclusive = lanes_.inclusive_scan(input, next);
            exclusive = lanes_.from(lanes_.rank - 1, inclusive);
            ((rest = lanes_.from(lanes_.size - 1, inclusive)), ...);
        } else {
            scan_from(next, input, inclusive, exclusive, rest...);
        }
    }

    template <class... Rest> void InclusiveScan(Ty input, Ty& output, Rest&&... rest) {
        Ty unused = input;
        Scan(input, output, unused, rest...);
    }
    template <class... Rest> void ExclusiveScan(Ty input, Ty& output, Rest&&... rest) {
        Ty unused = input;
        Scan(input, unused, output, rest...);
    }
    template <class... Total> void InclusiveSum(Ty input, Ty& output, Total&... total) {
        InclusiveScan(input, output, Sum(), total...);
    }
    template <class... Total> void ExclusiveSum(Ty input, Ty& output, Total&... total) {
        ExclusiveScan(input, output, Ty{}, Sum(), total...);
    }

    Ty Broadcast(Ty input, unsigned source) { return lanes_.from(source, input); }

private:
    template <class Op, class... Total>
    void scan_from(Ty initial, Ty input, Ty& inclusive, Ty& exclusive, Op op, Total&... total) {
        Scan(input, inclusive, exclusive, op, total...);
        inclusive = op(initial, inclusive);
        exclusive = lanes_.rank ? Ty(op(initial, exclusive)) : initial;
    }

    cubepack::cpu::LaneGroup lanes_{width};
};

}  // namespace cub

#endif
