#include "cpu_runtime.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include <algorithm>
#include <exception>
#include <optional>
#include <thread>

#include "cpu_gang.h"
#include "cpu_runner.h"
#include "cpu_stacks.h"
#include "fibers.h"
#include "pool.h"

namespace cubepack::cpu {
namespace {

constexpr long long range_ns = 50'000;           // how long a range of blocks should take
constexpr long long recruit_after_ns = 20'000;   // of the launch's time
constexpr long long worth_sharing_ns = 100'000;  // of work left, to pay for waking a thread
constexpr long long poll_every_ns = 20'000'000;
constexpr long long range_growth = 8;
// Bounds the harm when cheap blocks are followed by heavy ones.
constexpr long long max_threads_per_range = 1 << 18;
constexpr long long blocks_between_checks = 16;

// The thread's last launch, if it was long. A repeat recruits at once, not after its first block.
thread_local const void* long_running_entry = nullptr;

long long now_ns(clockid_t clock = CLOCK_MONOTONIC) {
    timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1'000'000'000LL + time.tv_nsec;
}

// A launch that can be shared and stopped. Ranges are claimed in order, so a block may wait for an earlier one.
// If its blocks run in gangs, then a whole gang counts as one block here.
class Launch final : public Task, Supervisor {
public:
    Launch(const CpuJob& job, long long blocks, int (*interrupted)(), char* message, size_t message_size)
        : job_(job), blocks_(blocks), interrupted_(interrupted), message_(message), message_size_(message_size) {}

    CpuStatus run() {
        const Stacks::Hold hold(job_.uses_fibers);
        Runner runner(job_);
        runner.supervisor = this;
        owner_ = &runner;
        std::optional<Gang> gang;
        if (job_.gangs && !gang.emplace(job_, runner).start()) return stop(CPU_FAILED, runner.failure()), status_;
        if (blocks_ == 1) return run_blocks(runner, 0, 1), status_;

        pool_ = Pool::instance();
        if (pool_ && pool_->thread_count() == 1) pool_ = nullptr;
        if (pool_) pool_->announce(*this, std::min<long long>(blocks_, pool_->thread_count()) - 1);
        bool recruited = pool_ && long_running_entry == job_.entry;
        if (recruited) pool_->recruit(*this);

        Pace pace;
        long long start = pace.time;
        while (run_range(runner, pace)) {
            if (pool_ && !recruited && worth_sharing(pace.time - start)) {
                pool_->recruit(*this);
                recruited = true;
            }
        }
        if (pool_ && !pool_->withdraw(*this))
            while (pool_ && !pool_->wait_for_helpers(*this, std::chrono::nanoseconds(poll_every_ns)))
                may_go_on(runner);
        long_running_entry = pace.time - start >= worth_sharing_ns ? job_.entry : nullptr;
        return status_;
    }

    void help() override {
        prepare_thread();
        const Stacks::Hold hold(job_.uses_fibers);
        Runner runner(job_);
        runner.supervisor = this;
        if (job_.uses_fibers && !reserve_fibers(runner.threads_per_block(), Stacks::OPTIONAL)) return;
        std::optional<Gang> gang;
        if (job_.gangs && !gang.emplace(job_, runner).start()) return;
        Pace pace;
        while (run_range(runner, pace)) {}
    }

    bool may_go_on(const Runner& asking) override {
        if (status_.load(std::memory_order_relaxed) != CPU_OK) return false;
        if (&asking != owner_ || !interrupted_) return true;
        long long time = now_ns(CLOCK_MONOTONIC_COARSE);
        if (!polled_) polled_ = time;
        if (time - polled_ < poll_every_ns) return true;
        poll();
        polled_ = now_ns(CLOCK_MONOTONIC_COARSE);
        return status_ == CPU_OK;
    }

private:
    struct Pace {
        long long blocks = 1;       // in the thread's next range
        long long time = now_ns();  // when its last range ended
    };

    long long blocks_left() const { return blocks_ - next_block_.load(std::memory_order_relaxed); }

    bool worth_sharing(long long elapsed) const {
        if (elapsed < recruit_after_ns) return false;
        long long left = blocks_left();
        return double(elapsed) * left >= double(worth_sharing_ns) * (blocks_ - left);
    }

    // Returns whether there may be more to run.
    bool run_range(Runner& runner, Pace& pace) {
        if (status_.load(std::memory_order_relaxed) != CPU_OK) return false;
        long long first = next_block_.load(std::memory_order_relaxed), count;
        do {
            if (first == blocks_) return false;
            long long share = blocks_ - first;
            if (has_helpers()) share = share / (2 * pool_->thread_count()) + 1;
            count = std::min(pace.blocks, share);
        } while (!next_block_.compare_exchange_weak(first, first + count, std::memory_order_relaxed));

        if (!run_blocks(runner, first, first + count)) return false;
        long long time = now_ns(), elapsed = std::max(time - pace.time, 1LL);
        long long most = std::min(count * range_growth, max_threads_per_range / runner.threads_per_block());
        pace.blocks = std::max(std::min(count * range_ns / elapsed, most), 1LL);
        pace.time = time;
        return first + count < blocks_;
    }

    // A few at a time: the range was sized by earlier blocks, and these may be far slower.
    bool run_blocks(Runner& runner, long long first, long long last) {
        while (first < last) {
            long long end = std::min(first + (runner.gang ? 1 : blocks_between_checks), last);
            const bool ran = runner.gang     ? runner.gang->run(first)
                             : job_.poisoned ? runner.run_poisoned(first, end, job_)
                                             : runner.run(first, end);
            if (!ran) {
                stop(CPU_FAILED, runner.failure());
                return false;
            }
            if (!may_go_on(runner)) return false;
            first = end;
        }
        return true;
    }

    void poll() {
        try {
            // An interruption outranks a failure, since the caller now has an exception pending.
            if (interrupted_()) status_ = CPU_INTERRUPTED;
        } catch (...) {
            // Python ends a daemon thread that asks for the GIL during shutdown by unwinding it, which
            // would abort at cpu_run. Wait for the process to end instead.
            status_ = CPU_INTERRUPTED;
            for (;;) pause();
        }
        if (pool_ && pool_ != Pool::instance()) {
            pool_ = nullptr;
            stop(CPU_FAILED, "the process forked during the launch, and other threads' blocks were lost");
        }
    }

    void stop(CpuStatus status, const char* message) {
        CpuStatus running = CPU_OK;
        if (status_.compare_exchange_strong(running, status))
            snprintf(message_, message_size_, "%s", message);
    }

    const CpuJob& job_;
    const long long blocks_;
    int (*const interrupted_)();
    char* const message_;
    const size_t message_size_;
    const Runner* owner_;  // the calling thread's
    Pool* pool_ = nullptr;
    long long polled_ = 0;
    std::atomic<long long> next_block_{0};
    std::atomic<CpuStatus> status_{CPU_OK};
};

// A signal's handler has launched while this thread is inside a block, whose stacks and shared memory are
// the thread's own.
CpuStatus run_on_new_thread(const CpuJob* job, char* message, size_t message_size) {
    CpuStatus status = CPU_FAILED;
    try {
        std::thread([&] { status = cpu_run(job, nullptr, message, message_size); }).join();
    } catch (const std::exception& error) {
        snprintf(message, message_size, "no thread could be started for the launch: %s", error.what());
    }
    return status;
}

__attribute__((noinline)) CpuStatus run_supervised(const CpuJob* job, int (*interrupted)(), char* message,
                                                   size_t message_size) {
    long long blocks = 1LL * job->grid[0] * job->grid[1] * job->grid[2];
    if (blocks == 0) return CPU_OK;
    if (thread_state.paused) return run_on_new_thread(job, message, message_size);
    if (!thread_state.ready) prepare_thread();
    if (job->gangs) {
        const GangShape shape(*job);
        if (!shape.check(message, message_size)) return CPU_FAILED;
        blocks = shape.count;
    }
    return Launch(*job, blocks, interrupted, message, message_size).run();
}

}  // namespace
}  // namespace cubepack::cpu

CpuStatus cpu_run(const CpuJob* job, int (*interrupted)(), char* message, size_t message_size) noexcept {
    using namespace cubepack::cpu;
    if (!job->block[0] || !job->block[1] || !job->block[2]) return CPU_OK;
    long long blocks = 1LL * job->grid[0] * job->grid[1] * job->grid[2];
    if (blocks != 1 || job->uses_fibers || job->poisoned || job->gangs || !thread_state.ready)
        return run_supervised(job, interrupted, message, message_size);
    Runner runner(*job);
    if (runner.run(0, 1)) return CPU_OK;
    snprintf(message, message_size, "%s", runner.failure());
    return CPU_FAILED;
}

void cpu_catch_faults() { cubepack::cpu::catch_faults(); }

int cpu_thread_count() {
    cubepack::cpu::Pool* pool = cubepack::cpu::Pool::instance();
    return pool ? pool->thread_count() : 1;
}
