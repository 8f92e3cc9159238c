from libc.stdint cimport int64_t, intptr_t

from .view cimport View


cdef class Loan:
    cdef readonly object stream, keepalive
    cdef intptr_t pointer
    cdef tuple shape, strides
    cdef object dtype
    cdef int device
    cdef bint writable


cdef class Reader:
    cdef readonly object allocate
    cdef type native_class  # NumPy's or CuPy's array class, if this reads its struct; else None
    cdef bint stable  # an array of this kind keeps its memory and shape for as long as it lives

    cdef int read(self, source, View* view) except -1
    cdef intptr_t stream(self, int device) except? -1
    cdef int before_writing(self, source) except -1


cdef int set_type(View* view, dtype) except -1
cdef int refuse_rank(const View* view) except -1
