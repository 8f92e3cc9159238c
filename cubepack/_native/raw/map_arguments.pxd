from ..arrays.group cimport Arrays
from ..launch.tensor_maps cimport PackedMap
from .slot cimport RawSlot


# For a parameter of a map's size. False if the argument is no map, and is still to be packed.
cdef bint pack_map(const RawSlot* slot, argument, Arrays* arrays, PackedMap* out) except -1
cdef int refuse_driver_map(const RawSlot* slot, const PackedMap* packed) except -1
cdef int refuse_misplaced_map(const RawSlot* slot, argument) except -1
cdef bint is_driver_map(argument) except -1
cdef copy_of_driver_map(argument)
