from libc.stdint cimport int64_t

from .view cimport View


cdef class Allocator:
    # An uninitialized array on `like`'s device, in C or Fortran order.
    cdef empty(self, const View* like, const int64_t* shape, int rank, int code, bint fortran)
