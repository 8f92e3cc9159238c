// Work that goes on behind its thread's back, and the mbarriers that tell when it is done.
#include <utility>

#include "launch.h"

namespace cubepack::sanitizer {
namespace {

Access agent_of(Launch& launch, const AsyncWork& work) {
    launch.any_async_work = true;
    launch.order.use_clocks();
    return launch.streams.agent_of(work, launch.cluster_start() + work.block, launch.order.thread());
}

}  // namespace

// It is carried out at once, so that what it stores can be compared. Until its wait, nothing may tell.
void copy_async(cpu::Host*, void* to, const void* from, unsigned bytes, unsigned bytes_read) {
    const void* caller = __builtin_return_address(0);
    WatchedCopy copy{};
    with_launch([&](Launch& launch) {
        if (bytes_read) copy.read = launch.announce<READS>(from, bytes_read, caller, true);
    });
    with_launch([&](Launch& launch) { copy.write = launch.announce<WRITES>(to, bytes, caller, false); });
    cpu::Copy{to, from, bytes, bytes_read}.carry_out();
    with_launch([&](Launch& launch) {
        launch.races.settle();
        launch.races.begin_copy(copy.read), launch.races.begin_copy(copy.write);
        launch.thread->copies.add(copy);
    });
}

void commit_copies(cpu::Host*) { running->thread->copies.commit(); }

// From here on they count as done by the thread that waited, so others still need a barrier.
void wait_for_copies(cpu::Host*, unsigned groups_left) {
    with_launch([&](Launch& launch) {
        const Access waiter{launch.order.thread(), launch.order.now(), 0};
        launch.thread->copies.wait(groups_left, [&](const WatchedCopy& copy) {
            launch.races.end_copy(copy.read, waiter), launch.races.end_copy(copy.write, waiter);
        });
        if (launch.thread->tracked_copies.time) launch.order.learn_of(launch.thread->tracked_copies);
    });
}

unsigned long long mark_copies(cpu::Host*) { return 1ull * running->rank() << 32 | running->thread->copies.count(); }

void complete_copies(cpu::Host*, unsigned long long mark, const void* mbarrier) {
    with_launch([&](Launch& launch) {
        const unsigned rank = mark >> 32;
        const AsyncWork work{AsyncWork::tracked_copy, 0, rank, uint32_t(mark)};
        const Access agent = launch.streams.agent_of(work, launch.member(), launch.order.first_thread() + rank);
        Thread& owner = launch.block->threads[rank];
        owner.copies.complete(work.number, [&](const WatchedCopy& copy) {
            launch.races.end_copy(copy.read, agent), launch.races.end_copy(copy.write, agent);
        });
        owner.tracked_copies = agent;
        launch.mbarriers[mbarrier].open.seen.advance(agent.thread, agent.time);
    });
}

// Its initialization is a plain write and its uses are atomic, so a barrier must lie between them.
void mbarrier(const void* address, Mbarrier step, const void* caller) {
    with_launch([&](Launch& launch) {
        Arrivals& arrivals = launch.mbarriers[address];
        if (step == Mbarrier::flip) return void(arrivals.complete = arrivals.open);
        launch.races.note_mbarrier(reinterpret_cast<size_t>(address));
        const bool profiling = std::exchange(launch.profiling, false);
        if (step == Mbarrier::initialize) launch.announce<WRITES>(address, 8, caller, false), arrivals = {};
        else if (step == Mbarrier::arrive) launch.announce<ATOMIC_WRITES>(address, 8, caller, true);
        else launch.announce<ATOMIC_READS>(address, 8, caller, true);
        launch.profiling = profiling;
        if (step == Mbarrier::arrive) arrivals.open.join(launch.order.own_past());
        if (step == Mbarrier::pass) launch.order.learn(arrivals.complete);
    });
}

void async_access(const AsyncWork& work, const void* address, size_t size, AsyncWork::Use use, const void* caller) {
    with_launch([&](Launch& launch) {
        const Plane plane = use == AsyncWork::reads ? READS : use == AsyncWork::writes ? WRITES : ATOMIC_WRITES;
        const Access agent = agent_of(launch, work);
        launch.races.settle();
        if (const Event event = size ? launch.admit(plane, address, size, caller, plane == READS) : Event{}; event.size)
            launch.races.see_async(event, agent);
    });
}

void async_done(const AsyncWork& work, const void* mbarrier) {
    with_launch([&](Launch& launch) {
        const Access agent = agent_of(launch, work);
        if (mbarrier) launch.mbarriers[mbarrier].open.seen.advance(agent.thread, agent.time);
        else launch.order.learn_of(agent);
    });
}

void proxy_fence() {
    with_launch([](Launch& launch) { launch.order.pass_proxy_fence(); });
}

}  // namespace cubepack::sanitizer
