from libc.stdint cimport int64_t

from .driver cimport Context
from .executable cimport Executable, Launch


cdef class CudaExecutable(Executable):
    cdef readonly Context context
    cdef void* function
    cdef int64_t cluster_ready  # the most blocks in a cluster that `allow` has passed
    cdef bint cooperative_ready  # it has passed such a launch once
    # How many blocks the device holds at once, with the threads and shared memory of the last cooperative launch.
    cdef int64_t resident_blocks, resident_threads, resident_shared_bytes
