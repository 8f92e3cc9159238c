// The CUDA driver's entry points, found at run time so that building needs no toolkit.
#pragma once
#include <cstddef>
#include <cstdint>

// CUlaunchAttribute
struct LaunchAttribute {
    int id;
    alignas(8) uint32_t value[16];
};

// CUlaunchConfig
struct LaunchConfig {
    uint32_t grid[3], block[3], shared_bytes;
    void* stream;
    LaunchAttribute* attributes;
    uint32_t attribute_count;
};

// CUDA_KERNEL_NODE_PARAMS_v2
struct KernelNode {
    void* function;
    uint32_t grid[3], block[3], shared_bytes;
    void **params, **extra;
    void *kernel, *context;
};

// CUDA_MEMSET_NODE_PARAMS
struct MemsetNode {
    size_t start, pitch;
    uint32_t value, element_bytes;
    size_t width, height;
};

// CUgraphEdgeData
struct GraphEdge {
    unsigned char from_port, to_port, type, reserved[5];
};

// CUtensorMap
struct alignas(128) DriverMap {
    uint64_t opaque[16];
};

#define CUBEPACK_DRIVER_CALLS(X)                                                                         \
    X(cuInit, unsigned)                                                                                  \
    X(cuDeviceGet, int*, int)                                                                            \
    X(cuDevicePrimaryCtxRetain, void**, int)                                                             \
    X(cuCtxGetCurrent, void**)                                                                           \
    X(cuCtxPushCurrent_v2, void*)                                                                        \
    X(cuCtxPopCurrent_v2, void**)                                                                        \
    X(cuDriverGetVersion, int*)                                                                          \
    X(cuDeviceGetCount, int*)                                                                            \
    X(cuDeviceGetAttribute, int*, int, int)                                                              \
    X(cuDeviceGetName, char*, int, int)                                                                  \
    X(cuCtxGetDevice, int*)                                                                              \
    X(cuCtxSynchronize, void)                                                                            \
    X(cuModuleLoadData, void**, const void*)                                                             \
    X(cuModuleGetFunction, void**, void*, const char*)                                                   \
    X(cuModuleGetGlobal_v2, size_t*, size_t*, void*, const char*)                                        \
    X(cuFuncGetAttribute, int*, int, void*)                                                              \
    X(cuFuncSetAttribute, void*, int, int)                                                               \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor, int*, void*, int, size_t)                             \
    X(cuMemAlloc_v2, size_t*, size_t)                                                                    \
    X(cuMemFree_v2, size_t)                                                                              \
    X(cuMemcpyAsync, size_t, size_t, size_t, void*)                                                      \
    X(cuMemsetD8Async, size_t, unsigned char, size_t, void*)                                             \
    X(cuPointerGetAttributes, unsigned, int*, void**, size_t)                                            \
    X(cuStreamSynchronize, void*)                                                                        \
    X(cuEventSynchronize, void*)                                                                         \
    X(cuEventElapsedTime, float*, void*, void*)                                                          \
    X(cuLaunchKernel, void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, \
      void**, void**)                                                                                    \
    X(cuLaunchKernelEx, const LaunchConfig*, void*, void**, void**)                                      \
    X(cuGetErrorName, int, const char**)                                                                 \
    X(cuGetErrorString, int, const char**)                                                               \
    X(cuEventCreate, void**, unsigned)                                                                   \
    X(cuEventRecord, void*, void*)                                                                       \
    X(cuEventQuery, void*)                                                                               \
    X(cuEventDestroy_v2, void*)                                                                          \
    X(cuStreamWaitEvent, void*, void*, unsigned)                                                         \
    X(cuStreamIsCapturing, void*, int*)                                                                  \
    X(cuThreadExchangeStreamCaptureMode, int*)                                                           \
    X(cuTensorMapEncodeTiled, void*, int, unsigned, size_t, const void*, const void*, const uint32_t*,   \
      const uint32_t*, int, int, int, int)                                                               \
    X(cuTensorMapReplaceAddress, void*, size_t)                                                          \
    X(cuGraphCreate, void**, unsigned)                                                                   \
    X(cuGraphDestroy, void*)                                                                             \
    X(cuGraphAddKernelNode_v2, void**, void*, void**, size_t, const KernelNode*)                         \
    X(cuGraphAddMemsetNode, void**, void*, void**, size_t, const MemsetNode*, void*)                     \
    X(cuGraphInstantiateWithFlags, void**, void*, unsigned long long)                                    \
    X(cuGraphExecKernelNodeSetParams_v2, void*, void*, const KernelNode*)                                \
    X(cuGraphExecMemsetNodeSetParams, void*, void*, const MemsetNode*, void*)                            \
    X(cuGraphLaunch, void*, void*)                                                                       \
    X(cuGraphExecDestroy, void*)

// These came with CUDA 12.3 to 12.5, and are null in an older driver.
#define CUBEPACK_LATER_DRIVER_CALLS(X)                     \
    X(cuGraphAddDependencies_v2, void*, void**, void**, const GraphEdge*, size_t) \
    X(cuFuncGetParamInfo, void*, size_t, size_t*, size_t*) \
    X(cuStreamGetCtx_v2, void*, void**, void**)

struct Driver {
#define CUBEPACK_DECLARE(name, ...) int (*name)(__VA_ARGS__);
    CUBEPACK_DRIVER_CALLS(CUBEPACK_DECLARE)
    CUBEPACK_LATER_DRIVER_CALLS(CUBEPACK_DECLARE)
#undef CUBEPACK_DECLARE
};

// Fills the table. Returns null, or the dynamic loader's reason for failing.
const char* load_driver(Driver* driver);
