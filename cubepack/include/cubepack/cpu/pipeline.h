// cuda_pipeline.h for the CPU. A copy is carried out only by the wait that covers it, so a missing wait shows.
#ifndef CUBEPACK_CPU_PIPELINE_H
#define CUBEPACK_CPU_PIPELINE_H

#include "cubepack/cpu/builtins.h"

namespace cubepack::cpu {

__forceinline__ void copy_async(void* to, const void* from, unsigned bytes, unsigned bytes_read) {
#ifndef CUBEPACK_CPU_LOOPS_H  // a loop over elements has no fibers, and copies at once
    Suspension needs_fibers;
#endif
    host->services->copy_async(host, to, from, bytes, bytes_read);
}

__forceinline__ void commit_copies() { host->services->commit_copies(host); }

// As in CUDA, no more than eight groups are left.
__forceinline__ void wait_for_copies(size_t groups_left) {
    host->services->wait_for_copies(host, groups_left < 8 ? groups_left : 8);
}

}  // namespace cubepack::cpu

inline void __pipeline_memcpy_async(void* to, const void* from, size_t bytes, size_t zero_filled = 0) {
    if ((bytes != 4 && bytes != 8 && bytes != 16) || zero_filled > bytes)
        cubepack::cpu::fail("__pipeline_memcpy_async copies 4, 8 or 16 bytes, not %zu with %zu of them zeros",
                            bytes, zero_filled);
    if ((size_t(to) | size_t(from)) % bytes)
        cubepack::cpu::fail("__pipeline_memcpy_async of %zu bytes needs both addresses aligned to that", bytes);
    cubepack::cpu::copy_async(to, from, bytes, bytes - zero_filled);
}

inline void __pipeline_commit() { cubepack::cpu::commit_copies(); }
inline void __pipeline_wait_prior(size_t groups_left) { cubepack::cpu::wait_for_copies(groups_left); }

#endif
