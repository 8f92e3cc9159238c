// CUDA's declaration qualifiers.
#ifndef CUBEPACK_CPU_QUALIFIERS_H
#define CUBEPACK_CPU_QUALIFIERS_H

#define CUBEPACK_CPU 1

// Without it, code under `#if __CUDA_ARCH__ >= ...` would silently do nothing.
#ifndef __CUDA_ARCH__
#define __CUDA_ARCH__ 900
#endif

#define __global__
#define __device__
#define __host__
#define __constant__
#define __managed__
#define __grid_constant__
#define __launch_bounds__(...)
#define __maxnreg__(count)
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))

// Empty, because the standard library writes __attribute__((__noinline__)).
#define __noinline__

// An operating-system thread runs one block at a time. Kernels often rely on a GPU happening to align
// shared arrays for vector and wmma loads.
#define __shared__ thread_local __attribute__((aligned(32)))

#ifdef __clang__
// Clang would keep such a pointer's values in registers across a barrier.
#define __restrict__
#else
#define __builtin_assume(condition) ((condition) ? (void)0 : __builtin_unreachable())
#endif

#endif
