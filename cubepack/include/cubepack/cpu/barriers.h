// Block barriers, and the waiting that warp operations are built on.
#ifndef CUBEPACK_CPU_BARRIERS_H
#define CUBEPACK_CPU_BARRIERS_H

#include "cubepack/cpu/thread_state.h"

// The linker keeps this only if an exported kernel can wait, which is how compiler.py finds out.
extern "C" { char cubepack_uses_fibers; }

namespace cubepack::cpu {

// Spans a call during which the block's other threads run and overwrite threadIdx.
#ifdef CUBEPACK_SANITIZED
struct [[maybe_unused]] Suspension {};  // the sanitizer restores it, and need not watch that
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
