"""Checking a raw kernel's arguments against its parameter types, and writing their bytes."""

cimport cython
cimport numpy as cnp
from cpython.tuple cimport PyTuple_GET_ITEM
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from ..arrays.group cimport add_array, device_name, reader_for
from ..values.dtypes cimport BOOL, F32, I8, I64, U64, UNSUPPORTED, dtype_of, is_complex, size_shift
from ..launch.geometry cimport check_parameter_bytes
from ..values.numbers cimport Number, encode_number, read_number
from .readers cimport is_bare_memory, raw_reader_for, read_handle
from ..arrays.readers cimport Reader
from ..arrays.view cimport HOST, READS, UPDATES, View, name_of

import warnings

import numpy as np

from ..values.dtypes import TYPE_NAMES

cnp.import_array()

cdef enum:
    LOWEST_ADDRESS = 65536  # Linux maps nothing below, so a smaller integer is an argument out of place


@cython.final
cdef class RawSignature:
    """`parameters` are those of `cubepack.raw.parameters`."""

    def __cinit__(self, str name, tuple parameters):
        cdef RawSlot slot
        self.name, self.parameters = name, parameters
        self.labels = [f"{name}(): args[{k}] ({each.spelling})" for k, each in enumerate(parameters)]
        check_parameter_bytes(name, sum([each.size for each in parameters]))
        for parameter, label in zip(parameters, self.labels):
            slot.code = TYPE_NAMES.index(parameter.element) if parameter.element else UNSUPPORTED
            slot.kind = POINTER if parameter.is_pointer else NUMBER if parameter.element else RECORD
            slot.role = UPDATES if parameter.is_written else READS
            slot.size, slot.alignment, slot.offset = parameter.size, parameter.alignment, self.packed_bytes
            slot.label, slot.warned = <PyObject*>label, False
            slot.scalar_class = NULL
            if slot.kind == NUMBER and F32 <= slot.code <= BOOL:
                scalar_class = dtype_of(slot.code).type
                slot.scalar_class = <PyObject*>scalar_class
            self.slots.push_back(slot)
            self.packed_bytes += (slot.size + 15) & ~(<size_t>15)
            self.pointer_count += slot.kind == POINTER

    cdef int pack(self, tuple args, Arrays* arrays, void** params, char* packed) except -1:
        cdef RawSlot* slot
        cdef PyObject* argument
        cdef size_t k
        if <size_t>len(args) != self.slots.size():
            refuse_count(self, args)
        try:
            for k in range(self.slots.size()):
                slot, argument = &self.slots[k], PyTuple_GET_ITEM(args, k)
                params[k] = packed + slot.offset
                if slot.kind == POINTER:
                    pack_pointer(slot, <object>argument, arrays, <uint64_t*>params[k])
                elif <PyObject*>argument.ob_type == slot.scalar_class:
                    # The value follows the header, and the object's size is a whole number of words.
                    memcpy(params[k], <char*>argument + sizeof(PyObject), 8)
                elif slot.kind == NUMBER:
                    pack_number(slot, <object>argument, <uint64_t*>params[k])
                else:
                    pack_record(slot, <object>argument, params[k])
        except ValueError:
            refuse_host_array(arrays)
            raise
        return 0


cdef inline int pack_pointer(RawSlot* slot, argument, Arrays* arrays, uint64_t* out) except -1:
    cdef const View* view
    if argument is None:
        out[0] = 0
        return 0
    cdef PyObject* reader = reader_for(argument)
    if reader == <PyObject*>None:
        return pack_address(slot, argument, out)
    if slot.code == UNSUPPORTED or not (<Reader>reader).stable:
        reader = raw_reader_for(argument, reader, slot.code == UNSUPPORTED)
    view = add_array(arrays, argument, reader, <object>slot.label, slot.role)
    if view.code != slot.code:
        check_elements(slot, view)
    if not (view.contiguous or slot.warned):
        warn_of_strides(slot)
    out[0] = <uint64_t>view.pointer
    return 0


cdef int check_elements(const RawSlot* slot, const View* view) except -1:
    """Signed and unsigned integers of one width pass for each other, as they do in C."""
    cdef bint integers = I8 <= slot.code <= BOOL and I8 <= view.code <= BOOL
    if not (
        slot.code == UNSUPPORTED
        or (integers and size_shift(slot.code) == size_shift(view.code))
        or is_bare_memory(<object>view.source)
    ):
        raise TypeError(
            f"{<object>slot.label} must be an array of {dtype_of(slot.code)}, not of {dtype_of(view.code)}"
        )
    if view.size and <size_t>view.pointer & (slot.alignment - 1):
        raise ValueError(
            f"{<object>slot.label} is misaligned: its address {<size_t>view.pointer:#x} "
            f"is not a multiple of {slot.alignment}"
        )
    return 0


cdef int pack_address(const RawSlot* slot, argument, uint64_t* out) except -1:
    cdef Number number
    cdef bint is_word = isinstance(argument, np.integer) and argument.itemsize == 8
    if type(argument) is not int and not is_word:
        raise TypeError(f"{<object>slot.label} must be an array, not {type(argument).__name__}")
    if argument != 0 and argument < LOWEST_ADDRESS:
        raise TypeError(
            f"{<object>slot.label} must be an array or an address, "
            f"not the {type(argument).__name__} {argument}"
        )
    read_number(argument, &number, <object>slot.label)
    return encode_number(&number, U64, out, <object>slot.label)


cdef inline int pack_number(const RawSlot* slot, argument, uint64_t* out) except -1:
    """Writes whole words, whose low bytes come first."""
    cdef Number number
    if type(argument) is not int and type(argument) is not float and reader_for(argument) != <PyObject*>None:
        if isinstance(argument, cnp.ndarray) and cnp.PyArray_SIZE(argument) == 1:
            argument = argument.flat[0]
        elif (slot.code == U64 or slot.code == I64) and read_handle(argument, out):
            return 0
    read_number(argument, &number, <object>slot.label)
    encode_number(&number, slot.code, out, <object>slot.label)
    if is_complex(slot.code) and slot.size == 8:
        (<uint32_t*>out)[1] = <uint32_t>out[1]
    return 0


cdef int pack_record(const RawSlot* slot, argument, void* out) except -1:
    if not (isinstance(argument, (cnp.ndarray, cnp.generic)) or type(argument) is complex):
        raise TypeError(
            f"{<object>slot.label} is passed by value, so it must be a NumPy record of {slot.size} bytes, "
            f"not {type(argument).__module__}.{type(argument).__name__}".replace("builtins.", "")
        )
    cdef cnp.ndarray array = cnp.PyArray_FROM_OF(argument, cnp.NPY_ARRAY_C_CONTIGUOUS)
    if <size_t>cnp.PyArray_NBYTES(array) != slot.size:
        shown = f"{array.dtype}" if array.size == 1 else f"an array of {array.size} {array.dtype}"
        raise TypeError(f"{<object>slot.label} takes {slot.size} bytes, but {shown} has {array.nbytes}")
    if array.dtype.hasobject or not array.dtype.isnative:
        cause = "holds Python objects" if array.dtype.hasobject else "is byte-swapped"
        raise TypeError(f"{<object>slot.label} has dtype {array.dtype}, which {cause}")
    memcpy(out, cnp.PyArray_BYTES(array), slot.size)
    return 0


cdef int refuse_count(RawSignature signature, tuple args) except -1:
    types = ", ".join([parameter.spelling for parameter in signature.parameters])
    raise TypeError(
        f"{signature.name}({types}) takes {signature.slots.size()} "
        f"argument{'' if signature.slots.size() == 1 else 's'}, but args has {len(args)}"
    )


cdef int refuse_host_array(const Arrays* arrays) except -1:
    """If the last array read made a mix of host and device memory, blames the one on the host."""
    cdef const View* host = arrays.views
    cdef const View* other = &arrays.views[max(arrays.count - 1, 0)]
    if host == other or (host.device == HOST) == (other.device == HOST):
        return 0
    if other.device == HOST:
        host, other = other, host
    cls = type(<object>host.source)
    raise TypeError(
        f"{<object>host.label} is a {cls.__module__}.{cls.__name__} in host memory, "
        f"but {name_of(other)} is on {device_name(other.device)}"
    ) from None


cdef int warn_of_strides(RawSlot* slot) except -1:
    warnings.warn(f"{<object>slot.label} is not C-contiguous, and a raw kernel cannot see its strides")
    slot.warned = True  # only now, so that a warning that is an error stays one
    return 0
