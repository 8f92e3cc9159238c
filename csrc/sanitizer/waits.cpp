// The runtime's services, wrapped so that the sanitizer knows who runs and who has waited for whom.
#include <stdio.h>
#include <string.h>

#include <utility>

#include "../fibers.h"
#include "launch.h"

namespace cubepack::sanitizer {
namespace {

Witness waiting(const Launch& launch, unsigned rank) {
    return {launch.order.first_thread() + rank, launch.block->threads[rank].wait_site, "waits"};
}

std::string formatted(const char* format, unsigned first, unsigned second) {
    char text[160];
    snprintf(text, sizeof text, format, first, second);
    return text;
}

Problem* report(Launch& launch, std::initializer_list<Witness> witnesses, const char* format, unsigned first = 0,
                unsigned second = 0) {
    Problem* problem = launch.findings.add("barrier", witnesses);
    if (problem) problem->text = formatted(format, first, second);
    return problem;
}

// It may have left on purpose, by a `return`. Only the lines of its returns can tell, so the finding carries them.
void report_absent(Launch& launch, unsigned waiter, const Thread& absent, const char* format, unsigned first,
                   unsigned second = 0) {
    if (launch.request.any_exit) return;
    Problem* problem = launch.findings.add("barrier", {waiting(launch, waiter)}, absent.returns);
    if (problem) problem->text = formatted(format, first, second);
}

void begin_wait(Launch& launch, Thread::State state, const void* caller) {
    launch.races.settle();
    launch.thread->state = state;
    launch.thread->wait_site = launch.sites.at(caller, launch.thread->calls).site;
}

void open_barrier(Launch& launch) {
    const Thread& first = *launch.thread;
    const Thread* absent = nullptr;  // the last one reported, since its neighbours mostly went the same way
    for (unsigned rank = 0; rank < launch.block_size; ++rank) {
        Thread& other = launch.block->threads[rank];
        if (other.state == Thread::ENDED && !(absent && absent->returns == other.returns)) {
            report_absent(launch, launch.rank(), *(absent = &other),
                          "only part of a block reaches a barrier: its thread number %u goes around it", rank);
        } else if (other.state == Thread::AT_BARRIER) {
            other.state = Thread::RUNNING;
            other.returns.clear();
            if (!other.polls.empty()) other.polls.clear();
            bool same_number = other.barrier_number == first.barrier_number;
            if (same_number && other.wait_site == first.wait_site) continue;
            if (Problem* problem = report(launch, {waiting(launch, launch.rank()), waiting(launch, rank)},
                                          "threads of one block wait at different barriers"))
                problem->needs_other_lines = same_number;
        }
    }
    launch.order.pass_barrier();
    if (launch.profiling) launch.profile.close_requests();
}

void block_barrier_at(cpu::Host* host, const void* caller) {
    const unsigned rank = running->rank();
    with_launch([&](Launch& launch) { begin_wait(launch, Thread::AT_BARRIER, caller); });
    cpu::block_barrier(host);
    with_launch([&](Launch& launch) {
        launch.resume(rank);
        if (launch.thread->state == Thread::AT_BARRIER) open_barrier(launch);  // it is the first to go on
    });
}

void block_barrier(cpu::Host* host) { block_barrier_at(host, __builtin_return_address(0)); }

void poll(cpu::Host* host, const unsigned* word, cpu::Describer describe) {
    const void* caller = __builtin_return_address(0);
    const unsigned rank = running->rank();
    with_launch([&](Launch& launch) { begin_wait(launch, Thread::RUNNING, caller); });
    cpu::poll(host, word, describe);
    running->resume(rank);
}

// No thread can be two phases ahead of another, so two records will do.
void arrive_in_cluster(cpu::Host* host) {
    with_launch([](Launch& launch) {
        launch.races.settle();
        const bool is_odd = launch.thread->cluster_arrivals++ % 2;
        launch.cluster_arrivals[{launch.cluster_start(), is_odd}].join(launch.order.own_past());
    });
    cpu::arrive_in_cluster(host);
}

void wait_for_cluster(cpu::Host* host) {
    const void* caller = __builtin_return_address(0);
    const unsigned rank = running->rank();
    with_launch([&](Launch& launch) { begin_wait(launch, Thread::RUNNING, caller); });
    cpu::wait_for_cluster(host);
    with_launch([&](Launch& launch) {
        launch.resume(rank);
        launch.order.learn(launch.cluster_arrivals[{launch.cluster_start(), launch.thread->cluster_waits++ % 2}]);
    });
}

// The first thread through the block's barrier is the one that meets the other blocks.
void sync_grid(cpu::Host* host) {
    const void* caller = __builtin_return_address(0);
    const unsigned rank = running->rank(), phase = running->block->grid_syncs;
    block_barrier_at(host, caller);
    with_launch([&](Launch& launch) {
        if (launch.block->grid_syncs != phase) return;
        launch.grid_arrivals[launch.block->grid_syncs++ % 2].join(launch.order.own_past());
    });
    const bool has_met = cpu::meet_other_blocks(host);
    with_launch([&](Launch& launch) {
        launch.resume(rank);
        if (has_met) launch.order.learn(launch.grid_arrivals[phase % 2]);
    });
    block_barrier_at(host, caller);
    cpu::leave_grid_barrier(host);
}

// Each record is a Thread.
void resolve(void* const* waiters, unsigned lanes) {
    Launch& launch = *running;
    Thread& leader = *static_cast<Thread*>(waiters[__builtin_ctz(lanes)]);
    const unsigned current = launch.rank(), rank = &leader - launch.block->threads.data(), warp = rank / warp_size;
    void* records[warp_size];
    with_launch([&](Launch&) {
        for (unsigned lane = 0; lane < warp_size && warp * warp_size + lane < launch.block_size; ++lane) {
            Thread& other = launch.block->threads[warp * warp_size + lane];
            if (leader.mask >> lane & 1 && other.state == Thread::ENDED)
                report_absent(launch, rank, other, "the mask 0x%08x names lane %u, which never comes", leader.mask,
                              lane);
            if (!(lanes >> lane & 1)) continue;
            other.state = Thread::RUNNING, records[lane] = other.record;
            if (other.resolver == leader.resolver) continue;
            report(launch, {waiting(launch, rank), waiting(launch, warp * warp_size + lane)},
                   "lanes of the mask 0x%08x wait in different warp operations", leader.mask);
            launch.stopped = true;
        }
        if (!leader.resolver) launch.order.pass_warp_operation(warp, lanes);  // shuffles and votes order no memory
        if (launch.profiling && lanes == ~0u) launch.profile.close_requests(warp);
    });
    if (!leader.resolver) return;

    // wmma reads and writes memory for the whole warp here. That counts as the leader's doing, and as no request.
    launch.switch_to(rank);
    const uint32_t calls = leader.calls;
    leader.calls = leader.wait_site, launch.profiling = false;
    leader.resolver(records, lanes);
    leader.calls = calls, launch.profiling = launch.request.profiles;
    with_launch([&](Launch&) { launch.races.settle(); });
    launch.switch_to(current);
}

void warp_barrier(cpu::Host* host, unsigned mask, cpu::Resolver resolver, void* record) {
    const void* caller = __builtin_return_address(0);
    const unsigned rank = running->rank();
    with_launch([&](Launch& launch) {
        begin_wait(launch, Thread::IN_WARP_OPERATION, caller);
        launch.thread->mask = mask, launch.thread->resolver = resolver, launch.thread->record = record;
        if (mask >> rank % warp_size & 1) return;
        report(launch, {waiting(launch, rank)}, "the mask 0x%08x leaves out lane %u, which calls with it", mask,
               rank % warp_size);
        launch.stopped = true;
    });
    cpu::warp_barrier(host, mask, resolve, running->thread);
    running->resume(rank);
}

unsigned active_mask(cpu::Host* host) {
    const unsigned rank = running->rank();
    with_launch([](Launch& launch) { launch.races.settle(); });
    unsigned mask = cpu::active_mask_at(host, __builtin_return_address(0));
    running->resume(rank);
    return mask;
}

void yield(cpu::Host*) { running->yield(); }

unsigned keep_step(cpu::Host* host, const unsigned long long* place, unsigned length) {
    const unsigned rank = running->rank();
    with_launch([](Launch& launch) { launch.races.settle(); });
    const unsigned lanes = cpu::keep_step(host, place, length);
    if (running->block->runner->scheduler) running->resume(rank);
    return lanes;
}

unsigned named_barrier(cpu::Host* host, unsigned number, unsigned threads, bool waits, bool vote) {
    const void* caller = __builtin_return_address(0);
    const unsigned rank = running->rank();
    with_launch([&](Launch& launch) { begin_wait(launch, Thread::AT_NAMED_BARRIER, caller); });
    const unsigned votes = cpu::named_barrier(host, number, threads, waits, vote);
    running->resume(rank);
    running->thread->state = Thread::RUNNING;
    running->thread->polls.clear();
    return votes;
}

void thread_main(cpu::Host* host, unsigned x, unsigned y, unsigned z) {
    running->switch_to((z * host->block[1] + y) * host->block[0] + x);
    running->thread_main(host, x, y, z);
    with_launch([](Launch& launch) {
        launch.races.settle();
        launch.thread->state = Thread::ENDED;
    });
}

void run_block(cpu::Host* host, cpu::ThreadMain kernel, const unsigned* block_index) {
    running->thread_main = kernel;
    const uint32_t calls = std::exchange(running->thread->calls, Sites::root);
    cpu::run_block_as_fibers(host, thread_main, block_index);
    running->thread->calls = calls;
}

unsigned char* dynamic_shared(cpu::Host* host) {
    const Request& request = running->request;
    const unsigned member = static_cast<cpu::Runner*>(host)->member;
    return reinterpret_cast<unsigned char*>(request.dynamic_shared + member * request.shared_stride);
}

unsigned char* cluster_shared(cpu::Host* host, unsigned rank) { return dynamic_shared(cpu::cluster_host(host, rank)); }

bool is_shared(cpu::Host*, const void* pointer) {
    const Region* region = running->shadow.find(reinterpret_cast<size_t>(pointer));
    return region && region->space == SHARED;
}

}  // namespace

cpu::Services watched_services() {
    const cpu::Services& plain = cpu::runtime_services;
    return {run_block, block_barrier, warp_barrier, active_mask, dynamic_shared, is_shared, plain.print, plain.fail,
            yield, keep_step, named_barrier, copy_async, commit_copies, wait_for_copies, mark_copies, complete_copies,
            poll, arrive_in_cluster, wait_for_cluster, cluster_shared, cpu::cluster_host, sync_grid};
}

void Launch::warp_arrives(unsigned barrier, unsigned warp, unsigned lanes) {
    with_launch([&](Launch&) {
        order.arrive_at_named_barrier(barrier, warp, lanes);
        if (profiling) profile.close_requests(warp);
    });
}

void Launch::barrier_opens(unsigned barrier, unsigned warps) {
    with_launch([&](Launch&) { order.open_named_barrier(barrier, warps); });
}

void Launch::yield() {
    with_launch([](Launch& launch) { launch.races.settle(); });
    const unsigned own = rank(), thread_number = order.thread();
    cpu::yield(block->runner);
    if (block->runner->scheduler) resume(own);
    else if (gang.shape.size > 1) order.switch_to(thread_number - order.first_thread());
}

void Launch::resume(unsigned rank) {
    switch_to(rank);
    if (block->thread_index)
        memcpy(reinterpret_cast<void*>(block->thread_index), cpu::running_thread(*block->runner->scheduler),
               3 * sizeof(unsigned));
}

void Launch::waits_in_vain(const cpu::Runner& runner, unsigned rank) {
    const Block& own = blocks[runner.member];
    with_launch([&](Launch&) {
        waiting_in_vain.push_back({own.first_thread + rank, own.threads[rank].wait_site, "waits"});
    });
}

// Some thread polls in vain, or is in a warp operation whose other lanes wait elsewhere, or is at a named barrier.
void Launch::report_deadlock() {
    const std::vector<Thread>& threads = block->threads;
    const auto report_as_failed = [&](const std::vector<Witness>& witnesses) {
        if (Problem* problem = findings.add("barrier", witnesses)) problem->text = block->runner->failure();
        stopped = true;
    };
    if (!waiting_in_vain.empty()) return report_as_failed(waiting_in_vain);
    for (unsigned rank = 0; rank < block_size; ++rank) {
        const Thread& own = threads[rank];
        for (unsigned lane = 0; own.state == Thread::IN_WARP_OPERATION && lane < warp_size; ++lane) {
            unsigned other = rank - rank % warp_size + lane;
            if (!(own.mask >> lane & 1) || other >= block_size || threads[other].state == Thread::ENDED) continue;
            if (threads[other].state == own.state && threads[other].mask == own.mask) continue;
            report(*this, {waiting(*this, rank), waiting(*this, other)},
                   "the mask 0x%08x names lane %u, which never comes, since it waits elsewhere", own.mask, lane);
            return void(stopped = true);
        }
    }
    for (unsigned rank = 0; rank < block_size; ++rank)
        if (threads[rank].state == Thread::AT_NAMED_BARRIER) return report_as_failed({waiting(*this, rank)});
}

}  // namespace cubepack::sanitizer
