from libc.stdint cimport int64_t, uint32_t

from .arrays cimport Arrays, announce_writes


cdef struct Launch:
    void** params  # one pointer to each parameter's bytes
    uint32_t grid[3]
    uint32_t block[3]
    uint32_t cluster[3]  # zeros if there is none
    int64_t shared_bytes
    bint cooperative


cdef class Executable:
    cdef readonly str name
    cdef public int64_t shared_ready  # dynamic shared memory up to this needs no further word
    cdef public object watch

    cdef int run(self, const Launch* launch, const Arrays* arrays) except -1
    cdef int admit(self, const Launch* launch) except -1


cdef inline bint is_empty(const Launch* launch) noexcept nogil:
    return not (launch.grid[0] and launch.grid[1] and launch.grid[2])


cdef inline bint is_special(const Launch* launch) noexcept nogil:
    return launch.cooperative or launch.cluster[0]


cdef inline int submit(Executable executable, const Launch* launch, const Arrays* arrays) except -1:
    """Every launch goes through here."""
    if launch.shared_bytes > executable.shared_ready or is_special(launch):
        executable.admit(launch)
    if arrays.unstable:
        announce_writes(arrays)
    return executable.run(launch, arrays)
