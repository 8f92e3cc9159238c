// Block barriers, and the waiting that warp operations are built on.
#ifndef CUBEPACK_CPU_BARRIERS_H
#define CUBEPACK_CPU_BARRIERS_H

#include "cubepack/cpu/thread_state.h"
#ifdef CUBEPACK_LOCKSTEP
#include "cubepack/cpu/lockstep.h"
#endif

// The linker keeps this only if an exported kernel can wait, which is how compiler.py finds out.
extern "C" { char cubepack_uses_fibers; }

namespace cubepack::cpu {

// Spans a call during which the block's other threads run and overwrite threadIdx.
#ifdef CUBEPACK_SANITIZED
struct [[maybe_unused]] Suspension {};  // the sanitizer restores it, and need not watch that
#elif defined(CUBEPACK_LOCKSTEP)
struct Suspension {
    void* const trail = cubepack_swap_trail(nullptr);
    const uint3 index = threadIdx;

    __forceinline__ Suspension() {}
    __forceinline__ ~Suspension() { threadIdx = index, cubepack_swap_trail(trail); }
};
#else
class Suspension {
public:
    __forceinline__ Suspension() : x_(threadIdx.x), y_(threadIdx.y), z_(threadIdx.z) {
        asm volatile("" : : "r"(&cubepack_uses_fibers) : "memory");
    }
    __forceinline__ ~Suspension() { threadIdx.x = x_, threadIdx.y = y_, threadIdx.z = z_; }

private:
    unsigned x_, y_, z_;
};
#endif

__forceinline__ void warp_barrier(unsigned mask, Resolver resolver, void* record) {
    Suspension suspension;
    host->services->warp_barrier(host, mask, resolver, record);
}

}  // namespace cubepack::cpu

#ifdef CUBEPACK_LOCKSTEP
void cubepack_keep_step(const unsigned long long* place, unsigned length) {
    using cubepack::cpu::host;
    cubepack::cpu::Suspension suspension;
    if (place) host->services->keep_step(host, place, length);
    else host->services->yield(host);
}

bool cubepack_is_shared(const void* address) {
    return cubepack::cpu::host->services->is_shared(cubepack::cpu::host, address);
}
#endif

__forceinline__ void __syncthreads() {
    cubepack::cpu::Suspension suspension;
    cubepack::cpu::host->services->block_barrier(cubepack::cpu::host);
}

#ifdef CUBEPACK_SANITIZED
// The number tells apart two barriers on one line, and two that the compiler has merged.
__forceinline__ void __syncthreads(int number) { cubepack_name_barrier(number), __syncthreads(); }
#define __syncthreads() __syncthreads(__COUNTER__ + 1)
#endif

__forceinline__ int __syncthreads_count(int predicate) {
    cubepack::cpu::host->pending_votes += predicate != 0;
    __syncthreads();
    return cubepack::cpu::host->votes;
}

__forceinline__ int __syncthreads_and(int predicate) { return __syncthreads_count(!predicate) == 0; }
__forceinline__ int __syncthreads_or(int predicate) { return __syncthreads_count(predicate) != 0; }

__forceinline__ void __syncwarp(unsigned mask = ~0u) { cubepack::cpu::warp_barrier(mask, nullptr, nullptr); }

#endif
