from libcpp.vector cimport vector

from ..arrays.group cimport Arrays
from .slot cimport RawSlot


cdef class RawSignature:
    cdef readonly str name
    cdef readonly tuple parameters
    cdef vector[RawSlot] slots
    cdef list labels, accepted, map_writers
    cdef list write_finders  # what the slots' `may_write` point to
    cdef size_t pointer_count, packed_bytes

    # `params` has room for a pointer to each parameter, and `packed` for `packed_bytes`.
    cdef int pack(self, tuple args, Arrays* arrays, void** params, char* packed) except -1


cdef bint is_whole_struct(const RawSlot* slot, argument) except -1
