"""The run-time half of each walk: how much work a call has. `cubepack.kernels.walks` has the other half."""

cimport cython

from ..launch.expression cimport Expression, extent_of
from ..values.arithmetic cimport mul_overflows


cdef class Walk:
    """Leaves it all to the grid."""

    cdef int64_t measure(self, Call* call, int lanes) except -1:
        return 0

    cdef int find_shape(self, Call* call) except -1:
        raise NotImplementedError


@cython.final
cdef class OverWalk(Walk):
    """Covers the product of some expressions."""

    cdef tuple extents
    cdef int slot  # of the array whose size that is; or -1

    def __init__(self, extents):
        self.covers_work, self.extents = True, tuple(extents)
        self.slot = (<Expression?>self.extents[0]).size_slot() if len(self.extents) == 1 else -1

    cdef int64_t measure(self, Call* call, int lanes) except -1:
        if self.slot >= 0 and call.values[self.slot].view != NULL:
            return call.values[self.slot].view.size
        return product_of(self.extents, call)


cdef int64_t product_of(tuple extents, const Call* call) except -1:
    cdef int64_t product = 1
    for extent in extents:
        if mul_overflows(product, extent_of(<Expression>extent, &call.scope), &product):
            raise OverflowError(f"{(<Expression>extent).label} takes the element count past 64 bits")
    return product
