from libc.stdint cimport int64_t

from ..arrays.group cimport Arrays
from ..values.limits cimport MAX_RANK
from ..arrays.view cimport READS_ELEMENT, WRITES_ELEMENT, View


# The index space of an @elementwise launch.
cdef struct Space:
    int64_t shape[MAX_RANK]
    int rank
    int64_t size
    int64_t* strides  # MAX_RANK for each of the launch's views, once axes are merged
    bint uniform  # every array has this shape already
    bint vectorized

cdef int broadcast(Space* space, const Arrays* arrays) except -1
cdef int merge_axes(Space* space, const Arrays* arrays, int lanes) except -1


cdef inline bint is_element(const View* view) noexcept nogil:
    return view.role == READS_ELEMENT or view.role == WRITES_ELEMENT
