// cooperative_groups/reduce.h, scan.h and memcpy_async.h for the CPU.
#ifndef CUBEPACK_CPU_GROUP_ALGORITHMS_H
#define CUBEPACK_CPU_GROUP_ALGORITHMS_H

#include "cubepack/cpu/cooperative_groups.h"
#include "cubepack/cpu/functors.h"

namespace cooperative_groups {

template <class Ty> struct plus : cuda::std::plus<Ty> {};
template <class Ty> struct less : cuda::minimum<Ty> {};
template <class Ty> struct greater : cuda::maximum<Ty> {};
template <class Ty> struct bit_and : cuda::std::bit_and<Ty> {};
template <class Ty> struct bit_or : cuda::std::bit_or<Ty> {};
template <class Ty> struct bit_xor : cuda::std::bit_xor<Ty> {};

template <unsigned Size, class Parent, class Ty, class Op>
Ty reduce(const thread_block_tile<Size, Parent>&, Ty value, Op op) {
    const cubepack::cpu::LaneGroup lanes(Size);
    return lanes.from(0, lanes.reduce(value, op, Size));
}

template <unsigned Size, class Parent, class Ty, class Op = plus<Ty>>
Ty inclusive_scan(const thread_block_tile<Size, Parent>&, Ty value, Op op = {}) {
    return cubepack::cpu::LaneGroup(Size).inclusive_scan(value, op);
}

template <unsigned Size, class Parent, class Ty, class Op = plus<Ty>>
Ty exclusive_scan(const thread_block_tile<Size, Parent>& tile, Ty value, Op op = {}) {
    const Ty before = tile.shfl_up(inclusive_scan(tile, value, op), 1);
    return tile.thread_rank() ? before : Ty{};
}

// The group's threads share the copy, which is whole only after wait().
template <class Group, class Ty> void memcpy_async(const Group& group, Ty* to, const Ty* from, size_t bytes) {
    for (size_t at = group.thread_rank(); at < bytes; at += group.size())
        reinterpret_cast<char*>(to)[at] = reinterpret_cast<const char*>(from)[at];
}

template <class Group, class Ty>
void memcpy_async(const Group& group, Ty* to, size_t room, const Ty* from, size_t count) {
    memcpy_async(group, to, from, ::min(room, count) * sizeof(Ty));
}

template <class Group> void wait(const Group& group) { group.sync(); }
template <unsigned stages, class Group> void wait_prior(const Group& group) { group.sync(); }

}  // namespace cooperative_groups

#endif
