from libc.stdint cimport intptr_t

from ..arrays.group cimport Arrays


cpdef intptr_t default_stream(int device) except? -1


cdef class Stream:
    cdef void* handle
    cdef str who  # for errors


cdef class StreamOrder:
    cdef void* stream  # where to launch
    cdef list others  # the arrays' other streams
    cdef list loans
    cdef bint capturing, host_waits
    cdef str who

    cdef int before(self, const Arrays* arrays, int device, str who) except -1
    cdef int after(self) except -1
