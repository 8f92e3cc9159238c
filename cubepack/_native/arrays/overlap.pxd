from libc.stdint cimport int64_t

from ..values.arithmetic cimport likely, unlikely
from .group cimport Arrays
from .view cimport WRITES, View, is_written


cdef enum:
    PAIRS_WORTH_SORTING = 512

cdef int check_closely(const Arrays* arrays, bint many) except -1
cdef bint axes_nest(const View* view) noexcept


cdef inline int check_overlap(const Arrays* arrays) except -1:
    if unlikely(<int64_t>arrays.written * arrays.count > PAIRS_WORTH_SORTING):
        return check_closely(arrays, True)
    return 0 if likely(plainly_apart(arrays)) else check_closely(arrays, False)


cdef inline bint bounds_cross(const View* a, const View* b) noexcept:
    return a != b and b.start < a.stop and a.start < b.stop


cdef inline bint plainly_apart(const Arrays* arrays) noexcept:
    """Whether bounds and strides alone show that the output rules hold."""
    cdef const View* first = <const View*>arrays.views
    cdef const View* end = first + arrays.count
    cdef const View* output = end
    cdef const View* other
    cdef size_t start, stop
    cdef int unseen = arrays.written
    while unseen:  # from the end, where outputs mostly are
        output -= 1
        if unlikely(not is_written(output)):
            continue
        unseen -= 1
        if unlikely(not output.contiguous) and not axes_nest(output):
            return False
        if output.role < WRITES:
            continue
        start, stop, other = output.start, output.stop, first
        while True:
            if unlikely(other.start < stop and start < other.stop) and other != output:
                return False
            other += 1
            if other == end:
                break
    return True
