// Decides which of a block's fibers runs next, and when each wait is over. It is all inline, since a switch between
// fibers takes only nanoseconds.
#pragma once

#include <stdio.h>
#include <string.h>

#include <algorithm>
#include <new>
#include <utility>

#include "cpu_copies.h"
#include "cpu_runner.h"
#include "fiber_state.h"

namespace cubepack::cpu {

constexpr int waits_between_check_ins = 16;
// Lanes that are kept waiting this long may be what the others spin on, so they stop keeping step.
constexpr unsigned most_steps_behind = 4096;
// A block that always has more to do lets its polling threads and the rest of its gang run after this many turns.
constexpr unsigned turns_in_a_slice = 64;
// A wait can never end once this many polls have been in vain. A round of a gang takes as long as many polls.
constexpr unsigned most_fruitless_polls = 1 << 20, polls_in_a_round = 1024;
constexpr unsigned most_waits_named = 4;

class Scheduler {
public:
    Stacks& stacks = Stacks::of_this_thread();

    CUBEPACK_MAY_NOT_RETURN void run(Runner& runner, ThreadMain thread_main, const unsigned* block_index) {
        runner_ = &runner;
        thread_main_ = thread_main;
        std::copy_n(block_index, 3, block_index_);
        create_fibers();
        runner.scheduler = this;
        do {
            waits_left_ = waits_between_check_ins;
            // Threads that always have more to do must not hold up the lanes that wait for quiet.
            if (ready_.empty() || ++busy_turns_ % most_steps_behind == 0) wake_those_waiting_for_quiet();
            ready_.take_all(yielded_);
            if (runner.gang || !polling_.empty()) serve_polls();
            if (ready_.empty()) report_deadlock();
            current_ = ready_.pop();
            cubepack_switch_context(&idle_.context, current_->context);
            if (alive_) runner.check_in();
        } while (alive_);
        runner.scheduler = nullptr;
    }

    const unsigned* block_index() const { return block_index_; }
    const unsigned* thread_index() const { return current_->index; }

    CUBEPACK_MAY_NOT_RETURN void wait_for_block() {
        at_barrier_.push(current_);
        if (++arrived_ == alive_) open_barrier();
        suspend();
    }

    CUBEPACK_MAY_NOT_RETURN void wait_for_warp(unsigned mask, Resolver resolver, void* record) {
        unsigned lane = current_->rank % warp_size, warp_index = current_->rank / warp_size;
        if (!(mask >> lane & 1))
            fail(runner_, block_index_, current_->index,
                 "lane %u called a warp operation with the mask 0x%08x, which leaves it out", lane, mask);
        Warp& warp = warps_[warp_index];
        warp.masks[lane] = mask;
        warp.resolvers[lane] = resolver;
        warp.records[lane] = record;
        warp.waiting |= 1u << lane;
        if (!(mask & warp.alive & ~warp.waiting)) complete_if_all_arrived(warp_index, lane);
        suspend();
    }

    CUBEPACK_MAY_NOT_RETURN unsigned wait_for_active_mask(void* call_site) {
        unsigned lane = current_->rank % warp_size;
        Warp& warp = warps_[current_->rank / warp_size];
        warp.records[lane] = call_site;
        warp.asking_active_mask |= 1u << lane;
        suspend();
        return warp.masks[lane];
    }

    CUBEPACK_MAY_NOT_RETURN void yield() {
        yielded_.push(current_);
        suspend();
    }

    CUBEPACK_MAY_NOT_RETURN unsigned keep_step(Place place) {
        unsigned lane = current_->rank % warp_size;
        Warp& warp = warps_[current_->rank / warp_size];
        warp.records[lane] = &place;
        warp.stepping |= 1u << lane;
        suspend();
        return warp.masks[lane];
    }

    // The warp's lanes meet first, and then arrive as one.
    CUBEPACK_MAY_NOT_RETURN unsigned wait_at_named_barrier(Arrival arrival) {
        if (arrival.number >= named_barrier_count || arrival.threads % warp_size || arrival.threads > max_threads)
            fail(runner_, block_index_, current_->index,
                 "barrier %u cannot wait for %u threads: there are barriers 0 to 15, for whole warps", arrival.number,
                 arrival.threads);
        wait_for_warp(~0u, resolve_arrival, &arrival);
        unsigned warp_index = current_->rank / warp_size;
        if (named_[arrival.number].held >> warp_index & 1) {
            warps_[warp_index].parked |= 1u << current_->rank % warp_size;
            suspend();
        }
        return warps_[warp_index].votes;
    }

    CUBEPACK_MAY_NOT_RETURN void start_copy(const Copy& copy) {
        try {
            return own_copies().add(copy);
        } catch (const std::bad_alloc&) {
        }
        fail(runner_, block_index_, current_->index, "out of memory for asynchronous copies that nothing waits for");
    }

    PendingCopies<Copy>& own_copies() { return any_copies_ = true, copies_[current_->rank]; }

    unsigned long long mark_copies() { return 1ull * current_->rank << 32 | own_copies().count(); }
    void complete_copies(unsigned long long mark) {
        copies_[mark >> 32].complete(uint32_t(mark), [](const Copy& copy) { copy.carry_out(); });
    }

    CUBEPACK_MAY_NOT_RETURN void poll(const unsigned* word, Describer describe) {
        polls_[current_->rank] = {word, *word, describe};
        polling_.push(current_);
        suspend();
    }

    void arrive_in_cluster() {
        WideBarrier& barrier = cluster_barrier();
        ++current_->cluster_arrivals, ++barrier.arrived, ++runner_->progress;
        barrier.open_if_all_arrived();
    }

    CUBEPACK_MAY_NOT_RETURN void wait_for_cluster() {
        const WideBarrier& barrier = cluster_barrier();
        for (const unsigned passed = current_->cluster_waits++; barrier.phase <= passed;)
            poll(&barrier.phase, describe_cluster);
    }

    CUBEPACK_MAY_NOT_RETURN bool meet_other_blocks() {
        if (!runner_->grid_workspace)
            fail(runner_, block_index_, current_->index,
                 "a grid's sync needs a cooperative launch: cooperative=True, or enable_cooperative_groups=True");
        if (std::exchange(meeting_, true)) return false;
        WideBarrier& barrier = runner_->gang->grid_barrier;
        const unsigned phase = barrier.phase;
        ++barrier.arrived, ++runner_->progress;
        barrier.open_if_all_arrived();
        while (barrier.phase == phase) poll(&barrier.phase, describe_grid);
        return true;
    }

    void leave_grid_barrier() { meeting_ = false; }

private:
    // With no cluster, the block is one.
    WideBarrier& cluster_barrier() {
        if (!cluster_barrier_) cluster_barrier_ = &(own_barrier_ = {0, 0, alive_});
        return *cluster_barrier_;
    }

    // Polls end at once if their word has changed. The others end last of all, so that work behind them is late.
    CUBEPACK_MAY_NOT_RETURN void serve_polls() {
        wake_changed_polls();
        const bool stuck = ready_.empty();
        if (stuck ? polling_.empty() : ++slice_turns_ < turns_in_a_slice) return;
        slice_turns_ = 0;
        unsigned& fruitless = runner_->gang ? runner_->gang->fruitless_polls : fruitless_polls_;
        if (std::exchange(progress_seen_, runner_->progress) != runner_->progress || !stuck) fruitless = 0;
        if (runner_->gang && runner_->gang->pass_turn(*runner_)) {
            fruitless += std::max<unsigned>(polls_in_a_round / runner_->gang->shape.size, 32);
            wake_changed_polls();
            if (stuck && !ready_.empty()) return;
        }
        for (const Fiber* fiber = polling_.first(); fiber; fiber = fiber->next) ++fruitless;
        if (stuck && fruitless > most_fruitless_polls) report_fruitless_polls();
        ready_.take_all(polling_);
    }

    void wake_changed_polls() {
        Queue unchanged;
        unchanged.clear();
        while (!polling_.empty()) {
            Fiber* fiber = polling_.pop();
            (*polls_[fiber->rank].word == polls_[fiber->rank].seen ? unchanged : ready_).push(fiber);
        }
        polling_.take_all(unchanged);
    }

    // Names one thread for each word, in any block of the gang. Those at a wide barrier mostly just wait for the rest.
    CUBEPACK_MAY_NOT_RETURN void report_fruitless_polls() {
        const unsigned* named[most_waits_named];
        char text[880] = "";
        unsigned count = 0;
        for (const bool wide : {false, true}) {
            for (unsigned member = 0; member < (runner_->gang ? runner_->gang->shape.size : 1); ++member) {
                const Runner* runner = runner_->gang ? runner_->gang->live_runner(member) : runner_;
                const Scheduler* block = runner ? runner->scheduler : nullptr;
                for (const Fiber* fiber = block ? block->polling_.first() : nullptr; fiber; fiber = fiber->next) {
                    const Poll& poll = block->polls_[fiber->rank];
                    if (wide != (poll.describe == describe_cluster || poll.describe == describe_grid)) continue;
                    if (count == most_waits_named || std::count(named, named + count, poll.word)) continue;
                    named[count++] = poll.word;
                    block->describe_poll(*fiber, text, sizeof text);
                    runner_->supervisor->waits_in_vain(*runner, fiber->rank);
                }
            }
        }
        runner_->deadlocked = true;
        fail(runner_, nullptr, nullptr, "a wait can never end:%s", text);
    }

    void describe_poll(const Fiber& fiber, char* text, size_t room) const {
        char awaited[256] = "";
        polls_[fiber.rank].describe(polls_[fiber.rank].word, awaited, sizeof awaited);
        const size_t used = strlen(text);
        snprintf(text + used, room - used, "%s thread (%u, %u, %u) of block (%u, %u, %u) waits for %s", used ? ";" : "",
                 fiber.index[0], fiber.index[1], fiber.index[2], block_index_[0], block_index_[1], block_index_[2],
                 awaited);
    }

    void create_fibers() {
        polling_.clear();
        cluster_barrier_ = runner_->gang ? &runner_->gang->barrier_of_cluster(*runner_) : nullptr;
        slice_turns_ = fruitless_polls_ = 0;
        meeting_ = false;
        ready_.clear();
        at_barrier_.clear();
        yielded_.clear();
        arrived_ = busy_turns_ = 0;
        if (std::exchange(any_named_, false)) std::fill_n(named_, named_barrier_count, NamedBarrier{});
        if (std::exchange(any_copies_, false))
            for (auto& copies : copies_) copies.clear();
        unsigned rank = 0;
        for (unsigned z = 0; z < runner_->block[2]; ++z)
            for (unsigned y = 0; y < runner_->block[1]; ++y)
                for (unsigned x = 0; x < runner_->block[0]; ++x, ++rank) {
                    void* context = make_context(stacks.top(rank), fiber_main, this);
                    fibers_[rank] = {context, nullptr, {x, y, z}, rank, 0, 0};
                    ready_.push(&fibers_[rank]);
                }
        current_ = fibers_;
        alive_ = rank;
        warp_count_ = (rank + warp_size - 1) / warp_size;
        for (unsigned w = 0; w < warp_count_; ++w) {
            unsigned lanes = rank - w * warp_size;
            warps_[w].alive = lanes >= warp_size ? ~0u : (1u << lanes) - 1;
            warps_[w].waiting = warps_[w].asking_active_mask = warps_[w].stepping = warps_[w].parked = 0;
            warps_[w].steps_apart = 0;
        }
    }

    CUBEPACK_MAY_NOT_RETURN static void fiber_main(void* argument) {
        Scheduler& self = *static_cast<Scheduler*>(argument);
        const unsigned* index = self.current_->index;
        self.thread_main_(self.runner_, index[0], index[1], index[2]);
        self.retire_current();
        self.suspend();
    }

    // As on a GPU, nobody waits for a thread that has returned.
    CUBEPACK_MAY_NOT_RETURN void retire_current() {
        unsigned warp_index = current_->rank / warp_size;
        Warp& warp = warps_[warp_index];
        warp.alive &= ~(1u << current_->rank % warp_size);
        for (unsigned rest = warp.waiting; rest; rest &= (rest - 1) & warp.waiting)
            complete_if_all_arrived(warp_index, lowest_lane(rest));
        if (--alive_ == arrived_ && arrived_) open_barrier();
        if (WideBarrier* barrier = cluster_barrier_) {
            barrier->arrived -= current_->cluster_arrivals > barrier->phase;
            --barrier->expected, ++runner_->progress;
            barrier->open_if_all_arrived();
        }
        if (any_named_ && !warp.alive)
            for (unsigned number = 0; number < named_barrier_count; ++number) open_if_all_arrived(number);
    }

    CUBEPACK_MAY_NOT_RETURN void suspend() {
        Fiber* self = current_;
        if (ready_.empty()) return cubepack_switch_context(&self->context, idle_.context);
        current_ = ready_.pop();
        if (current_ != self) cubepack_switch_context(&self->context, current_->context);
    }

    // Now and then `run` takes a turn, so that a block that never ends can still be stopped.
    void count_wait() {
        if (--waits_left_ == 0) ready_.push(&idle_);
    }

    void open_barrier() {
        count_wait();
        ready_.take_all(at_barrier_);
        arrived_ = 0;
        runner_->votes = runner_->pending_votes;
        runner_->pending_votes = 0;
    }

    CUBEPACK_MAY_NOT_RETURN void complete_if_all_arrived(unsigned warp_index, unsigned lane) {
        Warp& warp = warps_[warp_index];
        unsigned lanes = warp.masks[lane] & warp.alive;
        if (lanes & ~warp.waiting) return;
        for (unsigned rest = lanes; rest; rest &= rest - 1) {
            unsigned other = lowest_lane(rest);
            if (warp.masks[other] != warp.masks[lane] || warp.resolvers[other] != warp.resolvers[lane])
                return;
        }
        if (warp.resolvers[lane]) warp.resolvers[lane](warp.records, lanes);
        warp.waiting &= ~lanes;
        count_wait();
        wake(warp_index, lanes);
    }

    void wake(unsigned warp_index, unsigned lanes) {
        for (; lanes; lanes &= lanes - 1) ready_.push(&fibers_[warp_index * warp_size + lowest_lane(lanes)]);
    }

    void wake_those_waiting_for_quiet() {
        for (unsigned w = 0; w < warp_count_; ++w) {
            Warp& warp = warps_[w];
            const bool overdue = warp.steps_apart >= most_steps_behind;
            if (warp.asking_active_mask && (!warp.stepping || overdue)) answer_active_masks(w);
            if (!warp.stepping) continue;
            step_furthest_behind(w);
            warp.steps_apart = warp.stepping | warp.asking_active_mask ? warp.steps_apart + !overdue : 0;
            while (overdue && warp.stepping) step_furthest_behind(w);
        }
    }

    void step_furthest_behind(unsigned warp_index) {
        Warp& warp = warps_[warp_index];
        const Place* least = nullptr;
        unsigned lanes = 0;
        for (unsigned rest = warp.stepping; rest; rest &= rest - 1) {
            const Place* place = static_cast<const Place*>(warp.records[lowest_lane(rest)]);
            if (!least || *place < *least) least = place, lanes = 0;
            if (!(*least < *place)) lanes |= rest & -rest;
        }
        for (unsigned rest = lanes; rest; rest &= rest - 1) warp.masks[lowest_lane(rest)] = lanes;
        warp.stepping &= ~lanes;
        wake(warp_index, lanes);
    }

    // With nothing left to run, every lane that will reach a given __activemask call has reached it.
    void answer_active_masks(unsigned warp_index) {
        Warp& warp = warps_[warp_index];
        for (unsigned rest = warp.asking_active_mask; rest; rest &= rest - 1) {
            unsigned lane = lowest_lane(rest);
            warp.masks[lane] = 0;
            for (unsigned others = warp.asking_active_mask; others; others &= others - 1)
                if (warp.records[lowest_lane(others)] == warp.records[lane])
                    warp.masks[lane] |= 1u << lowest_lane(others);
        }
        wake(warp_index, std::exchange(warp.asking_active_mask, 0));
    }

    CUBEPACK_MAY_NOT_RETURN static void resolve_arrival(void* const* records, unsigned lanes) {
        const Arrival& first = *static_cast<const Arrival*>(records[lowest_lane(lanes)]);
        Scheduler& self = *first.scheduler;
        NamedBarrier& barrier = self.named_[first.number];
        self.any_named_ = true;
        if (!barrier.arrivals) barrier.threads = first.threads;
        for (unsigned rest = lanes; rest; rest &= rest - 1) {
            const Arrival& own = *static_cast<const Arrival*>(records[lowest_lane(rest)]);
            if (own.number != first.number || own.waits != first.waits)
                self.fail_at_barrier("the lanes of one warp are at different barriers, %u and %u", first.number,
                                     own.number);
            if (own.threads != barrier.threads)
                self.fail_at_barrier("threads disagree on how many a barrier is for, %u or %u", barrier.threads,
                                     own.threads);
            barrier.votes += own.vote;
        }
        const unsigned warp_index = self.current_->rank / warp_size;
        ++barrier.arrivals;
        barrier.held |= unsigned(first.waits) << warp_index;
        self.runner_->supervisor->warp_arrives(first.number, warp_index, lanes);
        self.open_if_all_arrived(first.number);
    }

    unsigned warps_needed(const NamedBarrier& barrier) const {
        if (barrier.threads) return barrier.threads / warp_size;
        return std::count_if(warps_, warps_ + warp_count_, [](const Warp& warp) { return warp.alive; });
    }

    void open_if_all_arrived(unsigned number) {
        if (!named_[number].arrivals || named_[number].arrivals < warps_needed(named_[number])) return;
        const NamedBarrier barrier = std::exchange(named_[number], {});
        runner_->supervisor->barrier_opens(number, barrier.held);
        for (unsigned rest = barrier.held; rest; rest &= rest - 1) {
            const unsigned warp_index = __builtin_ctz(rest);
            warps_[warp_index].votes = barrier.votes;
            wake(warp_index, std::exchange(warps_[warp_index].parked, 0));
        }
    }

    CUBEPACK_MAY_NOT_RETURN void fail_at_barrier(const char* format, unsigned first, unsigned second) {
        runner_->deadlocked = true;
        fail(runner_, block_index_, current_->index, format, first, second);
    }

    // The block barrier opens when all live threads are at it, so some thread is in a warp operation or at a named one.
    CUBEPACK_MAY_NOT_RETURN void report_deadlock() {
        runner_->deadlocked = true;
        for (unsigned w = 0; w < warp_count_; ++w) {
            if (!warps_[w].waiting) continue;
            unsigned lane = lowest_lane(warps_[w].waiting);
            fail(runner_, block_index_, fibers_[w * warp_size + lane].index,
                 "a barrier can never complete: a warp operation with the mask 0x%08x waits for lanes that are "
                 "waiting elsewhere (%u threads are at __syncthreads and %u in warp operations)",
                 warps_[w].masks[lane], arrived_, alive_ - arrived_);
        }
        char counts[named_barrier_count * 56] = "";
        for (unsigned number = 0, used = 0; number < named_barrier_count; ++number) {
            if (const NamedBarrier& barrier = named_[number]; barrier.held)
                used += snprintf(counts + used, sizeof counts - used, "barrier %u waits for %u threads and has %u; ",
                                 number, warps_needed(barrier) * warp_size, barrier.arrivals * warp_size);
        }
        fail(runner_, block_index_, nullptr, "a barrier can never complete: %s%u threads are at __syncthreads", counts,
             arrived_);
    }

    Fiber* current_;
    Queue ready_, at_barrier_, yielded_, polling_;
    WideBarrier* cluster_barrier_;
    WideBarrier own_barrier_;
    unsigned slice_turns_, fruitless_polls_, progress_seen_ = 0;
    bool meeting_;  // one of its threads is at the grid's barrier for all
    unsigned alive_, arrived_, warp_count_, busy_turns_;
    bool any_named_ = true, any_copies_ = false;  // the last block left something in `named_` or `copies_`
    Fiber idle_{};  // `run`, on the thread's own stack
    int waits_left_;
    Runner* runner_;
    ThreadMain thread_main_;
    unsigned block_index_[3];
    Fiber fibers_[max_threads];
    Warp warps_[max_threads / warp_size];
    NamedBarrier named_[named_barrier_count];
    Poll polls_[max_threads];
    PendingCopies<Copy> copies_[max_threads];
};

}  // namespace cubepack::cpu
