from libc.stdint cimport int64_t, uint64_t
from libcpp.vector cimport vector

from .dtypes cimport U32, U64
from .packer cimport Packer, pack_bits, pack_divisor


cdef struct LayoutValue:
    int64_t value
    bint divides


cdef class LayoutValues:
    cdef uint64_t key  # the same for all layouts that generate the same code
    cdef uint64_t magnitude  # as in View
    cdef int64_t length
    cdef vector[LayoutValue] values


cdef inline void pack_layout(Packer* packer, LayoutValues layout) noexcept:
    cdef LayoutValue entry
    for entry in layout.values:
        if entry.divides:
            pack_divisor(packer, entry.value, packer.layout.wide)
        else:
            pack_bits(packer, U64 if packer.layout.wide else U32, entry.value)
