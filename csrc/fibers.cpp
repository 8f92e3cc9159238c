#include "fibers.h"

#include <algorithm>
#include <memory>
#include <new>

#include "cpu_runner.h"
#include "cpu_stacks.h"

namespace cubepack::cpu {
namespace {

constexpr unsigned max_threads = 1024, warp_size = 32;
constexpr int waits_between_check_ins = 16;

struct Fiber {
    void* context;
    Fiber* next;
    unsigned index[3];
    unsigned rank;  // linear, in the block
};

class Queue {
public:
    void clear() { head_ = nullptr, tail_ = &head_; }
    bool empty() const { return !head_; }

    void push(Fiber* fiber) {
        fiber->next = nullptr;
        *tail_ = fiber;
        tail_ = &fiber->next;
    }

    Fiber* pop() {
        Fiber* fiber = head_;
        head_ = fiber->next;
        if (!head_) tail_ = &head_;
        return fiber;
    }

    void take_all(Queue& other) {
        *tail_ = other.head_;
        tail_ = other.tail_;
        other.clear();
    }

private:
    Fiber* head_;
    Fiber** tail_;
};

struct Warp {
    unsigned alive, waiting, asking_active_mask;  // sets of lanes
    unsigned masks[warp_size];
    Resolver resolvers[warp_size];
    void* records[warp_size];  // for __activemask, the call site
};

unsigned lowest_lane(unsigned lanes) { return __builtin_ctz(lanes); }

}  // namespace

class Scheduler {
public:
    Stacks stacks;

    CUBEPACK_MAY_NOT_RETURN void run(Runner& runner, ThreadMain thread_main, const unsigned* block_index) {
        runner_ = &runner;
        thread_main_ = thread_main;
        std::copy_n(block_index, 3, block_index_);
        create_fibers();
        runner.scheduler = this;
        do {
            waits_left_ = waits_between_check_ins;
            if (ready_.empty()) answer_active_masks();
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
        count_wait();
        ready_.push(current_);
        suspend();
    }

private:
    void create_fibers() {
        ready_.clear();
        at_barrier_.clear();
        arrived_ = 0;
        unsigned rank = 0;
        for (unsigned z = 0; z < runner_->block[2]; ++z)
            for (unsigned y = 0; y < runner_->block[1]; ++y)
                for (unsigned x = 0; x < runner_->block[0]; ++x, ++rank) {
                    void* context = make_context(stacks.top(rank), fiber_main, this);
                    fibers_[rank] = {context, nullptr, {x, y, z}, rank};
                    ready_.push(&fibers_[rank]);
                }
        current_ = fibers_;
        alive_ = rank;
        warp_count_ = (rank + warp_size - 1) / warp_size;
        for (unsigned w = 0; w < warp_count_; ++w) {
            unsigned lanes = rank - w * warp_size;
            warps_[w].alive = lanes >= warp_size ? ~0u : (1u << lanes) - 1;
            warps_[w].waiting = warps_[w].asking_active_mask = 0;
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

    // With nothing left to run, every lane that will reach a given __activemask call has reached it.
    void answer_active_masks() {
        for (unsigned w = 0; w < warp_count_; ++w) {
            Warp& warp = warps_[w];
            for (unsigned rest = warp.asking_active_mask; rest; rest &= rest - 1) {
                unsigned lane = lowest_lane(rest);
                warp.masks[lane] = 0;
                for (unsigned others = warp.asking_active_mask; others; others &= others - 1)
                    if (warp.records[lowest_lane(others)] == warp.records[lane])
                        warp.masks[lane] |= 1u << lowest_lane(others);
            }
            wake(w, warp.asking_active_mask);
            warp.asking_active_mask = 0;
        }
    }

    // The block barrier opens when all live threads are at it, so some thread is in a warp operation.
    CUBEPACK_MAY_NOT_RETURN void report_deadlock() {
        runner_->deadlocked = true;
        unsigned w = 0;
        while (!warps_[w].waiting) ++w;
        unsigned lane = lowest_lane(warps_[w].waiting);
        fail(runner_, block_index_, fibers_[w * warp_size + lane].index,
             "a barrier can never complete: a warp operation with the mask 0x%08x waits for lanes that are "
             "waiting elsewhere (%u threads are at __syncthreads and %u in warp operations)",
             warps_[w].masks[lane], arrived_, alive_ - arrived_);
    }

    Fiber* current_;
    Queue ready_, at_barrier_;
    unsigned alive_, arrived_, warp_count_;
    Fiber idle_{};  // `run`, on the thread's own stack
    int waits_left_;
    Runner* runner_;
    ThreadMain thread_main_;
    unsigned block_index_[3];
    Fiber fibers_[max_threads];
    Warp warps_[max_threads / warp_size];
};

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

bool reserve_fibers(unsigned threads_per_block, bool optional) {
    if (!scheduler_of_thread) scheduler_of_thread.reset(new (std::nothrow) Scheduler);
    return scheduler_of_thread && scheduler_of_thread->stacks.reserve(threads_per_block, optional);
}

CUBEPACK_MAY_NOT_RETURN void run_block_as_fibers(Host* host, ThreadMain thread_main,
                                                 const unsigned* block_index) {
    Runner& runner = *static_cast<Runner*>(host);
    unsigned threads = runner.threads_per_block();
    if (!reserve_fibers(threads, false))
        fail(host, nullptr, nullptr, "out of memory for the stacks of a block of %u threads", threads);
    scheduler_of_thread->run(runner, thread_main, block_index);
}

void find_fiber_stacks(unsigned threads_per_block, const char** start, const char** stop) {
    *start = scheduler_of_thread->stacks.bottom();
    *stop = scheduler_of_thread->stacks.top(threads_per_block - 1);
}

CUBEPACK_MAY_NOT_RETURN void yield_fiber(Host* host) { running_scheduler(host).yield(); }

CUBEPACK_MAY_NOT_RETURN void block_barrier(Host* host) { running_scheduler(host).wait_for_block(); }

CUBEPACK_MAY_NOT_RETURN void warp_barrier(Host* host, unsigned mask, Resolver resolver, void* record) {
    running_scheduler(host).wait_for_warp(mask, resolver, record);
}

CUBEPACK_MAY_NOT_RETURN unsigned active_mask_at(Host* host, void* call_site) {
    return running_scheduler(host).wait_for_active_mask(call_site);
}

CUBEPACK_MAY_NOT_RETURN unsigned active_mask(Host* host) { return active_mask_at(host, __builtin_return_address(0)); }

}  // namespace cubepack::cpu
