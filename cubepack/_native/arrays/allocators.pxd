from libc.stdint cimport int64_t

from .view cimport View


cdef class Allocator:
    # An uninitialized array on `like`'s device. `order` lists its axes from the slowest; NULL is C order.
    cdef empty(self, const View* like, const int64_t* shape, int rank, int code, const int64_t* order)
    # Zeroes an array that `empty` made, on the library's current stream. The user never holds a `hidden` one.
    cdef int clear(self, const View* view, bint hidden) except -1
