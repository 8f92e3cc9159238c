// What the scheduler knows of a block's threads, its warps and their waits.
#pragma once

#include <stdio.h>

#include <algorithm>

#include "cpu_gang.h"
#include "fibers.h"

namespace cubepack::cpu {

constexpr unsigned max_threads = 1024, warp_size = 32;

struct Fiber {
    void* context;
    Fiber* next;
    unsigned index[3];
    unsigned rank;  // linear, in the block
    unsigned cluster_arrivals, cluster_waits;
};

class Queue {
public:
    void clear() { head_ = nullptr, tail_ = &head_; }
    bool empty() const { return !head_; }
    const Fiber* first() const { return head_; }

    void push(Fiber* fiber) {
        fiber->next = nullptr;
        *tail_ = fiber;
        tail_ = &fiber->next;
    }

    Fiber* pop() {
        Fiber* fiber = head_;
        head_ = fiber->next;
        if (!head_) tail_ = &head_;
        return fiber;
    }

    void take_all(Queue& other) {
        if (other.empty()) return;
        *tail_ = other.head_;
        tail_ = other.tail_;
        other.clear();
    }

private:
    Fiber* head_;
    Fiber** tail_;
};

struct Warp {
    unsigned alive, waiting, asking_active_mask, stepping, parked;  // sets of lanes; the last is at a named barrier
    unsigned steps_apart;  // in a row, that only some of the stepping lanes took
    unsigned votes;        // at the named barrier that it passed last
    unsigned masks[warp_size];
    Resolver resolvers[warp_size];
    void* records[warp_size];  // for __activemask, the call site; for a step, its Place
};

struct Place {
    const unsigned long long* words;
    unsigned length;

    bool operator<(const Place& other) const {
        return std::lexicographical_compare(words, words + length, other.words, other.words + other.length);
    }
};

struct Poll {
    const unsigned* word;
    unsigned seen;
    Describer describe;
};

inline void describe_wide_barrier(const unsigned* phase, char* text, unsigned room, const char* format) {
    const WideBarrier& barrier = *reinterpret_cast<const WideBarrier*>(phase);
    snprintf(text, room, format, barrier.arrived, barrier.expected);
}

inline void describe_cluster(const unsigned* phase, char* text, unsigned room) {
    describe_wide_barrier(phase, text, room, "the cluster's barrier, where %u of %u threads have arrived");
}

inline void describe_grid(const unsigned* phase, char* text, unsigned room) {
    describe_wide_barrier(phase, text, room, "the grid's barrier, where %u of %u blocks have arrived");
}

struct NamedBarrier {
    unsigned threads;  // that it waits for, or 0 for all
    unsigned arrivals, votes;
    unsigned held;  // the set of warps that wait at it
};

// What a lane brings to a named barrier.
struct Arrival {
    Scheduler* scheduler;
    unsigned number, threads;
    bool waits, vote;
};

inline unsigned lowest_lane(unsigned lanes) { return __builtin_ctz(lanes); }

}  // namespace cubepack::cpu
