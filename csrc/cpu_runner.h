// Runs ranges of one launch's blocks on the current thread, and serves the kernel's requests.
#pragma once

#include "../cubepack/include/cubepack/cpu/abi.h"
#include "cpu_context.h"
#include "cpu_runtime.h"

namespace cubepack::cpu {

class Scheduler;

extern const Services runtime_services;

struct Runner : Host {
    explicit Runner(const CpuJob& job)
        : Host{&runtime_services,
               job.params,
               {job.grid[0], job.grid[1], job.grid[2]},
               {job.block[0], job.block[1], job.block[2]},
               0, 0, job.uses_fibers, 0, 0},
          entry(job.entry) {}

    // Returns false, with `message` set, if the kernel failed.
    bool run(long long first, long long last) {
        first_block = first;
        last_block = last;
        cubepack_call_with_exit(static_cast<Host*>(this), entry, &exit_context);
        return !failed;
    }

    unsigned threads_per_block() const { return block[0] * block[1] * block[2]; }

    const void* entry;
    void* exit_context;
    Scheduler* scheduler = nullptr;  // set while a block runs as fibers
    bool static_shared_known = false;  // the next two are looked up on first use
    const void* static_shared;
    size_t static_shared_bytes;
    bool failed = false;
    char message[1024];
};

// Makes the current Runner::run return false. Either index may be null.
__attribute__((format(printf, 4, 5))) void fail(Host* host, const unsigned* block_index,
                                                const unsigned* thread_index, const char* format, ...);

}  // namespace cubepack::cpu
