from libc.stdint cimport int64_t, uint32_t, uint64_t
from libcpp.vector cimport vector

from .dtypes cimport GROUP_COUNT
from .info cimport Info
from .packer cimport InfoLayout, Packer


cdef struct PendingScalar:
    int group
    uint64_t bits

cdef struct PendingBuffer:
    uint64_t buffer_len, length
    int rank


cdef class InfoBuilder:
    cdef bint wide
    cdef uint32_t counts[GROUP_COUNT]
    cdef vector[PendingScalar] scalars
    cdef vector[PendingBuffer] buffers
    cdef vector[int64_t] extents  # each tensor's shape, then its strides

    cdef int add_scalar(self, value, ty, label) except -1
    cdef Info describe(self, uint64_t buffers, uint64_t tensors)
    cdef void lay_out(self, InfoLayout* layout, uint64_t buffers, uint64_t tensors, uint64_t axes) noexcept
    cdef void pack_scalars(self, Packer* packer) noexcept
