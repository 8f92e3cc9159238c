#include "launch.h"

#include <pthread.h>
#include <unistd.h>

#include <chrono>
#include <utility>

#include "../fibers.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace cubepack::sanitizer {

__thread Launch* running;

namespace {

constexpr long long poll_every_ns = 20'000'000;
constexpr size_t deepest_stack = 16 << 20;

Extent private_memory(const void* start, size_t size) {
    return {reinterpret_cast<size_t>(start), size, 0, PRIVATE, false};
}

// Only the part below the caller's frame: the thread's own variables may lie at the top.
Extent own_stack(const void* frame) {
    static thread_local void* bottom = nullptr;  // asking reads a file, for the main thread
    pthread_attr_t attributes;
    if (size_t size; !bottom && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &bottom, &size);
        pthread_attr_destroy(&attributes);
    }
    if (!bottom) throw std::runtime_error("the thread's stack could not be found");
    // With no limit on its size, the stack is said to reach down to the last mapping, and later ones land in there.
    const size_t size = std::min<size_t>(static_cast<const char*>(frame) - static_cast<char*>(bottom), deepest_stack);
    return private_memory(static_cast<const char*>(frame) - size, size);
}

// Frames that never returned leave AddressSanitizer's red zones behind, where later frames would meet them.
void forget_abandoned_frames([[maybe_unused]] const Extent& stack) {
#ifdef __SANITIZE_ADDRESS__
    __asan_unpoison_memory_region(reinterpret_cast<void*>(stack.start), stack.size);
#endif
}

}  // namespace

Launch::Launch(const CpuJob& job, const Request& request, int (*interrupted)(), Outcome& outcome)
    : hold(job.uses_fibers), request(request), outcome(outcome),
      block_size(job.block[0] * job.block[1] * job.block[2]), order(block_size), shadow(request.shadow_limit),
      bounds(shadow, findings, request.any_address), races(shadow, order, findings, block_size), profile(block_size),
      threads(block_size), profiling(request.profiles), interrupted(interrupted), services(watched_services()),
      runner(job) {
    runner.services = &services;
    runner.supervisor = this;
    for (const Extent& extent : request.extents)
        if (extent.size) shadow.add(extent);
    shadow.add(private_memory(this, sizeof *this));
    if (job.uses_fibers) {
        if (!cpu::reserve_fibers(block_size, false)) throw std::bad_alloc();
        const char *start, *stop;
        cpu::find_fiber_stacks(block_size, &start, &stop);
        shadow.add(stacks = private_memory(start, stop - start));
    }
}

void Launch::run() {
    const Extent own = shadow.add(own_stack(__builtin_frame_address(0)));
    if (!runner.uses_fibers) stacks = own;
    const long long blocks = 1LL * runner.grid[0] * runner.grid[1] * runner.grid[2];
    for (long long block = 0; block < blocks && !runner.failed && may_go_on(runner); ++block) {
        order.start_block(block);
        shadow.reset_shared();
        std::fill_n(threads.begin(), runner.uses_fibers ? block_size : 1, Thread{});
        switch_to(0);
        running = this;
        runner.run(block, block + 1);
        running = nullptr;
        if (!runner.failed) races.settle();
        if (profiling) profile.close_requests();
    }
    if (runner.failed) forget_abandoned_frames(own), forget_abandoned_frames(stacks);
    outcome.cut_short = runner.failed;
    if (runner.deadlocked) report_deadlock();
    else if (runner.failed && !stopped) outcome.failure = runner.failure();
}

bool Launch::may_go_on(const cpu::Runner&) {
    long long time = std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
    if (time - polled_ns < poll_every_ns) return true;
    polled_ns = time;
    Launch* paused = std::exchange(running, nullptr);
    // A signal's handler may launch, and must leave this thread's stacks alone.
    const cpu::ThreadState state = std::exchange(cpu::thread_state, {nullptr, false, true});
    try {
        was_interrupted = interrupted() != 0;
    } catch (...) {
        for (;;) pause();  // Python is ending this daemon thread; see cpu_runtime.cpp
    }
    cpu::thread_state = state;
    running = paused;
    return !was_interrupted;
}

void Launch::stop() {
    cpu::fail(&runner, nullptr, nullptr, "stopped");
    __builtin_unreachable();
}

bool run(const CpuJob& job, const Request& request, int (*interrupted)(), Outcome& outcome) {
    if (cpu::thread_state.paused) {
        outcome.failure = "a signal's handler cannot start a sanitized launch while it interrupts another";
        return true;
    }
    if (!cpu::thread_state.ready) cpu::prepare_thread();
    *reinterpret_cast<const Hooks**>(request.hooks) = &hooks;
    auto launch = std::make_unique<Launch>(job, request, interrupted, outcome);
    launch->run();
    outcome.problems = launch->findings.list(launch->sites);
    outcome.traffic = launch->profile.totals(launch->sites);
    for (const auto& [start, region] : launch->shadow.regions())
        if (region.written) outcome.written.push_back(start);
    for (auto [block, freed] : launch->heap)
        if (freed) free(block);
    return !launch->was_interrupted;
}

}  // namespace cubepack::sanitizer
