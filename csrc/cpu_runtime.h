// Runs a compiled kernel's grid on the CPU.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Where a kernel's `__shared__` variables are, in each thread's storage.
struct CpuSharedVariables {
    char* (*origin)();
    const int64_t* spans;  // for each, its distance from the origin and its size
    size_t count;
};

// Which blocks must be alive at once. Each triple is zeros if there is no such cluster.
struct CpuGangs {
    uint32_t cluster[3];           // that the launch asks for
    uint32_t required_cluster[3];  // by the kernel's __cluster_dims__
    bool cooperative;
};

struct CpuJob {
    const void* entry;  // a symbol made by CUBEPACK_EXPORT_THREADS or CUBEPACK_EXPORT_RANGES
    bool uses_fibers;
    void** params;  // as CUDA's kernelParams
    uint32_t grid[3], block[3];
    uint32_t shared_bytes;
    const CpuSharedVariables* poisoned;  // if set, each block starts with these and `shared_bytes` poisoned
    const CpuGangs* gangs;               // null if each block is on its own
};

enum CpuStatus { CPU_OK, CPU_INTERRUPTED, CPU_FAILED };

// Returns once no thread is running the job. Any number of threads may call it at once.
// `interrupted` may be null. It is called on the calling thread, between blocks and at barriers, and may
// launch again; a non-zero result stops the launch. `message` is written only for CPU_FAILED.
CpuStatus cpu_run(const CpuJob* job, int (*interrupted)(), char* message, size_t message_size) noexcept;

// From now on a hardware fault in a kernel is CPU_FAILED. Call it again, from one thread at a time, to get in
// front of signal handlers that have been installed since.
void cpu_catch_faults();

// How many threads can share one launch, the caller included.
int cpu_thread_count();
