// Clocks, and what else asks about the machine. codegen/implicit.py includes this for a source that calls one.
#ifndef CUBEPACK_CPU_MACHINE_H
#define CUBEPACK_CPU_MACHINE_H

#include "cubepack/cpu/builtins.h"

extern "C" long clock() noexcept;

template <class = void> long long clock64() {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    long long ticks;
    asm volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#endif
}

// CUDA allows a sleep of no time at all.
inline void __nanosleep(unsigned) { asm volatile("" : : : "memory"); }

inline unsigned __isShared(const void* pointer) {
    return cubepack::cpu::host->services->is_shared(cubepack::cpu::host, pointer);
}

#endif
