"""A raw kernel's `CUtensorMap` parameter: from `spec.of(array)`, or as cuda.bindings has encoded it."""

from cpython.object cimport PyObject
from libc.string cimport memcpy

from ..arrays.group cimport add_array, reader_for
from ..arrays.view cimport READS, UPDATES, View
from ..launch.tensor_maps cimport MAP_ALIGNMENT, MAP_BYTES, NO_MAP, OPAQUE_MAP, MappedArray, MapWriter, write_map
from .slot cimport RECORD, UNTYPED

import sys

cdef dict modules = sys.modules


cdef bint pack_map(const RawSlot* slot, argument, Arrays* arrays, PackedMap* out) except -1:
    cdef const View* view
    cdef PyObject* array
    if type(argument) is MappedArray:
        check_parameter(slot)
        array = <PyObject*>(<MappedArray>argument).array
        view = add_array(
            arrays, <object>array, reader_for(<object>array), <object>slot.label,
            READS if (<MappedArray>argument).read_only else UPDATES,
        )
        write_map(<MapWriter>slot.map_writer, (<MappedArray>argument).spec, view, view.device, out)
        return True
    out.described.tag = NO_MAP
    if not is_driver_map(argument):
        return False
    check_parameter(slot)
    memcpy(out.bytes, <void*><size_t>argument.getPtr(), MAP_BYTES)
    out.described.tag = OPAQUE_MAP
    return True


cdef inline int check_parameter(const RawSlot* slot) except -1:
    if slot.kind != UNTYPED and (slot.kind != RECORD or slot.alignment < MAP_ALIGNMENT):
        raise TypeError(
            f"{<object>slot.label} is aligned to {slot.alignment} bytes, but a tensor map must be to "
            f"{<int>MAP_ALIGNMENT}; declare it as `const __grid_constant__ CUtensorMap`, from <cuda.h>"
        )
    return 0


cdef int refuse_driver_map(const RawSlot* slot, const PackedMap* packed) except -1:
    if slot.size == MAP_BYTES and packed.described.tag == OPAQUE_MAP:
        raise TypeError(
            f"{<object>slot.label} is a CUtensorMap, which only a GPU can read, but the arrays are in host memory; "
            "pass TensorMap(...).of(array)"
        )
    return 0


cdef int refuse_misplaced_map(const RawSlot* slot, argument) except -1:
    if slot.size != MAP_BYTES and (type(argument) is MappedArray or is_driver_map(argument)):
        raise TypeError(
            f"{<object>slot.label} cannot take a tensor map, which travels by value; "
            "declare it as `const __grid_constant__ CUtensorMap`"
        ) from None
    return 0


cdef bint is_driver_map(argument) except -1:
    bindings = modules.get("cuda.bindings.driver")
    return bindings is not None and isinstance(argument, bindings.CUtensorMap)


cdef copy_of_driver_map(argument):
    copy = modules["cuda.bindings.driver"].CUtensorMap()
    memcpy(<void*><size_t>copy.getPtr(), <void*><size_t>argument.getPtr(), MAP_BYTES)
    return copy
