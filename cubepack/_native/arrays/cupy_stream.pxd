from libc.stdint cimport intptr_t, uint64_t


cdef class CupyStream:
    cdef void* function
    cdef bint takes_device
    cdef object find_tables  # None once it has been tried
    cdef list table
    cdef uint64_t thread  # the one that owns the table; no thread is 0
    cdef intptr_t default_stream  # what a 0 in the table stands for

    cdef intptr_t current(self, int device) except? -1
