from libc.stdint cimport int64_t, uint64_t

from ..arrays.view cimport View, is_written
from ..values.arithmetic cimport unlikely
from ..values.dtypes cimport TYPE_COUNT
from .driver cimport Context


cdef extern from "../cubepack/include/cubepack/tensor_map_abi.h" nogil:
    const uint64_t MAP_TAG "cubepack::cpu::tensor_map_tag"

    enum MapType "cubepack::cpu::MapType":
        pass

    struct HostMap "cubepack::cpu::TensorMap":
        uint64_t tag, address
        uint64_t extents[5]
        uint64_t strides[5]
        unsigned short box[5]
        unsigned char steps[5]
        unsigned char rank, interleave, swizzle, l2_promotion
        MapType type
        bint nan_fill, read_only

cdef enum:
    MAP_BYTES = 128
    MAP_ALIGNMENT = 64
    MAX_MAP_RANK = 5

# In place of the tag, after the bytes of a raw kernel's parameter that only has a map's size, or of a user's own map.
cdef enum:
    NO_MAP
    OPAQUE_MAP

# A launch passes `bytes`. What they say follows, since a driver's are opaque and tools move launches to other memory.
cdef struct PackedMap:
    uint64_t bytes[16]
    HostMap described


cdef class MapSpec:
    cdef HostMap blank  # the fields that no array changes
    cdef unsigned char types[TYPE_COUNT]  # one more than the driver's number, for each dtype that has passed


cdef class MappedArray:
    cdef readonly MapSpec spec
    cdef readonly object array
    cdef readonly bint read_only


# Writes one parameter's maps, and remembers the last.
cdef class MapWriter:
    cdef MapSpec spec
    cdef Context context  # None if the maps are the CPU's
    cdef PackedMap last
    cdef int device, code, rank
    cdef bint written
    cdef int64_t shape[MAX_MAP_RANK]
    cdef int64_t strides[MAX_MAP_RANK]

cdef int write_new_map(MapWriter writer, MapSpec spec, const View* view, int device, PackedMap* out) except -1
cdef int follow_array(MapWriter writer, const View* view) except -1
# Has a map point to other memory, which is aligned as the first was.
cdef int move_map(PackedMap* packed, const View* view, int device) except -1
# Makes `bytes` from `described`, where a context of the device is current. Returns the driver's status.
cdef int encode_map(PackedMap* packed) noexcept nogil
cdef Context context_for_maps(int device, label)


cdef inline bint is_like_last(MapWriter writer, MapSpec spec, const View* view, int device) noexcept:
    """In all but its address."""
    cdef int d
    if (
        spec is not writer.spec or device != writer.device or view.code != writer.code or view.rank != writer.rank
        or is_written(view) != writer.written
    ):
        return False
    for d in range(view.rank):
        if view.shape[d] != writer.shape[d] or view.strides[d] != writer.strides[d]:
            return False
    return True


cdef inline int write_map(MapWriter writer, MapSpec spec, const View* view, int device, PackedMap* out) except -1:
    """For the CPU, if `device` is not the array's own: the array then only stands in for another."""
    if unlikely(not is_like_last(writer, spec, view, device)):
        return write_new_map(writer, spec, view, device, out)
    if <uint64_t>view.pointer != writer.last.described.address:
        follow_array(writer, view)
    out[0] = writer.last
    return 0
