// Runs blocks that must be alive at once: those of a cluster, or all those of a cooperative launch.
//
// A block's shared memory, fibers and thread-local state all belong to an operating-system thread, so each block of a
// gang gets a thread of its own. Only the one whose turn it is runs, so nothing needs a lock and every run is alike.
#pragma once

#include <semaphore.h>

#include <atomic>
#include <deque>
#include <thread>
#include <vector>

#include "cpu_runner.h"

namespace cubepack::cpu {

// A barrier that spans blocks.
struct WideBarrier {
    unsigned phase;  // how often it has opened
    unsigned arrived, expected;

    void open_if_all_arrived() {
        if (arrived && arrived >= expected) arrived = 0, ++phase;
    }
};

// How a grid divides into gangs. With no `gangs` in the job, each block is one.
struct GangShape {
    explicit GangShape(const CpuJob& job);

    // Returns false, and says why, if the launch cannot run.
    bool check(char* message, size_t message_size) const;
    // The linear index in the grid of a gang's block. Its members go cluster by cluster, and by their ranks there.
    long long block_of(long long gang, unsigned member) const;

    const CpuJob& job;
    unsigned cluster[3] = {1, 1, 1}, cluster_size = 1;
    bool has_cluster = false, cooperative = false;
    long long size, count;  // the blocks of one gang, and the gangs
};

class Gang {
public:
    // `first` is the calling thread's, and has its supervisor.
    Gang(const CpuJob& job, Runner& first);
    Gang(const Gang&) = delete;
    ~Gang();

    // Starts the other threads. Returns false if there is no room for them. Then the first runner says so.
    bool start();
    // Returns false if a block failed or was stopped. Then the first runner says why.
    bool run(long long gang);

    // Lets each other live block have a turn, and says whether there was one. Does not return if the gang must stop.
    bool pass_turn(Runner& from);

    Runner& runner_in_cluster(const Runner& of, unsigned rank) {
        return *members_[of.member - of.member % shape.cluster_size + rank].runner;
    }
    unsigned char* shared_of(const Runner& runner) const { return members_[runner.member].shared; }
    WideBarrier& barrier_of_cluster(const Runner& of) { return cluster_barriers_[of.member / shape.cluster_size]; }
    // Null if its block has ended.
    const Runner* live_runner(unsigned member) const {
        return members_[member].live ? members_[member].runner : nullptr;
    }

    const GangShape shape;
    WideBarrier grid_barrier{};
    unsigned grid_workspace[64] = {};
    unsigned fruitless_polls = 0;  // of all its blocks, since any of them got somewhere

private:
    struct Member {
        Member() { sem_init(&turn, 0, 0); }
        ~Member() { sem_destroy(&turn); }

        sem_t turn;
        std::thread thread;
        Runner* runner = nullptr;
        unsigned char* shared = nullptr;
        bool live = false;
    };

    bool start_threads();
    bool join(Runner& runner, unsigned member);
    void serve(unsigned member);
    void run_block(Runner& runner);
    unsigned next_after(unsigned member) const;
    void await_turn(Runner& runner);

    Runner& first_;
    std::deque<Member> members_;
    std::vector<WideBarrier> cluster_barriers_;
    long long gang_ = 0;
    Runner* failed_ = nullptr;  // the first to fail
    bool closing_ = false;
    std::atomic<bool> stopping_{false};
};

// The Service of the same name.
Host* cluster_host(Host* host, unsigned rank);

}  // namespace cubepack::cpu
