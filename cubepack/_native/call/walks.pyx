"""The run-time half of each walk: how much work a call has. `cubepack.kernels.walks` has the other half."""

cimport cython

from ..launch.expression cimport Expression, extent_of
from ..values.arithmetic cimport mul_overflows
from ..values.limits cimport MAX_RANK


cdef class Walk:
    """Leaves it all to the grid."""

    cdef int64_t measure(self, Call* call, int lanes) except -1:
        return 0

    cdef int find_shape(self, Call* call) except -1:
        raise NotImplementedError

    def general_forms(self, int rank, int lanes):
        """The forms that between them can run every call whose arrays have up to `rank` axes."""
        return [0]

    def can_refit(self, size_t measured, size_t form):
        return False

    cdef int refit(self, Call* call, size_t form, int lanes) except -1:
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


cdef void insert_axes(Call* call, int at, int count) noexcept:
    """Adds `count` axes of one element to the call's space, ahead of axis `at`."""
    cdef int k
    insert(call.space.shape, call.space.rank, at, count, 1)
    for k in range(call.arrays.count):
        insert(call.space.strides + k * MAX_RANK, call.space.rank, at, count, 0)
    call.space.rank += count


cdef void insert(int64_t* words, int length, int at, int count, int64_t word) noexcept:
    cdef int d
    for d in range(length + count - 1, at - 1, -1):
        words[d] = words[d - count] if d >= at + count else word


cdef int64_t product_of(tuple extents, const Call* call) except -1:
    cdef int64_t product = 1
    for extent in extents:
        if mul_overflows(product, extent_of(<Expression>extent, &call.scope), &product):
            raise OverflowError(f"{(<Expression>extent).label} takes the element count past 64 bits")
    return product
