// Runs a compiled kernel's grid on the CPU.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct CpuJob {
    const void* entry;  // a symbol made by CUBEPACK_EXPORT_THREADS or CUBEPACK_EXPORT_RANGES
    bool uses_fibers;
    void** params;  // as CUDA's kernelParams
    uint32_t grid[3], block[3];
    uint32_t shared_bytes;
};

enum CpuStatus { CPU_OK, CPU_INTERRUPTED, CPU_FAILED };

// Returns once no thread is running the job. Any number of threads may call it at once.
// `interrupted` may be null. It is called on the calling thread, between blocks, and may launch again;
// a non-zero result stops the launch. `message` is written only for CPU_FAILED.
CpuStatus cpu_run(const CpuJob* job, int (*interrupted)(), char* message, size_t message_size) noexcept;

// How many threads can share one launch, the caller included.
int cpu_thread_count();
