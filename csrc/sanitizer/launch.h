// One instrumented launch. accesses.cpp has its hooks, waits.cpp stands between the kernel and the scheduler,
// and launch.cpp runs it.
#pragma once

#include <stdexcept>

#include "inlining.h"
#include "../../cubepack/include/cubepack/cpu/sanitizer_abi.h"
#include "../cpu_runner.h"
#include "profile.h"
#include "races.h"

namespace cubepack::sanitizer {

struct Thread {
    enum State { RUNNING, AT_BARRIER, IN_WARP_OPERATION, ENDED };

    State state = RUNNING;
    uint32_t calls = Sites::root;  // the site that called the function it is in
    bool returned = false;         // by a `return`, and not by running off the end
    // Where it waits.
    uint32_t wait_site = Sites::root;
    int barrier_number = 0;
    unsigned mask = 0;
    cpu::Resolver resolver = nullptr;
    void* record = nullptr;
    // Its last plain read, and the address of its last atomics with their number.
    size_t read_address = 0, polled_address = 0;
    uint32_t read_site = Sites::root, polls = 0;
};

struct Launch final : cpu::Supervisor {
    Launch(const CpuJob& job, const Request& request, int (*interrupted)(), Outcome& outcome);

    void run();
    bool may_go_on(const cpu::Runner&) override;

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

    const Request& request;
    Outcome& outcome;
    const unsigned block_size;
    Thread* thread;
    Extent stacks{};  // of the threads
    Order order;
    Shadow shadow;
    Findings findings;
    Races races;
    Profile profile;
    Sites sites;
    std::vector<Thread> threads;
    std::map<void*, bool> heap;  // what the kernel has allocated, and whether it has freed that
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
