"""Launching on a CUDA device, in its context and on the arrays' stream."""

from cpython.object cimport PyObject
from libc.stdio cimport snprintf
from libc.string cimport memcpy, memset

from ..arrays.group cimport Arrays
from ..arrays.readers cimport Reader
from ..values.arithmetic cimport unlikely
from .driver cimport LaunchAttribute, LaunchConfig, check, driver, enter_context, is_capturing, leave_context
from .executable cimport Borrowed, Replay, block_size, cluster_size, is_ready, is_replayable, is_special
from .graph cimport graph_for
from .streams cimport StreamOrder, default_stream

from ...errors import LaunchError

cdef enum:
    ATTRIBUTE_COOPERATIVE = 2
    ATTRIBUTE_CLUSTER_DIMENSION = 4
    ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION = 6


cdef class CudaExecutable(Executable):
    """The subclass also has `blocks_that_fit(threads, shared_bytes)`: how many the device can run at once."""

    def __init__(self, str name, Context context not None, size_t function):
        self.name, self.syncs_grid = name, True
        self.context = context
        self.function = <void*>function

    def detached_entry(self):
        """The address of a function that launches this on a given stream with no GIL, for xla.pyx."""
        return <size_t><void*>run_detached

    cdef int admit(self, const Launch* launch) except -1:
        if (
            not is_ready(self, launch)
            or cluster_size(launch) > self.cluster_ready
            or (launch.cooperative and not self.cooperative_ready)
        ):
            Executable.admit(self, launch)
            self.cluster_ready = max(self.cluster_ready, cluster_size(launch))
            self.cooperative_ready |= launch.cooperative
        return check_residency(self, launch) if launch.cooperative else 0

    cdef Replay replay_for(self, list launches):
        return graph_for(self.context, launches)

    cdef void* replay_handle(self, const Launch* launch) noexcept:
        return self.function if is_replayable(self) and not is_special(launch) else NULL

    cdef int run(self, const Launch* launch, const Arrays* arrays) except -1:
        cdef PyObject* context = <PyObject*>self.context  # Cython lends a local without counting a reference
        cdef PyObject* name = <PyObject*>self.name
        if unlikely(enter_context(<Context>context, <object>name)):
            return run_and_leave(self, launch, arrays)
        return run_in_context(self, launch, arrays)


cdef int run_and_leave(CudaExecutable executable, const Launch* launch, const Arrays* arrays) except -1:
    try:
        return run_in_context(executable, launch, arrays)
    finally:
        leave_context()


cdef inline int run_in_context(CudaExecutable executable, const Launch* launch, const Arrays* arrays) except -1:
    cdef int device = executable.context.device
    if unlikely(arrays.mixed):
        return run_ordered(executable, launch, arrays)
    if unlikely(arrays.reader == NULL):
        return run_on(executable, launch, <void*>default_stream(device))
    return run_on(executable, launch, <void*>(<Reader>arrays.reader).stream(device))


cdef inline int enqueue(CudaExecutable executable, const Launch* launch, void* stream) except -1:
    cdef int status
    with nogil:
        status = launch_on(executable, launch, stream)
    return check(status, executable.name) if status else 0


cdef inline int launch_on(CudaExecutable executable, const Launch* launch, void* stream) noexcept nogil:
    if launch.cooperative | launch.pdl | launch.cluster[0] | executable.writes_variables:
        return launch_with_care(executable, launch, stream)
    return launch_plainly(executable, launch, stream)


cdef int launch_with_care(CudaExecutable executable, const Launch* launch, void* stream) noexcept nogil:
    cdef Borrowed each
    cdef int status = 0
    if executable.writes_variables and is_capturing(stream):
        executable.was_captured = True
    for each in executable.borrowed:
        status = status or driver.cuMemcpyAsync(each.own, each.home, each.size, stream)
    if is_special(launch) or (launch.pdl and starts_early(executable, stream)):
        status = status or launch_with_attributes(executable, launch, stream)
    else:
        status = status or launch_plainly(executable, launch, stream)
    for each in executable.borrowed:
        status = status or driver.cuMemcpyAsync(each.home, each.own, each.size, stream)
    return status


cdef inline int launch_plainly(CudaExecutable executable, const Launch* launch, void* stream) noexcept nogil:
    return driver.cuLaunchKernel(
        executable.function, launch.grid[0], launch.grid[1], launch.grid[2], launch.block[0], launch.block[1],
        launch.block[2], launch.shared_bytes, stream, launch.params, NULL,
    )


cdef int run_detached(
    CudaExecutable executable, const Launch* launch, void* stream, char* message, size_t size
) noexcept nogil:
    cdef const char* name = NULL
    cdef void* popped
    cdef int status = driver.cuCtxPushCurrent_v2(executable.context.handle)
    if status == 0:
        status = launch_on(executable, launch, stream)
        driver.cuCtxPopCurrent_v2(&popped)
    if status:
        driver.cuGetErrorName(status, &name)
        snprintf(message, size, "%s (%d)", name if name != NULL else <const char*>"CUDA error", status)
    return status


cdef inline int run_on(CudaExecutable executable, const Launch* launch, void* stream) except -1:
    if executable.watch is None:
        return enqueue(executable, launch, stream)
    return run_watched(executable, launch, stream)


cdef int run_watched(CudaExecutable executable, const Launch* launch, void* stream) except -1:
    with executable.watch(<size_t>stream):
        enqueue(executable, launch, stream)
    return 0


cdef int run_ordered(CudaExecutable executable, const Launch* launch, const Arrays* arrays) except -1:
    cdef StreamOrder order = StreamOrder.__new__(StreamOrder)
    order.before(arrays, executable.context.device, executable.name)
    run_on(executable, launch, order.stream)
    return order.after()


cdef int check_residency(CudaExecutable executable, const Launch* launch) except -1:
    """The driver would refuse the launch too, but by then a tuner could no longer take another candidate."""
    cdef int64_t threads = block_size(launch), blocks = <int64_t>launch.grid[0] * launch.grid[1] * launch.grid[2]
    if threads != executable.resident_threads or launch.shared_bytes != executable.resident_shared_bytes:
        executable.resident_blocks = executable.blocks_that_fit(threads, launch.shared_bytes)
        executable.resident_threads, executable.resident_shared_bytes = threads, launch.shared_bytes
    if blocks > executable.resident_blocks:
        raise LaunchError(
            f"{executable.name}(): CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE: the grid has {blocks} blocks, "
            f"but only {executable.resident_blocks} can run at once"
        )
    return 0


cdef bint starts_early(CudaExecutable executable, void* stream) noexcept nogil:
    """For a launch with `pdl`. Before CUDA 12.3 a graph has no edge for that, so a capture gets an ordinary launch."""
    cdef int capture = 0
    if executable.starts_early and driver.cuGraphAddDependencies_v2 == NULL:
        return driver.cuStreamIsCapturing(stream, &capture) == 0 and capture == 0
    return executable.starts_early


cdef int launch_with_attributes(CudaExecutable executable, const Launch* launch, void* stream) noexcept nogil:
    cdef LaunchAttribute attributes[3]
    cdef LaunchConfig config
    cdef int count = 0
    memset(attributes, 0, sizeof(attributes))
    if launch.cooperative:
        attributes[count].id = ATTRIBUTE_COOPERATIVE
        attributes[count].value[0] = 1
        count += 1
    if launch.cluster[0]:
        attributes[count].id = ATTRIBUTE_CLUSTER_DIMENSION
        memcpy(attributes[count].value, launch.cluster, sizeof(launch.cluster))
        count += 1
    if launch.pdl and starts_early(executable, stream):
        attributes[count].id = ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
        attributes[count].value[0] = 1
        count += 1
    memcpy(config.grid, launch.grid, sizeof(config.grid))
    memcpy(config.block, launch.block, sizeof(config.block))
    config.shared_bytes, config.stream = launch.shared_bytes, stream
    config.attributes, config.attribute_count = attributes, count
    return driver.cuLaunchKernelEx(&config, executable.function, launch.params, NULL)
