// Runs ranges of one launch's blocks on the current thread, and serves the kernel's requests.
#pragma once

#include "../cubepack/include/cubepack/cpu/abi.h"
#include "cpu_context.h"
#include "cpu_faults.h"
#include "cpu_runtime.h"

namespace cubepack::cpu {

class Gang;
class Scheduler;

extern const Services runtime_services;

class Supervisor {
public:
    // Whether the launch should go on. It is asked often, so it must usually be quick.
    virtual bool may_go_on(const Runner& asking) = 0;
    // The sanitizer follows named barriers by these. `warps` is the set of those that waited.
    virtual void warp_arrives(unsigned /* barrier */, unsigned /* warp */, unsigned /* lanes */) {}
    virtual void barrier_opens(unsigned /* barrier */, unsigned /* warps */) {}
    // And the blocks of a gang by these, each of which is called on the block's own thread while it has the turn.
    virtual bool joins_gang(Runner&) { return true; }  // once for each thread; false if there is no memory
    virtual void block_starts(Runner&, long long /* block */) {}
    virtual void block_resumes(Runner&) {}
    virtual void block_ends(Runner&) {}
    // The launch is about to fail, since this thread of that block polls for what never comes.
    virtual void waits_in_vain(const Runner&, unsigned /* rank */) {}

protected:
    ~Supervisor() = default;
};

struct Runner : Host {
    explicit Runner(const CpuJob& job)
        : Host{&runtime_services,
               job.params,
               {job.grid[0], job.grid[1], job.grid[2]},
               {job.block[0], job.block[1], job.block[2]},
               0, 0, job.uses_fibers, 0, 0, job.shared_bytes, {}, 0, nullptr, nullptr},
          entry(job.entry) {}

    // Returns false if the kernel failed or was stopped. The thread must be ready.
    __attribute__((always_inline)) bool run(long long first, long long last) {
        first_block = first;
        last_block = last;
        thread_state.in_kernel = this;
        cubepack_call_with_exit(static_cast<Host*>(this), entry, &exit_context);
        thread_state.in_kernel = nullptr;
        return !failed;
    }

    // As `run`, with each block's shared memory poisoned first.
    bool run_poisoned(long long first, long long last, const CpuJob& job);
    // Asks the supervisor from inside a block, on the thread's own stack. Does not return if told to stop.
    void check_in();
    // Only asks. Meanwhile a signal's handler may launch again.
    bool may_go_on();
    // Makes `run` return false at once.
    void abandon();
    // Why `run` returned false.
    const char* failure();

    unsigned threads_per_block() const { return block[0] * block[1] * block[2]; }

    const void* entry;
    void* exit_context;
    Supervisor* supervisor;          // set for a job that uses fibers
    Scheduler* scheduler = nullptr;  // set while a block runs as fibers
    Gang* gang = nullptr;
    unsigned member;  // its place in the gang
    bool static_shared_known = false;  // the next two are looked up on first use
    const void* static_shared;
    size_t static_shared_bytes;
    bool failed = false, deadlocked = false;
    Fault fault;
    char message[1024];
};

// This thread's dynamic shared memory, or null if there is no memory for it.
unsigned char* own_dynamic_shared();

// Makes the current Runner::run return false. Either index may be null.
__attribute__((format(printf, 4, 5))) void fail(Host* host, const unsigned* block_index,
                                                const unsigned* thread_index, const char* format, ...);

}  // namespace cubepack::cpu
