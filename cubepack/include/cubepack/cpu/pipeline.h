// cuda_pipeline.h for the CPU, where a copy is done as soon as it is asked for.
#ifndef CUBEPACK_CPU_PIPELINE_H
#define CUBEPACK_CPU_PIPELINE_H

#include "cubepack/cpu/builtins.h"

inline void __pipeline_memcpy_async(void* to, const void* from, size_t bytes, size_t zero_filled = 0) {
    if ((bytes != 4 && bytes != 8 && bytes != 16) || zero_filled > bytes)
        cubepack::cpu::fail("__pipeline_memcpy_async copies 4, 8 or 16 bytes, not %zu with %zu of them zeros",
                            bytes, zero_filled);
    if ((size_t(to) | size_t(from)) % bytes)
        cubepack::cpu::fail("__pipeline_memcpy_async of %zu bytes needs both addresses aligned to that", bytes);
    memcpy(to, from, bytes - zero_filled);
    memset(static_cast<char*>(to) + bytes - zero_filled, 0, zero_filled);
}

inline void __pipeline_commit() {}
inline void __pipeline_wait_prior(size_t) {}

#endif
