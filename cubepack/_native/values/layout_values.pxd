from libc.stdint cimport int64_t, uint64_t
from libcpp.vector cimport vector

from .dtypes cimport U32, U64
from .packer cimport write_bits, write_divisor


cdef struct LayoutValue:
    int64_t value
    bint divides


cdef class LayoutValues:
    cdef uint64_t key  # the same for all layouts that generate the same code
    cdef uint64_t magnitude  # as in View
    cdef int64_t length
    cdef vector[LayoutValue] values


cdef inline void write_layout(char* at, char* shift_at, LayoutValues layout, bint wide) noexcept:
    cdef LayoutValue entry
    for entry in layout.values:
        if entry.divides:
            write_divisor(at, shift_at, entry.value, wide)
            at, shift_at = at + (16 if wide else 12), shift_at + 4
        else:
            write_bits(at, U64 if wide else U32, entry.value)
            at += 4 << wide
