from libc.stdint cimport int64_t, uint32_t, uint64_t
from libcpp.vector cimport vector

from ..arrays.group cimport Arrays
from ..values.arithmetic cimport unlikely
from .observer cimport observer


cdef struct Launch:
    void** params  # one pointer to each parameter's bytes
    uint32_t grid[3]
    uint32_t block[3]
    uint32_t cluster[3]  # zeros if there is none
    int64_t shared_bytes
    bint cooperative
    bint pdl  # it may start before the launch ahead of it has ended


# A variable whose value lives in another variant's code, and is copied to this one's for the time of a launch.
cdef struct Borrowed:
    size_t own, home, size


cdef class Replay:
    # Both take lists of Prepared. False means that nothing was launched, or that the new ones need another.
    cdef bint run(self, list launches, int64_t rounds) except -1
    cdef bint update(self, list old, list new) except -1


cdef class Executable:
    cdef readonly str name
    cdef public bint synchronizes  # it reaches a barrier
    cdef public bint starts_early  # with `pdl`; else its code has no way to wait, and such a launch is an ordinary one
    cdef readonly bint syncs_grid  # a cooperative launch means something here
    # A launch within these needs no further word: a block's threads, and its bytes of dynamic shared memory.
    cdef public int64_t threads_ready, shared_least, shared_ready
    cdef public object watch
    cdef public bint writes_variables
    cdef readonly bint was_captured  # known only if it does
    cdef vector[Borrowed] borrowed
    cdef public object origin  # what it was built from

    cdef int run(self, const Launch* launch, const Arrays* arrays) except -1
    cdef int admit(self, const Launch* launch) except -1
    cdef Replay replay_for(self, list launches)  # of which this is the first to do anything; may be None
    cdef void* replay_handle(self, const Launch* launch) noexcept  # NULL if the launch cannot be in one

cdef int tell_of(Executable executable) except -1

cdef int open_interceptions  # counts those of all threads, so that a launch can rule them out with one test

cdef current_interceptor()
cdef int submit_with_care(Executable executable, const Launch* launch, const Arrays* arrays) except -1


cdef inline bint is_intercepted() except -1:
    return open_interceptions and current_interceptor() is not None


cdef inline bint is_empty(const Launch* launch) noexcept nogil:
    return <uint64_t>launch.grid[0] * (launch.grid[1] * launch.grid[2]) == 0  # the last two are below 2^16


cdef inline bint is_special(const Launch* launch) noexcept nogil:
    return launch.cooperative | launch.cluster[0] != 0


cdef inline int64_t block_size(const Launch* launch) noexcept nogil:
    return launch.block[0] * launch.block[1] * launch.block[2]


cdef inline int64_t cluster_size(const Launch* launch) noexcept nogil:
    """0 if there is none."""
    return launch.cluster[0] * launch.cluster[1] * launch.cluster[2]


cdef inline bint is_replayable(Executable executable) noexcept:
    return executable.watch is None and executable.borrowed.empty()


cdef inline bint is_ready(Executable executable, const Launch* launch) noexcept:
    return (
        executable.shared_least <= launch.shared_bytes <= executable.shared_ready
        and block_size(launch) <= executable.threads_ready
    )


cdef inline int ready_for(Executable executable, const Launch* launch) except -1:
    if unlikely(observer != NULL):
        tell_of(executable)
    return 0 if is_ready(executable, launch) and not is_special(launch) else executable.admit(launch)


cdef inline int submit(Executable executable, const Launch* launch, const Arrays* arrays) except -1:
    """Every launch goes through here."""
    ready_for(executable, launch)
    if arrays.unstable | open_interceptions:
        return submit_with_care(executable, launch, arrays)
    return executable.run(launch, arrays)
