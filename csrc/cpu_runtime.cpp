#include "cpu_runtime.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include <algorithm>

#include "cpu_runner.h"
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

// The thread's last launch, if it was long. A repeat recruits at once, not after its first block.
thread_local const void* long_running_entry = nullptr;

long long now_ns() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1'000'000'000LL + time.tv_nsec;
}

// A launch of several blocks. Ranges are claimed in order, so a block may wait for an earlier one.
class Launch final : public Task {
public:
    Launch(const CpuJob& job, long long blocks, char* message, size_t message_size)
        : job_(job), blocks_(blocks), message_(message), message_size_(message_size) {}

    CpuStatus run(int (*interrupted)()) {
        pool_ = Pool::instance();
        if (pool_ && pool_->thread_count() == 1) pool_ = nullptr;
        if (pool_) pool_->announce(*this, std::min<long long>(blocks_, pool_->thread_count()) - 1);
        bool recruited = pool_ && long_running_entry == job_.entry;
        if (recruited) pool_->recruit(*this);

        Runner runner(job_);
        Pace pace;
        long long start = pace.time, polled = start;
        while (run_range(runner, pace)) {
            if (pool_ && !recruited && worth_sharing(pace.time - start)) {
                pool_->recruit(*this);
                recruited = true;
            }
            if (interrupted && pace.time - polled >= poll_every_ns) {
                poll(interrupted);
                polled = pace.time = now_ns();
            }
        }
        if (pool_) pool_->withdraw(*this);
        long_running_entry = pace.time - start >= worth_sharing_ns ? job_.entry : nullptr;
        return status_;
    }

    void help() override {
        Runner runner(job_);
        if (job_.uses_fibers && !reserve_fibers(runner.threads_per_block(), true)) return;
        Pace pace;
        while (run_range(runner, pace)) {}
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

        if (!runner.run(first, first + count)) {
            stop(CPU_FAILED, runner.message);
            return false;
        }
        long long time = now_ns(), elapsed = std::max(time - pace.time, 1LL);
        long long most = std::min(count * range_growth, max_threads_per_range / runner.threads_per_block());
        pace.blocks = std::max(std::min(count * range_ns / elapsed, most), 1LL);
        pace.time = time;
        return first + count < blocks_;
    }

    void poll(int (*interrupted)()) {
        try {
            // An interruption outranks a failure, since the caller now has an exception pending.
            if (interrupted()) status_ = CPU_INTERRUPTED;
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
    char* const message_;
    const size_t message_size_;
    Pool* pool_;
    std::atomic<long long> next_block_{0};
    std::atomic<CpuStatus> status_{CPU_OK};
};

}  // namespace
}  // namespace cubepack::cpu

CpuStatus cpu_run(const CpuJob* job, int (*interrupted)(), char* message, size_t message_size) noexcept {
    using namespace cubepack::cpu;
    long long blocks = 1LL * job->grid[0] * job->grid[1] * job->grid[2];
    if (blocks == 0 || !job->block[0] || !job->block[1] || !job->block[2]) return CPU_OK;
    if (blocks > 1) return Launch(*job, blocks, message, message_size).run(interrupted);
    Runner runner(*job);
    if (runner.run(0, 1)) return CPU_OK;
    snprintf(message, message_size, "%s", runner.message);
    return CPU_FAILED;
}

int cpu_thread_count() {
    cubepack::cpu::Pool* pool = cubepack::cpu::Pool::instance();
    return pool ? pool->thread_count() : 1;
}
