// The toolkit that the CPU says it is. Without these, code under `#if CUDART_VERSION >= ...` would silently vanish.
#ifndef CUBEPACK_CPU_VERSIONS_H
#define CUBEPACK_CPU_VERSIONS_H

#ifndef __CUDACC__
#define __CUDACC__ 1
#endif
#ifndef __CUDACC_VER_MAJOR__
#define __CUDACC_VER_MAJOR__ 13
#endif
#ifndef __CUDACC_VER_MINOR__
#define __CUDACC_VER_MINOR__ 0
#endif
#ifndef __CUDACC_VER_BUILD__
#define __CUDACC_VER_BUILD__ 0
#endif
#ifndef CUDART_VERSION
#define CUDART_VERSION 13000
#endif
#define __CUDA_API_VER_MAJOR__ __CUDACC_VER_MAJOR__
#define __CUDA_API_VER_MINOR__ __CUDACC_VER_MINOR__
#define __CUDART_API_VERSION CUDART_VERSION
#define __CUDA_ARCH_LIST__ __CUDA_ARCH__

#endif
