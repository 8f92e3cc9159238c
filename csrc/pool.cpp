#include "pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <new>
#include <thread>

namespace cubepack::cpu {
namespace {

using namespace std::chrono_literals;

constexpr auto watcher_tick = 500us;
constexpr int idle_ticks_before_parking = 40;
constexpr auto spin_before_sleeping = 100us;
constexpr long max_threads = 1024;
constexpr size_t thread_stack_bytes = 4 << 20;

std::atomic<Pool*> pool_of_process{nullptr};

// The child has none of the threads, and the mutex may be held for good, so the old pool is abandoned.
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { pool_of_process = nullptr; });

int configured_thread_count() {
    if (const char* text = getenv("CUBEPACK_NUM_THREADS")) {
        char* end;
        long count = strtol(text, &end, 10);
        if (count > 0 && !*end) return std::min(count, max_threads);
    }
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
    return std::clamp(sysconf(_SC_NPROCESSORS_ONLN), 1L, max_threads);
}

}  // namespace

Pool::Pool() : thread_count_(configured_thread_count()) {}

Pool* Pool::instance() {
    Pool* existing = pool_of_process.load(std::memory_order_acquire);
    if (existing) return existing;
    Pool* created = new (std::nothrow) Pool;
    if (pool_of_process.compare_exchange_strong(existing, created)) return created;
    delete created;
    return existing;
}

void Pool::announce(Task& task, int helpers) {
    std::lock_guard lock(mutex_);
    task.vacancies_ = helpers;
    task.next_ = tasks_;
    tasks_ = &task;
    announced_since_tick_ = true;
    if (!watcher_started_) {
        watcher_started_ = true;
        start_thread([](void* pool) -> void* { return static_cast<Pool*>(pool)->watch(), nullptr; });
    } else if (watcher_parked_) {
        watcher_parked_ = false;
        announcement_.notify_one();
    }
}

void Pool::recruit(Task& task) {
    std::lock_guard lock(mutex_);
    recruit_locked(task);
}

void Pool::recruit_locked(Task& task) {
    if (task.recruited_) return;
    task.recruited_ = true;
    int wanted = 0;
    for (Task* listed = tasks_; listed; listed = listed->next_)
        if (listed->recruited_) wanted += listed->vacancies_ + listed->helpers_;
    auto main = [](void* pool) -> void* { return static_cast<Pool*>(pool)->work(), nullptr; };
    while (workers_ < std::min(wanted, thread_count_ - 1) && start_thread(main)) ++workers_;
    if (task.vacancies_ >= workers_) return vacancy_.notify_all();
    for (int i = 0; i < task.vacancies_; ++i) vacancy_.notify_one();
}

bool Pool::withdraw(Task& task) {
    std::unique_lock lock(mutex_);
    Task** link = &tasks_;
    while (*link != &task) link = &(*link)->next_;
    *link = task.next_;
    if (!task.has_helpers()) return true;

    // Helpers are usually about to finish, sooner than a sleeping thread could be woken.
    lock.unlock();
    auto deadline = std::chrono::steady_clock::now() + spin_before_sleeping;
    while (task.has_helpers() && std::chrono::steady_clock::now() < deadline) sched_yield();
    lock.lock();
    return !task.has_helpers();
}

bool Pool::wait_for_helpers(Task& task, std::chrono::nanoseconds timeout) {
    std::unique_lock lock(mutex_);
    return helper_left_.wait_for(lock, timeout, [&] { return !task.has_helpers(); });
}

bool Pool::start_thread(void* (*main)(void*)) {
    // Signals sent to the process are for the application's threads. Faults stay with their cause.
    sigset_t blocked, previous;
    sigfillset(&blocked);
    for (int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, thread_stack_bytes);
    pthread_t thread;
    bool started = pthread_create(&thread, &attributes, main, this) == 0;
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    return started;
}

// Waits here have a timeout because the untimed one needs a newer libstdc++ than some Pythons load.
void Pool::work() {
    pthread_setname_np(pthread_self(), "cubepack-work");
    std::unique_lock lock(mutex_);
    for (;;) {
        Task* task = tasks_;
        while (task && !(task->recruited_ && task->vacancies_)) task = task->next_;
        if (!task) {
            vacancy_.wait_for(lock, 1h);
            continue;
        }
        --task->vacancies_;
        ++task->helpers_;
        lock.unlock();
        task->help();
        lock.lock();
        if (--task->helpers_ == 0) helper_left_.notify_all();
    }
}

void Pool::watch() {
    pthread_setname_np(pthread_self(), "cubepack-watch");
    for (int idle_ticks = 0;;) {
        std::this_thread::sleep_for(watcher_tick);
        std::unique_lock lock(mutex_);
        idle_ticks = announced_since_tick_ ? 0 : idle_ticks + 1;
        announced_since_tick_ = false;
        for (Task* task = tasks_; task; task = task->next_) {
            if (task->seen_by_watcher_) recruit_locked(*task);
            task->seen_by_watcher_ = true;
        }
        watcher_parked_ = idle_ticks >= idle_ticks_before_parking;
        while (watcher_parked_) announcement_.wait_for(lock, 1h);
    }
}

}  // namespace cubepack::cpu
