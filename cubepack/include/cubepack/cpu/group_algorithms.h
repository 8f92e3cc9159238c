// cooperative_groups/reduce.h, scan.h and memcpy_async.h for the CPU.
#ifndef CUBEPACK_CPU_GROUP_ALGORITHMS_H
#define CUBEPACK_CPU_GROUP_ALGORITHMS_H

#include "cubepack/cpu/cooperative_groups.h"
#include "cubepack/cpu/functors.h"
#include "cubepack/cpu/pipeline.h"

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
    if (lanes.size < int(Size)) return lanes.from(0, lanes.reduce(value, op, Size));
    // In CUDA's own order, which decides how sums round and what becomes of a NaN.
    for (int gap = Size / 2; gap; gap /= 2) value = op(value, lanes.from(lanes.rank ^ gap, value));
    return value;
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

// The group's threads share the copy, and each commits its part. Only one from global to shared memory is asynchronous.
template <class Group, class Ty> void memcpy_async(const Group& group, Ty* to, const Ty* from, size_t bytes) {
    using cubepack::cpu::host;
    const bool is_async = host->services->is_shared(host, to) && !host->services->is_shared(host, from);
    const size_t alignments = size_t(to) | size_t(from) | bytes | 16, piece = alignments & -alignments;
    for (size_t at = group.thread_rank() * piece; at < bytes; at += group.size() * piece) {
        if (is_async) cubepack::cpu::copy_async((char*)to + at, (const char*)from + at, piece, piece);
        else memcpy((char*)to + at, (const char*)from + at, piece);
    }
    __pipeline_commit();
}

template <class Group, class Ty>
void memcpy_async(const Group& group, Ty* to, size_t room, const Ty* from, size_t count) {
    memcpy_async(group, to, from, ::min(room, count) * sizeof(Ty));
}

template <unsigned stages, class Group> void wait_prior(const Group& group) {
    __pipeline_wait_prior(stages);
    group.sync();
}

template <class Group> void wait(const Group& group) { wait_prior<0>(group); }

}  // namespace cooperative_groups

#endif
