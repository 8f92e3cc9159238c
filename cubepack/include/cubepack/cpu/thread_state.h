// Which CUDA thread is running. The variables are static, so the compiler can keep them in registers
// and drop those that nothing reads.
#ifndef CUBEPACK_CPU_THREAD_STATE_H
#define CUBEPACK_CPU_THREAD_STATE_H

#include "cubepack/cpu/abi.h"
#include "cubepack/cpu/qualifiers.h"
#include "cubepack/cpu/vector_types.h"

// compiler.py tells these from `__shared__` variables by the prefix of their symbols.
static __thread uint3 threadIdx asm("cubepack_state_thread_index");
static __thread uint3 blockIdx asm("cubepack_state_block_index");
static __thread dim3 blockDim asm("cubepack_state_block_size");
static __thread dim3 gridDim asm("cubepack_state_grid_size");
constexpr int warpSize = 32;

namespace cubepack::cpu {

static __thread Host* host asm("cubepack_state_host");

template <class Linear> __forceinline__ uint3 unravel(Linear linear, unsigned size_x, unsigned size_y) {
    if (linear < size_x) return {unsigned(linear), 0, 0};
    return {unsigned(linear % size_x), unsigned(linear / size_x % size_y),
            unsigned(linear / size_x / size_y)};
}

__forceinline__ void enter_thread(long long linear_block, unsigned linear_thread) {
#ifdef CUBEPACK_SANITIZED
    cubepack_enter_thread(linear_block, linear_thread);
#endif
    blockIdx = unravel(linear_block, gridDim.x, gridDim.y);
    threadIdx = unravel(linear_thread, blockDim.x, blockDim.y);
}

__forceinline__ unsigned thread_rank() {
    return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

__forceinline__ unsigned lane_id() { return thread_rank() % warpSize; }

// Ends the launch with a printf-style message, to which the block and thread are added.
template <class... Values> [[noreturn, gnu::cold]] void fail(const char* format, Values... values) {
    const unsigned block[] = {blockIdx.x, blockIdx.y, blockIdx.z};
    const unsigned thread[] = {threadIdx.x, threadIdx.y, threadIdx.z};
    host->services->fail(host, block, thread, format, values...);
    __builtin_unreachable();
}

}  // namespace cubepack::cpu

#endif
