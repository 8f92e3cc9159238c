"""Memory from the driver itself: for the tools, and as a workspace for arrays whose library cannot allocate."""

cimport cython
from libc.stdint cimport int64_t, intptr_t

from ..arrays.allocators cimport Allocator
from ..arrays.readers cimport Loan, Reader
from ..arrays.view cimport View
from ..values.dtypes cimport dtype_of, item_size
from .driver cimport Context, check, driver, is_capturing, leave_context
from .streams cimport Stream, default_stream

cdef enum:
    RELAXED_CAPTURE = 2
    SMALLEST_BLOCK = 4096
    MOST_IDLE_BYTES = 16 << 20  # that the pool keeps, for all devices together

cdef dict contexts = {}  # by device
cdef dict idle = {}  # lists of DeviceMemory, by device and size
cdef size_t idle_bytes = 0


@cython.final
@cython.no_gc
cdef class DeviceMemory:
    """Freeing it waits for the device. Neither that nor allocating it breaks a capture."""

    cdef Context context
    cdef readonly size_t address, size

    def __cinit__(self, Context context not None, size_t size, str who):
        cdef int status, mode = RELAXED_CAPTURE
        self.context, self.size = context, size
        check(driver.cuCtxPushCurrent_v2(context.handle), who)
        with nogil:
            driver.cuThreadExchangeStreamCaptureMode(&mode)
            status = driver.cuMemAlloc_v2(&self.address, max(size, <size_t>1))
            driver.cuThreadExchangeStreamCaptureMode(&mode)
        leave_context()
        check(status, who)

    def __dealloc__(self):
        cdef int mode = RELAXED_CAPTURE
        if self.address and driver.cuCtxPushCurrent_v2(self.context.handle) == 0:
            with nogil:
                driver.cuThreadExchangeStreamCaptureMode(&mode)
                driver.cuMemFree_v2(self.address)
                driver.cuThreadExchangeStreamCaptureMode(&mode)
            leave_context()


@cython.final
@cython.no_gc
@cython.internal
cdef class Workspace:
    """A launch holds it as a loan until it has run. So once it is dropped, any stream may reuse its memory."""

    cdef DeviceMemory memory
    cdef int64_t length
    cdef int code
    cdef object stream  # that of the array it is for, or None if that names none

    def __dealloc__(self):
        global idle_bytes
        if self.memory is not None and idle_bytes + self.memory.size <= MOST_IDLE_BYTES:
            idle[self.memory.context.device, self.memory.size].append(self.memory)
            idle_bytes += self.memory.size


cdef DeviceMemory pooled_memory(int device, size_t least):
    global idle_bytes
    cdef size_t size = SMALLEST_BLOCK
    while size < least:
        size *= 2
    cdef list blocks = idle.setdefault((device, size), [])
    if blocks:
        idle_bytes -= size
        return blocks.pop()
    if device not in contexts:
        contexts[device] = Context(device)
    return DeviceMemory(contexts[device], size, "cuMemAlloc")


@cython.final
@cython.internal
cdef class WorkspaceAllocator(Allocator):
    cdef empty(self, const View* like, const int64_t* shape, int rank, int code, const int64_t* order):
        cdef Workspace workspace = Workspace.__new__(Workspace)
        workspace.length, workspace.code = shape[0], code
        workspace.stream = None if like.loan == NULL else (<Loan>like.loan).stream
        workspace.memory = pooled_memory(like.device, shape[0] * item_size(code))
        return workspace

    cdef int clear(self, const View* view, bint hidden) except -1:
        cdef Workspace workspace = <Workspace>view.source
        with workspace.memory.context:
            stream = default_stream(view.device)
            if workspace.stream is not None and not is_capturing(<void*><size_t>stream):  # as the launch chooses
                stream = workspace.stream
            Stream(stream, "cuMemsetD8Async").fill(view.start, 0, view.stop - view.start)
        return 0


@cython.final
@cython.internal
cdef class WorkspaceReader(Reader):
    def describe(self, Workspace workspace not None, label):
        cdef DeviceMemory memory = workspace.memory
        shape, dtype = (workspace.length,), dtype_of(workspace.code)
        return Loan(memory.address, shape, None, dtype, memory.context.device, True, workspace.stream, workspace)

    cdef intptr_t stream(self, int device) except? -1:
        return default_stream(device)


workspace_reader = WorkspaceReader(WorkspaceAllocator(), True)
