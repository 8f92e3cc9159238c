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
      bounds(shadow, findings, request.any_address), races(shadow, order, streams, findings, block_size),
      previous(request.previous, order, findings), profile(block_size), profiling(request.profiles),
      interrupted(interrupted), services(watched_services()), first_runner(job), gang(job, first_runner) {
    first_runner.supervisor = this;
    for (const Extent& extent : request.extents)
        if (extent.size) shadow.add(extent);
    // The grid's workspace lies in this object, and is the kernel's to use.
    const char *start = reinterpret_cast<const char*>(this), *workspace = reinterpret_cast<char*>(gang.grid_workspace);
    shadow.add(private_memory(start, workspace - start));
    shadow.add({reinterpret_cast<size_t>(workspace), sizeof gang.grid_workspace, 0, GLOBAL, false});
    if (gang.shape.size > 1) order.use_clocks();
}

void Launch::run() {
    if (!gang.shape.check(first_runner.message, sizeof first_runner.message)) {
        outcome.failure = first_runner.message;
        return;
    }
    first_frame = __builtin_frame_address(0);
    const long long count = gang.start() ? gang.shape.count : 0;
    for (long long number = 0; number < count && may_go_on(first_runner); ++number) {
        shadow.reset_shared();
        streams.close_all(), mbarriers.clear(), cluster_arrivals.clear();
        if (!gang.run(number)) break;
    }
    outcome.cut_short = first_runner.failed;
    if (first_runner.failed && !stopped) outcome.failure = first_runner.failure();
}

bool Launch::joins_gang(cpu::Runner& runner) try {
    Block& own = blocks.emplace_back();
    own.runner = &runner;
    own.threads.resize(block_size);
    runner.services = &services;
    // Another thread's runner lies on its stack, above all of the kernel's frames.
    own.stacks = own.own_stack = shadow.add(own_stack(runner.member ? &runner + 1 : first_frame));
    if (runner.uses_fibers) {
        const char *start, *stop;
        cpu::find_fiber_stacks(block_size, &start, &stop);
        shadow.add(own.stacks = private_memory(start, stop - start));
    }
    const size_t origin = request.thread_origin ? reinterpret_cast<size_t (*)()>(request.thread_origin)() : 0;
    if (!runner.member) first_origin = origin;
    const size_t shift = origin - first_origin;
    own.thread_index = request.thread_index ? request.thread_index + shift : 0;
    if (shift) outcome.thread_shifts.push_back(shift);
    for (Extent extent : request.extents)
        if (shift && extent.per_thread && extent.size) extent.start += shift, shadow.add(extent, runner.member);
    return true;
} catch (const std::exception&) {
    return false;
}

void Launch::block_starts(cpu::Runner& runner, long long index) {
    Block& own = blocks[runner.member];
    std::fill_n(own.threads.begin(), runner.uses_fibers ? block_size : 1, Thread{});
    own.first_thread = index * block_size, own.grid_syncs = 0;
    own.exit = {own.first_thread, Sites::root, "exit"};
    order.start_block(runner.member, index);
    block_resumes(runner);
}

void Launch::block_resumes(cpu::Runner& runner) {
    if (profiling) profile.close_requests();
    block = &blocks[runner.member];
    stacks = block->stacks;
    order.resume_block(runner.member);
    switch_to(0);
    running = this;
}

void Launch::block_ends(cpu::Runner& runner) try {
    running = nullptr;
    if (runner.failed) {
        forget_abandoned_frames(block->own_stack), forget_abandoned_frames(stacks);
        if (runner.deadlocked) report_deadlock();
        return;
    }
    races.settle();
    if (any_async_work || gang.shape.cluster_size > 1) races.see_exit(runner.member, block->exit);
} catch (const std::exception&) {
    runner.failed = stopped = outcome.too_large = true;
}

bool Launch::may_go_on(const cpu::Runner& asking) {
    if (&asking != &first_runner || was_interrupted) return !was_interrupted;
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
    cpu::fail(block->runner, nullptr, nullptr, "stopped");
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
    outcome.footprint = footprint_of(launch->shadow);
    for (auto [block, freed] : launch->heap)
        if (freed) free(block);
    return !launch->was_interrupted;
}

}  // namespace cubepack::sanitizer
