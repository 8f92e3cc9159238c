// What a kernel that keeps its lanes in step and lockstep_hooks.h call in each other. See backends/cpu/lockstep.py.
// The cache knows that build by this file alone, so a change to its flags needs a change here too.
#ifndef CUBEPACK_CPU_LOCKSTEP_H
#define CUBEPACK_CPU_LOCKSTEP_H

extern "C" {

// A trail is the record of how far one thread has come. The hooks add to the running thread's, if there is one.
void cubepack_begin_trail(unsigned thread);
void* cubepack_swap_trail(void* next);

// barriers.h defines these. With no place, the lane only yields.
void cubepack_keep_step(const unsigned long long* place, unsigned length);
bool cubepack_is_shared(const void* address);

#ifndef __clang__
// Only volatile accesses matter, and this lets g++ drop its calls for the others.
#define CUBEPACK_UNWATCHED(size) \
    [[gnu::const]] void __builtin___tsan_read##size(void*); \
    [[gnu::const]] void __builtin___tsan_write##size(void*);
CUBEPACK_UNWATCHED(1) CUBEPACK_UNWATCHED(2) CUBEPACK_UNWATCHED(4) CUBEPACK_UNWATCHED(8) CUBEPACK_UNWATCHED(16)
#undef CUBEPACK_UNWATCHED
#endif

}  // extern "C"

#ifdef CUBEPACK_LOCKSTEP_HOOKS
#include "cubepack/cpu/lockstep_hooks.h"
#endif

#endif
