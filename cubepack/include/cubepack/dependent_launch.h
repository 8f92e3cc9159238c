// The two ends of a launch with pdl=True. Before sm_90 and on the CPU launches never overlap, so these do nothing.
#ifndef CUBEPACK_DEPENDENT_LAUNCH_H
#define CUBEPACK_DEPENDENT_LAUNCH_H

namespace cubepack {

// Returns once the launch ahead has ended, and what it wrote can be seen.
__device__ __forceinline__ void await_previous_launch() {
#if !defined(CUBEPACK_CPU) && __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" : : : "memory");
#elif defined(CUBEPACK_CPU) && defined(CUBEPACK_SANITIZED)
    cubepack_await_previous_launch();
#endif
}

// The next launch may start once every block has called this or ended.
__device__ __forceinline__ void let_next_launch_start() {
#if !defined(CUBEPACK_CPU) && __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;" : : : "memory");
#endif
}

}  // namespace cubepack

#endif
