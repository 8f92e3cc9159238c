from libc.stdint cimport int64_t

from .group cimport Arrays
from .view cimport WRITES, View, is_written


cdef enum:
    PAIRS_WORTH_SORTING = 512

cdef int check_closely(const Arrays* arrays, bint many) except -1
cdef bint axes_nest(const View* view) noexcept


cdef inline int check_overlap(const Arrays* arrays) except -1:
    cdef bint many = <int64_t>arrays.written * arrays.count > PAIRS_WORTH_SORTING
    return check_closely(arrays, many) if many or not plainly_apart(arrays) else 0


cdef inline bint bounds_cross(const View* a, const View* b) noexcept:
    return b.start < a.stop and a.start < b.stop and a != b


cdef inline bint plainly_apart(const Arrays* arrays) noexcept:
    """Whether bounds and strides alone show that the output rules hold."""
    cdef const View* output = arrays.views
    cdef const View* end = output + arrays.count
    cdef const View* other
    while output != end:
        if is_written(output):
            if not output.contiguous and not axes_nest(output):
                return False
            other = arrays.views
            while other != end and output.role >= WRITES:
                if bounds_cross(output, other):
                    return False
                other += 1
        output += 1
    return True
