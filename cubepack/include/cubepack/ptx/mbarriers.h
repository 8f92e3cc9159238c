// The mbarrier instructions.
#ifndef CUBEPACK_PTX_MBARRIERS_H
#define CUBEPACK_PTX_MBARRIERS_H

#include "cubepack/ptx/backlog.h"

namespace cubepack::ptx {

constexpr u32 most_arrivals = (1 << 20) - 1;

struct FoundBarrier {
    Backlog& backlog;  // of the block that it is in
    Barrier& barrier;
};

inline u32 rank_of_barrier(const Thread& t, u64 address, u32 site) {
    const u32 rank = rank_holding(t, address);
    if (rank == cluster_size(t) || address % 8)
        refuse(t, "misaligned", site, "an mbarrier must be in shared memory, and aligned to %d bytes", 8);
    return rank;
}

// Null if that block is not running.
inline Backlog* backlog_of(const Thread& t, u32 rank) {
    Host* host = rank == own_rank(t) ? t.host : t.host->services->cluster_host(t.host, rank);
    return static_cast<Backlog*>(host->block_state);
}

// Whether an mbarrier's block has ended. A card lets a last arrival there pass, and kernels count on that, so it is
// dropped. It is still a mistake, which the sanitizer reports.
inline bool is_gone(const Thread& t, u64 address, u32 site) {
    if (backlog_of(t, rank_of_barrier(t, address, site))) return false;
    if constexpr (checked) cubepack_hooks->mbarrier(pointer_to(address), BarrierEvent::touch, caller_at(site));
    return true;
}

// Of a block that is running. It also tells the sanitizer of the event, which may say first what is wrong.
CUBEPACK_PTX_APART FoundBarrier find_barrier(Thread& t, u64 address, BarrierEvent event, u32 site) {
    const u32 rank = rank_of_barrier(t, address, site);
    ++t.waits;
    if constexpr (checked) cubepack_hooks->mbarrier(pointer_to(address), event, caller_at(site));
    Backlog* backlog = backlog_of(t, rank);
    const u64 number = *static_cast<u64*>(pointer_to(address));
    if (number >= backlog->barrier_count || backlog->barriers[number].address != address)
        refuse(t, "barrier", site, "the mbarrier at shared address %u is not initialized, or has been overwritten",
               u32(address - window_of(t, rank)));
    return {*backlog, backlog->barriers[number]};
}

inline void check_own(const Thread& t, u64 address, u32 site) {
    if (rank_of_barrier(t, address, site) != own_rank(t))
        refuse(t, "barrier", site, "only a block's own threads may %s its mbarrier", "initialize or wait for");
}

CUBEPACK_PTX_APART void initialize_barrier(Thread& t, u64 address, u32 count, u32 site) {
    check_own(t, address, site);
    if (count - 1 >= most_arrivals) refuse(t, "barrier", site, "an mbarrier cannot count %u arrivals", count);
    Backlog& backlog = backlog_of(t);
    u32 number = 0;
    while (number < backlog.barrier_count && backlog.barriers[number].address != address) ++number;
    if (number == backlog.barrier_count)
        for (number = 0; number < backlog.barrier_count && backlog.barriers[number].address;) ++number;
    if (number == most_barriers) fail(t, "on the CPU a block can have at most %u mbarriers", most_barriers);
    backlog.barrier_count = MAX(backlog.barrier_count, number + 1);
    backlog.barriers[number] = {0, count, count, address, 0, 0};
    backlog.barriers[number].tell(BarrierEvent::initialize, site);
    *static_cast<u64*>(pointer_to(address)) = number;
    ++t.host->progress;
}

inline void invalidate_barrier(Thread& t, u64 address, u32 site) {
    const auto [backlog, barrier] = find_barrier(t, address, BarrierEvent::touch, site);
    backlog.finish_phase(barrier);
    barrier.address = 0;
}

inline void count_bytes(Thread& t, u64 address, u32 expected, u32 delivered, u32 site) {
    if (is_gone(t, address, site)) return;
    const auto [backlog, barrier] = find_barrier(t, address, BarrierEvent::touch, site);
    barrier.bytes_expected += expected, barrier.bytes_delivered += delivered;
    barrier.settle(t.host, site);
}

// Gives a token: the phase, and the arrivals that were pending. One that `drops` is not expected again.
CUBEPACK_PTX_APART u64 arrive(Thread& t, u64 address, u32 count, u32 bytes, bool drops, u32 site) {
    if (is_gone(t, address, site)) return 0;
    const auto [backlog, barrier] = find_barrier(t, address, BarrierEvent::touch, site);
    if (count > barrier.pending) backlog.finish_phase(barrier);  // then it is meant for the next one
    if (count > barrier.pending)
        refuse(t, "barrier", site,
               "too many arrive at an mbarrier: phase %u has %u of its %u arrivals pending, with %lld bytes expected "
               "and %lld delivered",
               barrier.phase, barrier.pending, barrier.expected, barrier.bytes_expected, barrier.bytes_delivered);
    barrier.tell(BarrierEvent::arrive, site);
    const u64 token = u64(barrier.phase) << 32 | barrier.pending;
    barrier.bytes_expected += bytes, barrier.pending -= count, barrier.expected -= drops ? count : 0;
    barrier.settle(t.host, site);
    return token;
}

inline void describe_barrier(const unsigned* phase, char* text, unsigned room) {
    const Barrier& barrier = *reinterpret_cast<const Barrier*>(phase);
    snprintf(text, room, "phase %u of an mbarrier, which has %u of its %u arrivals pending, %lld bytes expected and "
             "%lld delivered", barrier.phase, barrier.pending, barrier.expected, barrier.bytes_expected,
             barrier.bytes_delivered);
}

// Whether the phase of this parity is over. Before it says no, all else that can happen does.
CUBEPACK_PTX_APART bool test_barrier(Thread& t, u64 address, u32 parity, u32 site) {
    check_own(t, address, site);
    const auto [backlog, barrier] = find_barrier(t, address, BarrierEvent::touch, site);
    if (barrier.phase % 2 == parity % 2) {
        enter_site(site);
        t.host->services->poll(t.host, &barrier.phase, describe_barrier);
        leave_site();
    }
    if (barrier.phase % 2 == parity % 2) backlog.finish_phase(barrier);
    if (barrier.phase % 2 == parity % 2) return false;
    barrier.tell(BarrierEvent::pass, site);
    return true;
}

// cp.async.mbarrier.arrive
inline void arrive_after_copies(Thread& t, u64 address, bool adds_arrival, u32 site) {
    check_own(t, address, site);
    const auto [backlog, barrier] = find_barrier(t, address, BarrierEvent::touch, site);
    barrier.pending += adds_arrival;
    backlog.add({&barrier, t.host->services->mark_copies(t.host) + 1, site});
}

}  // namespace cubepack::ptx

#endif
