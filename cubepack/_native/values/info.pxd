from libc.stdint cimport uint64_t

from .packer cimport InfoLayout

cdef bint is_wide(address_type) except -1
cdef address_type_of(bint wide)


cdef class Record:
    pass


cdef class ScalarKernelArg(Record):
    cdef int code
    cdef readonly uint64_t count


cdef class SizedInfoField(Record):
    cdef int code
    cdef readonly uint64_t size, offset


cdef class Metadata(Record):
    cdef readonly uint64_t num_meta, num_extended_meta


cdef class Info(Record):
    cdef tuple groups, fields
    cdef readonly SizedInfoField sized_meta
    cdef readonly uint64_t dynamic_meta_offset
    cdef readonly Metadata metadata
    cdef readonly object address_type

    # `axes` is the sum of the tensors' ranks.
    cdef int lay_out(self, InfoLayout* layout, uint64_t axes) except -1
