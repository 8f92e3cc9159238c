from ..arrays.group cimport Arrays


cdef class StreamOrder:
    cdef void* stream  # where to launch
    cdef list others
    cdef list loans
    cdef bint capturing
    cdef str who

    cdef int before(self, const Arrays* arrays, int device, str who) except -1
    cdef int after(self) except -1
