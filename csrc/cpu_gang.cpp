#include "cpu_gang.h"

#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <algorithm>

#include "cpu_stacks.h"
#include "fibers.h"

namespace cubepack::cpu {
namespace {

// What an H100 holds at once.
constexpr long long processors = 132, threads_per_processor = 2048, blocks_per_processor = 32;
// The memory that a live thread and a live block take, at the least.
constexpr long long thread_bytes = 16 << 10, block_bytes = 512 << 10;
constexpr long check_in_every_ns = 20'000'000;

void wait_for(sem_t& semaphore) {
    while (sem_wait(&semaphore) != 0) {}
}

bool wait_a_while_for(sem_t& semaphore) {
    timespec end;
    clock_gettime(CLOCK_REALTIME, &end);
    if ((end.tv_nsec += check_in_every_ns) >= 1'000'000'000) end.tv_nsec -= 1'000'000'000, ++end.tv_sec;
    return sem_timedwait(&semaphore, &end) == 0;
}

}  // namespace

GangShape::GangShape(const CpuJob& job) : job(job) {
    if (const CpuGangs* gangs = job.gangs) {
        const uint32_t* given = gangs->cluster[0] ? gangs->cluster : gangs->required_cluster;
        if ((has_cluster = given[0])) std::copy_n(given, 3, cluster);
        cluster_size = cluster[0] * cluster[1] * cluster[2];
        cooperative = gangs->cooperative;
    }
    const long long blocks = 1LL * job.grid[0] * job.grid[1] * job.grid[2];
    size = cooperative ? blocks : cluster_size;
    count = size ? blocks / size : 0;
}

bool GangShape::check(char* message, size_t message_size) const {
    const auto refuse = [&](const char* format, auto... values) {
        return snprintf(message, message_size, format, values...), false;
    };
    const uint32_t* required = job.gangs ? job.gangs->required_cluster : cluster;
    if (required[0] && !std::equal(cluster, cluster + 3, required))
        return refuse("its __cluster_dims__ are (%u, %u, %u), but the launch asks for (%u, %u, %u)", required[0],
                      required[1], required[2], cluster[0], cluster[1], cluster[2]);
    if (!cluster_size || std::max({cluster[0], cluster[1], cluster[2], cluster_size}) > 16)
        return refuse("a cluster cannot have (%u, %u, %u) blocks; the limit is 16", cluster[0], cluster[1], cluster[2]);
    for (int d = 0; d < 3; ++d)
        if (job.grid[d] % cluster[d])
            return refuse("grid.%c is %u, not a multiple of the cluster's %u", "xyz"[d], job.grid[d], cluster[d]);
    if (size == 1) return true;
    const long long threads = (job.block[0] * job.block[1] * job.block[2] + 31) / 32 * 32;
    const long long resident = processors * std::min(threads_per_processor / threads, blocks_per_processor);
    const long long room = sysconf(_SC_PHYS_PAGES) / 2 * sysconf(_SC_PAGESIZE) / (threads * thread_bytes + block_bytes);
    if (size <= std::min(resident, room)) return true;
    return refuse("a %s launch needs %lld blocks alive at once, but %s only %lld of this size; use a smaller grid",
                  cooperative ? "cooperative" : "cluster", size,
                  resident <= room ? "an H100 holds" : "half of this machine's memory holds", std::min(resident, room));
}

long long GangShape::block_of(long long gang, unsigned member) const {
    long long number = (gang * size + member) / cluster_size, block = 0, stride = 1;
    unsigned rank = member % cluster_size;
    for (int d = 0; d < 3; stride *= job.grid[d++]) {
        const unsigned across = job.grid[d] / cluster[d];
        block += (number % across * cluster[d] + rank % cluster[d]) * stride;
        number /= across, rank /= cluster[d];
    }
    return block;
}

Gang::Gang(const CpuJob& job, Runner& first) : shape(job), first_(first) { first.gang = this; }

Gang::~Gang() {
    closing_ = true;
    for (Member& member : members_)
        if (member.thread.joinable()) sem_post(&member.turn);
    for (Member& member : members_)
        if (member.thread.joinable()) member.thread.join();
    first_.gang = nullptr;
}

// One after another, so that the supervisor hears from one at a time.
bool Gang::start_threads() {
    try {
        cluster_barriers_.resize(shape.size / shape.cluster_size);
        members_.resize(shape.size);
        if (!join(first_, 0)) return false;
        for (unsigned member = 1; member < shape.size; ++member) {
            members_[member].thread = std::thread(&Gang::serve, this, member);
            wait_for(members_[0].turn);
            if (!members_[member].runner) return false;
        }
        return true;
    } catch (const std::exception&) {
        return false;
    }
}

bool Gang::join(Runner& runner, unsigned member) {
    runner.gang = this, runner.member = member, runner.supervisor = first_.supervisor;
    if (shape.has_cluster) std::copy_n(shape.cluster, 3, runner.cluster);
    if (shape.cooperative) runner.grid_workspace = grid_workspace;
    const Stacks::Need need = member ? Stacks::IN_GANG : Stacks::NEEDED;
    if (runner.uses_fibers && !reserve_fibers(runner.threads_per_block(), need)) return false;
    if (!(members_[member].shared = own_dynamic_shared()) || !runner.supervisor->joins_gang(runner)) return false;
    members_[member].runner = &runner;
    return true;
}

void Gang::serve(unsigned member) {
    prepare_thread();
    const Stacks::Hold hold(shape.job.uses_fibers);
    Runner runner(shape.job);
    join(runner, member);
    sem_post(&members_[0].turn);
    while (wait_for(members_[member].turn), !closing_) {
        run_block(runner);
        sem_post(&members_[next_after(member)].turn);
    }
}

bool Gang::start() {
    if (start_threads()) return true;
    snprintf(first_.message, sizeof first_.message,
             "out of memory, mappings or threads for %lld blocks of %u threads that are alive at once", shape.size,
             first_.threads_per_block());
    first_.failed = true;
    return false;
}

bool Gang::run(long long gang) {
    gang_ = gang;
    for (Member& member : members_) member.live = true, member.runner->block_state = nullptr;
    for (WideBarrier& barrier : cluster_barriers_) barrier = {0, 0, shape.cluster_size * first_.threads_per_block()};
    grid_barrier = {0, 0, unsigned(shape.size)};
    run_block(first_);
    if (const unsigned next = next_after(0)) sem_post(&members_[next].turn), await_turn(first_);
    if (failed_ && failed_ != &first_) {
        snprintf(first_.message, sizeof first_.message, "%s", failed_->failure());
        first_.fault.cause = nullptr;
    }
    if (stopping_ && !failed_) first_.message[0] = 0;
    return !(first_.failed = stopping_);
}

void Gang::run_block(Runner& runner) {
    if (!stopping_) {
        const long long block = shape.block_of(gang_, runner.member);
        runner.supervisor->block_starts(runner, block);
        const bool ran = shape.job.poisoned ? runner.run_poisoned(block, block + 1, shape.job)
                                            : runner.run(block, block + 1);
        runner.supervisor->block_ends(runner);
        if ((!ran || runner.failed) && !stopping_.exchange(true)) failed_ = &runner;
    }
    members_[runner.member].live = false;
    fruitless_polls = 0;
}

// With no live block left, the turn goes back to the calling thread.
unsigned Gang::next_after(unsigned member) const {
    for (unsigned step = 1; step <= shape.size; ++step)
        if (const unsigned next = (member + step) % shape.size; members_[next].live) return next;
    return 0;
}

// Only the calling thread can learn of Ctrl-C, so it keeps asking.
void Gang::await_turn(Runner& runner) {
    if (runner.member) return wait_for(members_[runner.member].turn);
    while (!wait_a_while_for(members_[0].turn))
        if (!stopping_ && !runner.may_go_on()) stopping_ = true;
}

CUBEPACK_MAY_NOT_RETURN bool Gang::pass_turn(Runner& from) {
    const unsigned next = next_after(from.member);
    if (next != from.member) {
        sem_post(&members_[next].turn);
        await_turn(from);
        from.supervisor->block_resumes(from);
    }
    if (stopping_) from.message[0] = 0, from.abandon();
    return next != from.member;
}

CUBEPACK_MAY_NOT_RETURN Host* cluster_host(Host* host, unsigned rank) {
    Runner& runner = *static_cast<Runner*>(host);
    const unsigned size = runner.gang ? runner.gang->shape.cluster_size : 1;
    if (rank >= size) fail(host, nullptr, nullptr, "a cluster of %u blocks has none of rank %u", size, rank);
    return runner.gang ? &runner.gang->runner_in_cluster(runner, rank) : host;
}

}  // namespace cubepack::cpu
