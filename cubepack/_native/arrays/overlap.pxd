from libc.stdint cimport int64_t

from ..values.arithmetic cimport unlikely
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
    return a != b and b.start < a.stop and a.start < b.stop


cdef inline bint plainly_apart(const Arrays* arrays) noexcept:
    """Whether bounds and strides alone show that the output rules hold."""
    cdef const View* end = arrays.views + arrays.count
    cdef const View* output = end
    cdef const View* other
    cdef int unseen = arrays.written
    while unseen:  # from the end, where outputs mostly are
        output -= 1
        if not is_written(output):
            continue
        unseen -= 1
        if not output.contiguous and not axes_nest(output):
            return False
        other = <const View*>arrays.views if output.role >= WRITES else end
        while other != end:
            if unlikely(bounds_cross(output, other)):
                return False
            other += 1
    return True
