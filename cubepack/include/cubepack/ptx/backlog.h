// A block's mbarriers, and the work that has been started and not yet done.
//
// Work is done as late as it may be: by the wait that needs it, when the block ends, or when the list is full. The
// blocks of a cluster never run at the same time, so one may change another's backlog.
#ifndef CUBEPACK_PTX_BACKLOG_H
#define CUBEPACK_PTX_BACKLOG_H

#include "cubepack/ptx/clusters.h"
#include "cubepack/ptx/transfers.h"

namespace cubepack::ptx {

using sanitizer::AsyncWork;
using BarrierEvent = sanitizer::Mbarrier;

constexpr u32 most_barriers = 1024, most_work = 512, warpgroup_size = 128;

// The 8 bytes in shared memory only say which of these is theirs.
struct Barrier {
    u32 phase;  // first, since a poll knows a barrier by this word
    u32 expected, pending;
    u64 address;  // the host's, or 0 once it is invalid
    s64 bytes_expected, bytes_delivered;

    void tell(BarrierEvent event, u32 site) const {
        if constexpr (checked) cubepack_hooks->mbarrier(pointer_to(address), event, caller_at(site));
    }

    // After any change.
    void settle(Host* host, u32 site) {
        ++host->progress;
        if (pending || bytes_expected != bytes_delivered) return;
        ++phase, pending = expected, bytes_expected = bytes_delivered = 0;
        tell(BarrierEvent::flip, site);
    }
};

struct Work {
    Barrier* barrier;  // that it completes on, or null if it belongs to a thread's group
    u64 copies;        // if not 0, it is one more than the mark of some cp.async, and no transfer
    u32 site;
    AsyncWork name;
    Transfer transfer;
};

struct Warpgroup {
    u32 meetings, arrived;  // first, as for a barrier
    u32 announced, announced_by_warp[4];  // the number of wgmma instructions that the sanitizer knows of
};

struct Backlog {
    Host* host;
    u32 barrier_count, work_count, transfers_started;
    Warpgroup warpgroups[8];
    Barrier barriers[most_barriers];
    Work work[most_work];

    void start_block(Host* given) {
        host = given, host->block_state = this;
        barrier_count = work_count = transfers_started = 0;
        __builtin_memset(warpgroups, 0, sizeof warpgroups);
    }

    // Nobody can see an mbarrier any more, and the copies of cp.async have gone with their threads.
    void end_block() {
        for (u32 k = 0; k < work_count; ++k)
            if (!work[k].copies) work[k].transfer.carry_out();
        host->block_state = nullptr;
    }

    CUBEPACK_PTX_APART void add(const Work& started) {
        if (work_count == most_work) finish(most_work / 4, [](const Work&) { return true; });
        work[work_count++] = started;
        ++host->progress;
    }

    // Does at most `count` pieces of the work that is `wanted`, the oldest first.
    template <class Wanted> void finish(u32 count, Wanted wanted) {
        u32 kept = 0;
        for (u32 k = 0; k < work_count; ++k) {
            if (count && wanted(work[k])) --count, carry_out(work[k]);
            else if (kept++ != k) work[kept - 1] = work[k];
        }
        work_count = kept;
    }

    CUBEPACK_PTX_APART void finish_phase(Barrier& barrier) {
        const u32 phase = barrier.phase;
        finish(most_work, [&](const Work& each) { return each.barrier == &barrier && barrier.phase == phase; });
    }

    CUBEPACK_PTX_APART void carry_out(const Work& piece) {
        Barrier* barrier = piece.barrier;
        if (piece.copies) {
            host->services->complete_copies(host, piece.copies - 1, pointer_to(barrier->address));
            barrier->pending -= barrier->pending != 0;
        } else {
            piece.transfer.carry_out();
            if (!barrier) return;
            if constexpr (checked) cubepack_hooks->async_done(piece.name, pointer_to(barrier->address));
            barrier->bytes_delivered += piece.transfer.bytes;
        }
        barrier->settle(host, piece.site);
    }
};

inline Backlog& backlog_of(const Thread& t) { return *static_cast<Backlog*>(t.host->block_state); }

// A mistake that a card would answer with a fault or a hang. To the sanitizer it is a finding of this kind.
template <class... Values>
[[noreturn, gnu::cold]] void refuse(const Thread& t, const char* kind, u32 site, const char* format, Values... values) {
    char text[200];
    snprintf(text, sizeof text, format, values...);
    if constexpr (checked) cubepack_hooks->refuse(kind, text, caller_at(site));
    fail(t, "%s", text);
}

}  // namespace cubepack::ptx

#endif
