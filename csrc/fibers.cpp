#include "fibers.h"

#include <memory>
#include <new>

#include "scheduler.h"

namespace cubepack::cpu {
namespace {

thread_local std::unique_ptr<Scheduler> scheduler_of_thread;

CUBEPACK_MAY_NOT_RETURN Scheduler& running_scheduler(Host* host) {
    Scheduler* scheduler = static_cast<Runner*>(host)->scheduler;
    if (!scheduler)
        fail(host, nullptr, nullptr, "a barrier was reached in a kernel that runs as plain loops");
    return *scheduler;
}

}  // namespace

const unsigned* running_block(const Scheduler& scheduler) { return scheduler.block_index(); }
const unsigned* running_thread(const Scheduler& scheduler) { return scheduler.thread_index(); }

bool reserve_fibers(unsigned threads_per_block, Stacks::Need need) {
    if (!scheduler_of_thread) scheduler_of_thread.reset(new (std::nothrow) Scheduler);
    return scheduler_of_thread && scheduler_of_thread->stacks.reserve(threads_per_block, need);
}

CUBEPACK_MAY_NOT_RETURN void run_block_as_fibers(Host* host, ThreadMain thread_main,
                                                 const unsigned* block_index) {
    Runner& runner = *static_cast<Runner*>(host);
    unsigned threads = runner.threads_per_block();
    if (!reserve_fibers(threads, Stacks::NEEDED))
        fail(host, nullptr, nullptr, "out of memory for the stacks of a block of %u threads", threads);
    scheduler_of_thread->run(runner, thread_main, block_index);
}

void find_fiber_stacks(unsigned threads_per_block, const char** start, const char** stop) {
    *start = scheduler_of_thread->stacks.bottom();
    *stop = scheduler_of_thread->stacks.top(threads_per_block - 1);
}

// In plain loops there is no other thread to give way to, but there may be other blocks.
CUBEPACK_MAY_NOT_RETURN void yield(Host* host) {
    Runner& runner = *static_cast<Runner*>(host);
    if (runner.scheduler) runner.scheduler->yield();
    else if (runner.gang) runner.gang->pass_turn(runner), runner.check_in();
}

unsigned long long mark_copies(Host* host) { return running_scheduler(host).mark_copies(); }

CUBEPACK_MAY_NOT_RETURN void complete_copies(Host* host, unsigned long long mark, const void*) {
    running_scheduler(host).complete_copies(mark);
}

CUBEPACK_MAY_NOT_RETURN void poll(Host* host, const unsigned* word, Describer describe) {
    running_scheduler(host).poll(word, describe);
}

CUBEPACK_MAY_NOT_RETURN void arrive_in_cluster(Host* host) { running_scheduler(host).arrive_in_cluster(); }
CUBEPACK_MAY_NOT_RETURN void wait_for_cluster(Host* host) { running_scheduler(host).wait_for_cluster(); }
CUBEPACK_MAY_NOT_RETURN bool meet_other_blocks(Host* host) { return running_scheduler(host).meet_other_blocks(); }
void leave_grid_barrier(Host* host) { running_scheduler(host).leave_grid_barrier(); }

CUBEPACK_MAY_NOT_RETURN void sync_grid(Host* host) {
    block_barrier(host);
    meet_other_blocks(host);
    block_barrier(host);
    leave_grid_barrier(host);
}

CUBEPACK_MAY_NOT_RETURN unsigned keep_step(Host* host, const unsigned long long* place, unsigned length) {
    Scheduler* scheduler = static_cast<Runner*>(host)->scheduler;
    return scheduler ? scheduler->keep_step({place, length}) : 0;
}

CUBEPACK_MAY_NOT_RETURN unsigned named_barrier(Host* host, unsigned number, unsigned threads, bool waits, bool vote) {
    Scheduler& scheduler = running_scheduler(host);
    return scheduler.wait_at_named_barrier({&scheduler, number, threads, waits, vote});
}

CUBEPACK_MAY_NOT_RETURN void copy_async(Host* host, void* to, const void* from, unsigned bytes, unsigned bytes_read) {
    const Copy copy{to, from, bytes, bytes_read};
    if (Scheduler* scheduler = static_cast<Runner*>(host)->scheduler) scheduler->start_copy(copy);
    else copy.carry_out();
}

void commit_copies(Host* host) {
    if (Scheduler* scheduler = static_cast<Runner*>(host)->scheduler) scheduler->own_copies().commit();
}

CUBEPACK_MAY_NOT_RETURN void wait_for_copies(Host* host, unsigned groups_left) {
    if (Scheduler* scheduler = static_cast<Runner*>(host)->scheduler)
        scheduler->own_copies().wait(groups_left, [](const Copy& copy) { copy.carry_out(); });
}

CUBEPACK_MAY_NOT_RETURN void block_barrier(Host* host) { running_scheduler(host).wait_for_block(); }

CUBEPACK_MAY_NOT_RETURN void warp_barrier(Host* host, unsigned mask, Resolver resolver, void* record) {
    running_scheduler(host).wait_for_warp(mask, resolver, record);
}

CUBEPACK_MAY_NOT_RETURN unsigned active_mask_at(Host* host, void* call_site) {
    return running_scheduler(host).wait_for_active_mask(call_site);
}

CUBEPACK_MAY_NOT_RETURN unsigned active_mask(Host* host) { return active_mask_at(host, __builtin_return_address(0)); }

}  // namespace cubepack::cpu
