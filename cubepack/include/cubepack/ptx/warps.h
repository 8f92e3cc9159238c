// Barriers and warp operations. Each lane brings a record, and one resolver call fills in all the results.
#ifndef CUBEPACK_PTX_WARPS_H
#define CUBEPACK_PTX_WARPS_H

#include "cubepack/ptx/threads.h"

namespace cubepack::ptx {

constexpr u32 whole_warp = ~0u;

// Gives the number of true votes. With no number of threads, all that are alive take part.
CUBEPACK_PTX_APART u32 barrier(Thread& t, u32 name, u32 threads, bool waits, bool vote, u32 site) {
    if (name >= cpu::named_barrier_count) fail(t, "a block has 16 barriers, so there is no barrier %u", name);
    if (threads % 32) fail(t, "a barrier is for whole warps, and not for %u threads", threads);
    Host* host = t.host;
    u32 votes;
    ++t.waits;
    enter_site(site);
    if (name || threads || !waits) {
        votes = host->services->named_barrier(host, name, threads, waits, vote);
    } else {
        host->pending_votes += vote;
        host->services->block_barrier(host);
        votes = host->votes;
    }
    leave_site();
    return votes;
}

CUBEPACK_PTX_APART void meet(Thread& t, u32 mask, u32 site, cpu::Resolver resolver, void* record) {
    enter_site(site);
    t.host->services->warp_barrier(t.host, mask, resolver, record);
    leave_site();
}

// Of the warp operations, only this one orders memory.
inline void sync_warp(Thread& t, u32 mask, u32 site) { ++t.waits, meet(t, mask, site, nullptr, nullptr); }

// Gives the depth that the position had.
template <u32 length> inline u32 extend_position(Thread& t, const u64 (&within)[length]) {
    const u32 depth = t.depth;
    for (u32 k = 0; k < length && t.depth < longest_position; ++k) t.position[t.depth++] = within[k];
    return depth;
}

// Waits for the lanes that have not come so far, and gives those that are at this very place.
template <u32 length> CUBEPACK_PTX_APART u32 keep_step(Thread& t, const u64 (&within)[length]) {
    const u32 depth = extend_position(t, within);
    const u32 lanes = t.host->services->keep_step(t.host, t.position, t.depth);
    t.depth = depth;
    return lanes;
}

struct Lane {
    u64 value;
    u32 source, result, present;
};

template <class Record = Lane> CUBEPACK_PTX_INLINE Record& lowest(void* const* records, u32 lanes) {
    return *static_cast<Record*>(records[__builtin_ctz(lanes)]);
}

enum class Shuffle { up, down, bfly, idx };

struct Shuffled {
    u32 value;
    bool in_range;
};

inline void resolve_shuffle(void* const* records, u32 lanes) {
    for (u32 rest = lanes; rest; rest &= rest - 1) {
        Lane& own = lowest(records, rest);
        const u32 source = lanes & 1u << own.source;
        own.result = source ? lowest(records, source).value : 0;
    }
}

CUBEPACK_PTX_APART Shuffled shuffle(Thread& t, u32 mask, u32 site, Shuffle mode, u32 value, u32 operand, u32 limits) {
    const int lane = t.lane, amount = operand & 31, segment = limits >> 8 & 31;
    const int first = lane & segment, bound = first | (limits & 31 & ~segment);
    const int sources[] = {lane - amount, lane + amount, lane ^ amount, first | (amount & ~segment)};
    const int source = sources[int(mode)];
    const bool in_range = mode == Shuffle::up ? source >= bound : source <= bound;
    Lane own{value, u32(in_range ? source : lane)};
    meet(t, mask, site, resolve_shuffle, &own);
    return {own.result, in_range};
}

struct Match {
    u32 same, present;  // the lanes that brought this one's value, and all that came
};

// The two kinds differ only in their addresses, by which the scheduler tells a vote from a match.
template <bool is_vote> void resolve_match(void* const* records, u32 lanes) {
    for (u32 unmatched = lanes; unmatched;) {
        const u64 value = lowest(records, unmatched).value;
        u32 same = 0;
        for (u32 rest = unmatched; rest; rest &= rest - 1)
            if (lowest(records, rest).value == value) same |= rest & -rest;
        for (u32 rest = same; rest; rest &= rest - 1)
            lowest(records, rest).result = same, lowest(records, rest).present = lanes;
        unmatched &= ~same;
    }
}

template <bool is_vote = false> inline Match match(Thread& t, u32 mask, u32 site, u64 value) {
    Lane own{value};
    meet(t, mask, site, resolve_match<is_vote>, &own);
    return {own.result, own.present};
}

inline Match ballot(Thread& t, u32 mask, u32 site, bool vote) { return match<true>(t, mask, site, vote); }

template <class Word> Word lanes_add(Word a, Word b) { return a + b; }
template <class Word> Word lanes_min(Word a, Word b) { return MIN(a, b); }
template <class Word> Word lanes_max(Word a, Word b) { return MAX(a, b); }
template <class Word> Word lanes_and(Word a, Word b) { return a & b; }
template <class Word> Word lanes_or(Word a, Word b) { return a | b; }
template <class Word> Word lanes_xor(Word a, Word b) { return a ^ b; }

template <class Word, Word (*combine)(Word, Word)> void resolve_reduction(void* const* records, u32 lanes) {
    Word total = lowest(records, lanes).value;
    for (u32 rest = lanes & (lanes - 1); rest; rest &= rest - 1) total = combine(total, lowest(records, rest).value);
    for (; lanes; lanes &= lanes - 1) lowest(records, lanes).result = total;
}

template <class Word, Word (*combine)(Word, Word)> inline u32 reduce(Thread& t, u32 mask, u32 site, u32 value) {
    Lane own{value};
    meet(t, mask, site, resolve_reduction<Word, combine>, &own);
    return own.result;
}

}  // namespace cubepack::ptx

#endif
