// Dynamic shared memory.
//
// It is normally one buffer per operating-system thread, which the runtime lends to every kernel. An
// `extern __shared__` array needs an address from the linker, so for a library that has one, compiler.py
// points those arrays at the storage below and replaces cubepack_dynamic_shared to match.
#ifndef CUBEPACK_CPU_SHARED_MEMORY_H
#define CUBEPACK_CPU_SHARED_MEMORY_H

#include "cubepack/cpu/thread_state.h"

extern "C" {

alignas(1024) __thread unsigned char cubepack_state_extern_shared[cubepack::cpu::max_dynamic_shared_bytes];

unsigned char* cubepack_extern_shared() { return cubepack_state_extern_shared; }

// To poison shared memory, the host finds it at its distance from this.
__thread char cubepack_state_origin;
__attribute__((visibility("default"))) char* cubepack_thread_origin() { return &cubepack_state_origin; }

__attribute__((weak, const)) unsigned char* cubepack_dynamic_shared() {
    return cubepack::cpu::host->services->dynamic_shared(cubepack::cpu::host);
}

}  // extern "C"

namespace cubepack::cpu {

__forceinline__ unsigned char* dynamic_shared() {
    return static_cast<unsigned char*>(__builtin_assume_aligned(cubepack_dynamic_shared(), 128));
}

}  // namespace cubepack::cpu

#endif
