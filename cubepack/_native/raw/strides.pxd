from ..arrays.group cimport Arrays
from .slot cimport RawSlot


# For a packed call in which some bare pointer is to an array that is not C-contiguous.
cdef int check_strides(RawSlot* slots, size_t count, const Arrays* arrays, void** params) except -1
