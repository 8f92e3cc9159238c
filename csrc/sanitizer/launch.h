// One instrumented launch. accesses.cpp turns its hooks into events for the checkers, waits.cpp stands between the
// kernel and the scheduler, and launch.cpp runs it.
#pragma once

#include <stdexcept>

#include "inlining.h"
#include "../../cubepack/include/cubepack/cpu/sanitizer_abi.h"
#include "../cpu_copies.h"
#include "../cpu_runner.h"
#include "../cpu_stacks.h"
#include "bounds.h"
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
    std::vector<uint32_t> returns;  // the sites of those that it has taken since its last block barrier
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
};

struct Launch final : cpu::Supervisor {
    Launch(const CpuJob& job, const Request& request, int (*interrupted)(), Outcome& outcome);

    void run();
    bool may_go_on(const cpu::Runner&) override;
    void warp_arrives(unsigned barrier, unsigned warp, unsigned lanes) override;
    void barrier_opens(unsigned barrier, unsigned warps) override;

    unsigned rank() const { return thread - threads.data(); }
    void switch_to(unsigned rank) { thread = &threads[rank], order.switch_to(rank); }
    // After a wait, during which other threads have run.
    void resume(unsigned rank);
    Witness witness(const void* caller, const char* action) {
        return {order.thread(), sites.at(caller, thread->calls).site, action};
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
    Extent stacks{};  // of the threads
    Order order;
    Shadow shadow;
    Findings findings;
    Bounds bounds;
    Races races;
    Profile profile;
    Sites sites;
    std::vector<Thread> threads;
    std::map<void*, bool> heap;  // what the kernel has allocated, and whether it has freed that
    std::set<uint32_t> delayed_flags;  // the sites of those that were held back once
    cpu::ThreadMain thread_main = nullptr;
    bool profiling, stopped = false, was_interrupted = false;
    int (*const interrupted)();
    long long polled_ns = 0;
    cpu::Services services;
    cpu::Runner runner;
};

extern __thread Launch* running __attribute__((tls_model("initial-exec")));
extern const Hooks hooks;

cpu::Services watched_services();
// The Services of the same names, for a watched launch.
void copy_async(cpu::Host*, void* to, const void* from, unsigned bytes, unsigned bytes_read);
void commit_copies(cpu::Host*);
void wait_for_copies(cpu::Host*, unsigned groups_left);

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
