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
#define __launch_bounds__(...)
#else
// A destructor's priority is the one attribute that takes a template's constant and leaves it in the object file,
// in the name of a section. survey.py reads the bound there, and the section is emptied before it is linked.
#define __launch_bounds__(...) __attribute__((destructor(1000 + cubepack_thread_bound(__VA_ARGS__))))
template <class... Others> constexpr int cubepack_thread_bound(long long threads, Others...) {
    return threads > 0 && threads < 1024 ? threads : 1024;
}
#endif

// A GPU survives most false assumptions. A host compiler would run off the end of the function.
#define __builtin_assume(...) ((void)sizeof(!(__VA_ARGS__)))

#endif
