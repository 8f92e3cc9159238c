// Threads that help with tasks that turn out to be long. A task's owner always works on it too, so
// the pool is never needed for progress.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>

namespace cubepack::cpu {

class Task {
public:
    // Called on pool threads. Returns when there is nothing more this thread can do.
    virtual void help() = 0;
    bool has_helpers() const { return helpers_.load(std::memory_order_relaxed) != 0; }

protected:
    ~Task() = default;

private:
    friend class Pool;
    Task* next_ = nullptr;
    std::atomic<int> helpers_{0};
    int vacancies_ = 0;
    bool recruited_ = false;
    bool seen_by_watcher_ = false;
};

class Pool {
public:
    // This process's pool, or null if memory ran out. It is never destroyed, so exit does not wait for
    // it, and a forked child gets a new one.
    static Pool* instance();

    int thread_count() const { return thread_count_; }  // a task's owner included

    // Lists a task that could use `helpers` more threads, and wakes none. If the owner does not
    // recruit, say because it is deep in one heavy block, a watcher soon does it for them.
    void announce(Task& task, int helpers);
    void recruit(Task& task);
    // Unlists the task, and says whether its helpers have left. Until they have, the task must live.
    bool withdraw(Task& task);
    bool wait_for_helpers(Task& task, std::chrono::nanoseconds timeout);

private:
    Pool();
    void recruit_locked(Task& task);
    bool start_thread(void* (*main)(void*));
    void work();
    void watch();

    const int thread_count_;
    std::mutex mutex_;
    std::condition_variable vacancy_, helper_left_, announcement_;
    Task* tasks_ = nullptr;
    int workers_ = 0;
    bool watcher_started_ = false, watcher_parked_ = false, announced_since_tick_ = false;
};

}  // namespace cubepack::cpu
