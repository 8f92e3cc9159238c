from .slot cimport RawSlot


cdef bint is_ctypes_record(argument) except -1
cdef int pack_record(const RawSlot* slot, argument, void* out) except -1
# For an array that a pointer to a struct or a vector is given.
cdef int check_records(RawSlot* slot, dtype) except -1
cdef int check_lanes(RawSlot* slot, int code, records) except -1
