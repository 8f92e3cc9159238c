from libc.stdint cimport uint32_t


cdef extern from "driver.h" nogil:
    cdef struct LaunchAttribute:
        int id
        uint32_t value[16]

    cdef struct LaunchConfig:
        uint32_t grid[3]
        uint32_t block[3]
        uint32_t shared_bytes
        void* stream
        LaunchAttribute* attributes
        uint32_t attribute_count

    cdef struct KernelNode:
        void* function
        uint32_t grid[3]
        uint32_t block[3]
        uint32_t shared_bytes
        void** params

    cdef struct MemsetNode:
        size_t start
        uint32_t element_bytes
        size_t width, height

    cdef struct GraphEdge:
        unsigned char from_port, type

    cdef struct DriverMap:
        pass

    cdef cppclass Driver:
        int cuInit(unsigned)
        int cuDeviceGet(int*, int)
        int cuDevicePrimaryCtxRetain(void**, int)
        int cuCtxGetCurrent(void**)
        int cuCtxPushCurrent_v2(void*)
        int cuCtxPopCurrent_v2(void**)
        int cuDriverGetVersion(int*)
        int cuDeviceGetCount(int*)
        int cuDeviceGetAttribute(int*, int, int)
        int cuDeviceGetName(char*, int, int)
        int cuCtxGetDevice(int*)
        int cuCtxSynchronize()
        int cuModuleLoadData(void**, const void*)
        int cuModuleGetFunction(void**, void*, const char*)
        int cuModuleGetGlobal_v2(size_t*, size_t*, void*, const char*)
        int cuFuncGetAttribute(int*, int, void*)
        int cuFuncSetAttribute(void*, int, int)
        int cuOccupancyMaxActiveBlocksPerMultiprocessor(int*, void*, int, size_t)
        int cuMemAlloc_v2(size_t*, size_t)
        int cuMemFree_v2(size_t)
        int cuMemcpyAsync(size_t, size_t, size_t, void*)
        int cuMemsetD8Async(size_t, unsigned char, size_t, void*)
        int cuPointerGetAttributes(unsigned, int*, void**, size_t)
        int cuStreamSynchronize(void*)
        int cuEventSynchronize(void*)
        int cuEventElapsedTime(float*, void*, void*)
        int cuLaunchKernel(
            void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**, void**
        )
        int cuLaunchKernelEx(const LaunchConfig*, void*, void**, void**)
        int cuGetErrorName(int, const char**)
        int cuGetErrorString(int, const char**)
        int cuEventCreate(void**, unsigned)
        int cuEventRecord(void*, void*)
        int cuEventQuery(void*)
        int cuEventDestroy_v2(void*)
        int cuStreamWaitEvent(void*, void*, unsigned)
        int cuStreamIsCapturing(void*, int*)
        int cuThreadExchangeStreamCaptureMode(int*)
        int cuTensorMapEncodeTiled(
            void*, int, unsigned, size_t, const void*, const void*, const uint32_t*, const uint32_t*, int, int, int, int
        )
        int cuTensorMapReplaceAddress(void*, size_t)
        int cuGraphCreate(void**, unsigned)
        int cuGraphDestroy(void*)
        int cuGraphAddKernelNode_v2(void**, void*, void**, size_t, const KernelNode*)
        int cuGraphAddMemsetNode(void**, void*, void**, size_t, const MemsetNode*, void*)
        int cuGraphInstantiateWithFlags(void**, void*, unsigned long long)
        int cuGraphExecKernelNodeSetParams_v2(void*, void*, const KernelNode*)
        int cuGraphExecMemsetNodeSetParams(void*, void*, const MemsetNode*, void*)
        int (*cuGraphAddDependencies_v2)(void*, void**, void**, const GraphEdge*, size_t)  # may be NULL
        int cuGraphLaunch(void*, void*)
        int cuGraphExecDestroy(void*)
        # An older driver lacks these, and they are then NULL.
        int (*cuFuncGetParamInfo)(void*, size_t, size_t*, size_t*)
        int (*cuStreamGetCtx_v2)(void*, void**, void**)

    const char* load_driver(Driver* driver)


cdef Driver driver

cdef int raise_status(int status, who) except -1
cdef str status_text(int status)
cdef bint switch_context(Context context, void* current, who) except -1
cdef void destroy_graph(void* source, void* executable) noexcept


cdef class Context:
    cdef void* handle
    cdef readonly int device


cdef class RelaxedCapture:
    cdef int mode


cdef inline int check(int status, who) except -1:
    return raise_status(status, who) if status else 0


cdef inline bint enter_context(Context context, who) except -1:
    """Makes the context current, unless a green context of its device is. True if `leave_context` must undo that."""
    cdef void* current = NULL
    driver.cuCtxGetCurrent(&current)
    return current != context.handle and switch_context(context, current, who)


cdef inline bint is_green(void* stream) noexcept:
    """Whether it runs on a green context's share of the device. Stream 0 does while one is current."""
    cdef void* primary
    cdef void* green = NULL
    if driver.cuStreamGetCtx_v2 == NULL:
        return False
    return driver.cuStreamGetCtx_v2(stream, &primary, &green) == 0 and green != NULL


cdef inline void leave_context() noexcept:
    cdef void* popped
    driver.cuCtxPopCurrent_v2(&popped)


cdef inline bint is_capturing(void* stream) noexcept nogil:
    """A failed query counts as no: the legacy stream is never captured, but cannot be asked while another is."""
    cdef int status = 0
    return driver.cuStreamIsCapturing(stream, &status) == 0 and status != 0
