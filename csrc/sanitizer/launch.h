// One instrumented launch. accesses.cpp turns its hooks into events for the checkers, waits.cpp stands between the
// kernel and the scheduler, asynchrony.cpp follows copies and mbarriers, and launch.cpp runs it.
#pragma once

#include <stdexcept>

#include "inlining.h"
#include "../../cubepack/include/cubepack/cpu/sanitizer_abi.h"
#include "../cpu_copies.h"
#include "../cpu_gang.h"
#include "../cpu_runner.h"
#include "../cpu_stacks.h"
#include "bounds.h"
#include "previous.h"
#include "profile.h"
#include "races.h"

namespace cubepack::sanitizer {

// The two accesses of an asynchronous copy. One that the race checker does not follow has no size.
struct WatchedCopy {
    Event read, write;
};

// A thread's volatile reads of one address.
struct Polls {
    uint32_t first_site, count;
};

struct Thread {
    enum State { RUNNING, AT_BARRIER, AT_NAMED_BARRIER, IN_WARP_OPERATION, ENDED };

    State state = RUNNING;
    uint32_t calls = Sites::root;  // the site that called the function it is in
    std::vector<uint32_t> returns;  // the sites of those that it has taken since its last block barrier, sorted
    // Where it waits.
    uint32_t wait_site = Sites::root;
    int barrier_number = 0;
    unsigned mask = 0;
    cpu::Resolver resolver = nullptr;
    void* record = nullptr;
    // Its last plain read, which an atomicCAS may show to have been a guess.
    size_t read_address = 0;
    uint32_t read_site = Sites::root;
    Event last_atomic{};
    uint32_t atomic_count = 0;
    std::map<size_t, Polls> polls;  // by address, since its last volatile write or block barrier
    cpu::PendingCopies<WatchedCopy> copies;
    Access tracked_copies{};  // the latest of its copies that an mbarrier has taken over
    uint32_t cluster_arrivals = 0, cluster_waits = 0;
    bool has_awaited = false;  // the previous launch
};

// One of those that are alive at once.
struct Block {
    cpu::Runner* runner;
    std::vector<Thread> threads;
    Extent own_stack, stacks;  // of its operating-system thread, and of its CUDA threads
    size_t thread_index;       // as in the Request
    uint32_t first_thread, grid_syncs;
    Witness exit;
};

// What has come to an mbarrier, in all its phases so far, and in those that are complete.
struct Arrivals {
    Past open, complete;
};

struct Launch final : cpu::Supervisor {
    Launch(const CpuJob& job, const Request& request, int (*interrupted)(), Outcome& outcome);

    void run();
    bool may_go_on(const cpu::Runner&) override;
    void warp_arrives(unsigned barrier, unsigned warp, unsigned lanes) override;
    void barrier_opens(unsigned barrier, unsigned warps) override;

    bool joins_gang(cpu::Runner&) override;
    void block_starts(cpu::Runner&, long long index) override;
    void block_resumes(cpu::Runner&) override;
    void block_ends(cpu::Runner&) override;
    void waits_in_vain(const cpu::Runner&, unsigned rank) override;

    unsigned rank() const { return thread - block->threads.data(); }
    unsigned member() const { return block->runner->member; }
    // The place in the gang of the first block of the running one's cluster.
    unsigned cluster_start() const { return member() - member() % gang.shape.cluster_size; }
    void switch_to(unsigned rank) { thread = &block->threads[rank], order.switch_to(rank); }
    // After a wait, during which other threads have run.
    void resume(unsigned rank);
    Witness witness(const void* caller, const char* action) {
        return {order.thread(), sites.at(caller, thread->calls).site, action};
    }

    // The event of an access, once Bounds has seen it. It has no size if it is private or must not happen.
    INLINE Event admit(Plane plane, const void* pointer, size_t size, const void* caller, bool uses_value) {
        Sites::Recent& place = sites.at(caller, thread->calls);
        Event event{plane, uses_value, reinterpret_cast<size_t>(pointer), size, order.thread(), place.site,
                    place.region};
        if (event.writes()) races.settle();
        const bool allowed = bounds.see(event);
        if (event.region != place.region) place.region = event.region, place.size = 0;
        if (!allowed) stopped = true;
        if (!allowed || event.region->space == PRIVATE) return {};
        if (event.writes()) event.region->written = true;
        if (previous.is_running() && !thread->has_awaited) thread->has_awaited = previous.see(event);
        return event;
    }

    // Tells every checker of an access by the running thread, and returns the event as `admit` does.
    template <Plane plane>
    INLINE Event announce(const void* pointer, size_t size, const void* caller, bool uses_value) {
        const Event event = admit(plane, pointer, size, caller, uses_value);
        if (!event.size) return event;
        races.see<plane>(event);
        if (profiling) profile.see(event);
        return event;
    }

    // Abandons the kernel's frames and the caller's, so no object with a destructor may be alive in them.
    [[noreturn]] void stop();
    // Lets other threads, and Ctrl-C, have a turn while this one spins.
    void yield();
    void report_deadlock();

    const cpu::Stacks::Hold hold;
    const Request& request;
    Outcome& outcome;
    const unsigned block_size;
    Thread* thread;
    Block* block;
    Extent stacks{};  // of the running block's threads
    Order order;
    Shadow shadow;
    Streams streams;
    Findings findings;
    Bounds bounds;
    Races races;
    Previous previous;
    Profile profile;
    Sites sites;
    std::deque<Block> blocks;
    std::map<void*, bool> heap;  // what the kernel has allocated, and whether it has freed that
    std::set<uint32_t> delayed_flags;  // the sites of those that were held back once
    std::map<const void*, Arrivals> mbarriers;
    // What has come to the barriers that span blocks, in the even and the odd phases: each cluster's, and the grid's.
    std::map<std::pair<unsigned, bool>, Past> cluster_arrivals;
    Past grid_arrivals[2];
    std::vector<Witness> waiting_in_vain;
    cpu::ThreadMain thread_main = nullptr;
    bool profiling, stopped = false, any_async_work = false;
    std::atomic<bool> was_interrupted{false};
    int (*const interrupted)();
    long long polled_ns = 0;
    size_t first_origin = 0;
    const void* first_frame;
    cpu::Services services;
    cpu::Runner first_runner;
    cpu::Gang gang;
};

extern __thread Launch* running __attribute__((tls_model("initial-exec")));
extern const Hooks hooks;

cpu::Services watched_services();

// The Services and Hooks of the same names.
void copy_async(cpu::Host*, void* to, const void* from, unsigned bytes, unsigned bytes_read);
void commit_copies(cpu::Host*);
void wait_for_copies(cpu::Host*, unsigned groups_left);
unsigned long long mark_copies(cpu::Host*);
void complete_copies(cpu::Host*, unsigned long long mark, const void* mbarrier);
void mbarrier(const void* address, Mbarrier step, const void* caller);
void async_access(const AsyncWork& work, const void* address, size_t size, AsyncWork::Use use, const void* caller);
void async_done(const AsyncWork& work, const void* mbarrier);
void proxy_fence();

// Does `work` for the running launch, if any. No exception may pass through the kernel's frames.
template <class Work> inline INLINE void with_launch(Work work) {
    Launch* launch = running;
    if (!launch) return;
    try {
        work(*launch);
    } catch (const std::exception&) {
        launch->stopped = launch->outcome.too_large = true;
    }
    if (launch->stopped) launch->stop();
}

}  // namespace cubepack::sanitizer
