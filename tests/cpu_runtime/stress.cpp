// Drives cpu_run directly, for what Python cannot arrange. Run with the name of one scenario.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "cpu_runtime.h"

extern "C" void cubepack_entry_count_threads(), cubepack_entry_count_after_barrier(),
    cubepack_entry_trap_after_barrier();

#define CHECK(condition) \
    if (!(condition)) fprintf(stderr, "line %d: %s\n", __LINE__, #condition), _exit(1)

namespace {

thread_local char message[256];

CpuStatus run(void (*entry)(), unsigned blocks, unsigned threads, unsigned* count, int (*poll)() = nullptr) {
    void* params[] = {&count};
    bool uses_fibers = entry != cubepack_entry_count_threads;
    CpuJob job{reinterpret_cast<void*>(entry), uses_fibers, params, {blocks, 1, 1}, {threads, 1, 1}, 0, nullptr};
    return cpu_run(&job, poll, message, sizeof message);
}

void check_counts(unsigned blocks, unsigned threads) {
    unsigned count = 0;
    CHECK(run(cubepack_entry_count_threads, blocks, threads, &count) == CPU_OK);
    CHECK(run(cubepack_entry_count_after_barrier, blocks, threads, &count) == CPU_OK);
    CHECK(count == 2 * blocks * threads);
}

void interrupt() {
    static pthread_t caller = pthread_self();
    static int polls;
    auto poll = []() -> int {
        CHECK(pthread_equal(caller, pthread_self()));
        check_counts(20, 256);  // more threads than the outer launch, so the stacks are replaced
        return ++polls % 2 == 0;
    };
    unsigned count = 0;
    CHECK(run(cubepack_entry_count_threads, 0x7fffffff, 1024, &count, poll) == CPU_INTERRUPTED);
    CHECK(run(cubepack_entry_count_after_barrier, 0x7fffffff, 8, &count, poll) == CPU_INTERRUPTED);
    CHECK(polls == 4);
}

void failures() {
    for (unsigned i = 1; i < 100; ++i) {
        CHECK(run(cubepack_entry_trap_after_barrier, i, 40, nullptr) == CPU_FAILED && strstr(message, "__trap"));
        check_counts(i, i);
    }
}

void fork_while_launching() {
    std::atomic<bool> done{false};
    std::vector<std::thread> threads;
    for (unsigned i = 1; i <= 3; ++i)
        threads.emplace_back([&done, i] {
            while (!done) check_counts(i * i * i * 4, 32);
        });
    for (int i = 0; i < 10; ++i) {
        usleep(2000);
        if (fork() == 0) check_counts(300, 64), _exit(0);
        int status;
        CHECK(wait(&status) > 0 && status == 0);
    }
    done = true;
    for (auto& thread : threads) thread.join();
}

// What Python does to a daemon thread that asks for the GIL during shutdown.
void exit_while_launching() {
    static std::atomic<bool> polled{false};
    static unsigned count;
    auto poll = []() -> int { polled = true, pthread_exit(nullptr); };
    std::thread([=] { run(cubepack_entry_count_after_barrier, 0x7fffffff, 8, &count, poll); }).detach();
    while (!polled) usleep(1000);
    usleep(50'000);
}

size_t mapped_bytes() {
    size_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    return pages * getpagesize();
}

void stacks_end_with_their_thread() {
    std::thread(check_counts, 1, 1024).join();
    size_t before = mapped_bytes();
    for (int i = 0; i < 5; ++i) std::thread(check_counts, 1, 1024).join();
    CHECK(mapped_bytes() < before + (256 << 20));
}

void out_of_memory() {
    rlimit limit;
    getrlimit(RLIMIT_AS, &limit);
    limit.rlim_cur = mapped_bytes() + (200 << 20);
    CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
    unsigned count = 0;
    CHECK(run(cubepack_entry_count_after_barrier, 4, 1024, &count) == CPU_FAILED && strstr(message, "out of memory"));
    check_counts(4, 32);
}

}  // namespace

int main(int, char** arguments) {
    std::string name = arguments[1];
    if (name == "interrupt") interrupt();
    else if (name == "failures") failures();
    else if (name == "fork_while_launching") fork_while_launching();
    else if (name == "exit_while_launching") exit_while_launching();
    else if (name == "stacks_end_with_their_thread") stacks_end_with_their_thread();
    else if (name == "out_of_memory") out_of_memory();
    else return 2;
}
