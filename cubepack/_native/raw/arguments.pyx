"""Checking a raw kernel's arguments against its parameter types, and writing their bytes."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.tuple cimport PyTuple_GET_ITEM
from libc.stdint cimport INT32_MAX, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from ..arrays.group cimport add_array, device_name, reader_for
from ..values.arithmetic cimport magnitude_of
from ..values.dtypes cimport BOOL, C64, C128, F32, F64, I8, I64, U8, U64, UNSUPPORTED, dtype_of, size_shift
from ..launch.geometry cimport check_parameter_bytes
from ..launch.tensor_maps cimport MAP_BYTES, MapWriter, PackedMap
from ..values.numbers cimport HUGE, REAL, SIGNED, Number, encode_number, read_number
from .map_arguments cimport pack_map, refuse_driver_map, refuse_misplaced_map
from .memory cimport has_numpy_dtype, is_bare_memory, raw_reader_for, read_handle
from .records cimport check_lanes, check_records, is_ctypes_record, pack_record
from .slot cimport NUMBER, POINTER, RECORD, STRIDED, UNTYPED, ParameterKind
from .strides cimport check_strides
from ..arrays.readers cimport Reader
from ..arrays.view cimport HOST, NO_DEVICE, READS, UPDATES, View, name_of

import functools

import numpy as np

from ..values.dtypes import TYPE_NAMES

cnp.import_array()

cdef enum:
    LOWEST_ADDRESS = 65536  # Linux maps nothing below, so a smaller integer is an argument out of place


@cython.final
cdef class RawSignature:
    """`parameters` are those of `cubepack.codegen.raw_parameters`.

    `may_write(position, device)` is false if the code for that device surely only reads through that pointer.
    """

    def __cinit__(self, str name, tuple parameters, may_write):
        cdef RawSlot slot
        self.name, self.parameters = name, parameters
        self.labels = [f"{name}(): args[{k}] ({each.spelling})" for k, each in enumerate(parameters)]
        check_parameter_bytes(name, sum([each.size for each in parameters]))
        self.write_finders = [functools.partial(may_write, k) for k in range(len(parameters))]
        self.accepted = [[None] for _ in parameters]
        self.map_writers = []
        for parameter, label, accepted in zip(parameters, self.labels, self.accepted):
            slot.code = TYPE_NAMES.index(parameter.element) if parameter.element else UNSUPPORTED
            slot.lane = TYPE_NAMES.index(parameter.lane) if parameter.lane else UNSUPPORTED
            slot.kind = kind_of(parameter)
            slot.rank, slot.contiguous, slot.narrow_index = parameter.strided or (0, False, False)
            slot.item_size, slot.accepted = parameter.item_size, <PyObject*>accepted
            slot.role = UPDATES if parameter.is_written else READS
            slot.size, slot.alignment, slot.offset = parameter.size, parameter.alignment, self.packed_bytes
            slot.label, slot.warned, slot.warned_of_lanes = <PyObject*>label, False, False
            slot.may_write = NULL
            slot.only_read_on = NO_DEVICE
            if slot.kind == POINTER and parameter.is_written:
                slot.may_write = <PyObject*>self.write_finders[self.slots.size()]
            slot.scalar_class = NULL
            if slot.kind == NUMBER and F32 <= slot.code <= BOOL:
                scalar_class = dtype_of(slot.code).type
                slot.scalar_class = <PyObject*>scalar_class
            slot.map_writer = NULL
            if slot.size == MAP_BYTES:
                self.map_writers.append(MapWriter())
                slot.map_writer = <PyObject*>self.map_writers[-1]
            self.slots.push_back(slot)
            self.packed_bytes += sizeof(PackedMap) if slot.size == MAP_BYTES else (slot.size + 15) & ~(<size_t>15)
            self.pointer_count += (
                slot.kind in (POINTER, STRIDED) or (slot.kind == UNTYPED and slot.size == 8) or slot.size == MAP_BYTES
            )

    cdef int pack(self, tuple args, Arrays* arrays, void** params, char* packed) except -1:
        cdef RawSlot* slot
        cdef PyObject* argument
        cdef size_t k
        cdef bint undecided = False, has_view = False
        if <size_t>len(args) != self.slots.size():
            refuse_count(self, args)
        try:
            for k in range(self.slots.size()):
                slot, argument = &self.slots[k], PyTuple_GET_ITEM(args, k)
                params[k] = packed + slot.offset
                if slot.kind == POINTER:
                    has_view |= pack_pointer(slot, <object>argument, arrays, <uint64_t*>params[k])
                elif <PyObject*>argument.ob_type == slot.scalar_class:
                    # The value follows the header, and the object's size is a whole number of words.
                    memcpy(params[k], <char*>argument + sizeof(PyObject), 8)
                elif slot.kind == NUMBER:
                    pack_number(slot, <object>argument, <uint64_t*>params[k])
                elif is_value_or_pointer(slot, <object>argument):
                    undecided = True
                elif slot.size != MAP_BYTES or not pack_map(slot, <object>argument, arrays, <PackedMap*>params[k]):
                    has_view |= pack_uncommon(slot, <object>argument, arrays, params[k])
            if undecided:
                pack_undecided(self, args, arrays, params)
        except ValueError:
            refuse_host_array(arrays)
            raise
        except TypeError:
            for k in range(self.slots.size()):
                refuse_misplaced_map(&self.slots[k], args[k])
            raise
        if arrays.device == HOST and self.map_writers:
            for k in range(self.slots.size()):
                refuse_driver_map(&self.slots[k], <PackedMap*>params[k])
        return check_strides(self.slots.data(), self.slots.size(), arrays, params) if has_view else 0


cdef ParameterKind kind_of(parameter) except *:
    if parameter.untyped:
        return UNTYPED
    if parameter.strided:
        return STRIDED
    return POINTER if parameter.is_pointer else NUMBER if parameter.element else RECORD


cdef inline int pack_pointer(RawSlot* slot, argument, Arrays* arrays, uint64_t* out) except -1:
    """1 for an array that is not C-contiguous."""
    cdef const View* view
    if argument is None:
        out[0] = 0
        return 0
    cdef PyObject* reader = reader_for(argument)
    if reader == <PyObject*>None:
        return pack_address(slot, argument, out)
    if slot.code == UNSUPPORTED or not (<Reader>reader).stable:
        reader = raw_reader_for(argument, reader, slot.code == UNSUPPORTED)
    if (<Reader>reader).hears_of_launches and slot.may_write != NULL:
        view = add_as_the_code_uses_it(slot, argument, reader, arrays)
    else:
        view = add_array(arrays, argument, reader, <object>slot.label, slot.role)
    if view.code != slot.code:
        check_elements(slot, view)
    out[0] = <uint64_t>view.pointer
    return not view.contiguous


cdef const View* add_as_the_code_uses_it(RawSlot* slot, argument, PyObject* reader, Arrays* arrays) except NULL:
    """Many kernels leave `const` off their inputs, and a write that never happens would break autograd's backward."""
    may_write = <object>slot.may_write
    cdef View* view = add_array(arrays, argument, reader, <object>slot.label, READS)
    if view.device == slot.only_read_on or not may_write(view.device):
        slot.only_read_on = view.device
        return view
    slot.may_write = NULL
    arrays.count, arrays.free_words = arrays.count - 1, view.shape  # it is read again, by the rules for an output
    return add_array(arrays, argument, reader, <object>slot.label, slot.role)


cdef int check_elements(RawSlot* slot, const View* view) except -1:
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
    if slot.code == UNSUPPORTED and slot.item_size:
        if view.code != U8:
            if slot.lane != UNSUPPORTED:
                check_lanes(slot, view.code, None)
        elif has_numpy_dtype(<object>view.source):  # records are read as bytes
            check_records(slot, (<object>view.source).dtype)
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
    return write_number(&number, slot.code, out, <object>slot.label)


cdef inline int write_number(const Number* number, int code, uint64_t* out, label) except -1:
    encode_number(number, code, out, label)
    if code == C64:
        (<uint32_t*>out)[1] = <uint32_t>out[1]
    return 0


cdef int pack_uncommon(RawSlot* slot, argument, Arrays* arrays, void* out) except -1:
    if slot.kind == STRIDED and not is_whole_struct(slot, argument):
        return pack_strided(slot, argument, arrays, <int64_t*>out)
    if slot.kind == UNTYPED:
        return pack_untyped(slot, argument, arrays, <uint64_t*>out)
    return pack_record(slot, argument, out)


cdef bint is_whole_struct(const RawSlot* slot, argument) except -1:
    """A CArray that the caller has laid out."""
    if isinstance(argument, (cnp.ndarray, cnp.flexible)):
        return (<cnp.dtype>argument.dtype).type_num == cnp.NPY_VOID and (
            <size_t>argument.itemsize == slot.size != slot.item_size
        )
    return is_ctypes_record(argument)


cdef int pack_strided(RawSlot* slot, argument, Arrays* arrays, int64_t* out) except -1:
    """The address, the size, the shape, and the strides in bytes."""
    cdef PyObject* usual = reader_for(argument)
    if usual == <PyObject*>None or is_bare_memory(argument):
        raise TypeError(f"{<object>slot.label} must be an array, not {type(argument).__name__}")
    cdef PyObject* reader = raw_reader_for(argument, usual, slot.code == UNSUPPORTED)
    cdef const View* view = add_array(arrays, argument, reader, <object>slot.label, slot.role)
    cdef bint opaque = reader != usual  # then the view has no geometry
    cdef int d, rank = argument.ndim if opaque else view.rank
    cdef size_t item_size = argument.itemsize if opaque else 1 << size_shift(view.code)
    cdef uint64_t reach = 0
    if view.code != slot.code:
        check_elements(slot, view)
    if item_size != slot.item_size:
        raise TypeError(f"{<object>slot.label} has items of {slot.item_size} bytes, but the array's have {item_size}")
    if rank != slot.rank:
        raise ValueError(f"{<object>slot.label} must have {slot.rank} axes, not {rank}")
    if slot.contiguous and not view.contiguous:
        raise ValueError(f"{<object>slot.label} must be C-contiguous, as its type says")
    out[0], out[1] = <int64_t>view.pointer, 1
    for d in range(rank):
        out[2 + d] = argument.shape[d] if opaque else view.shape[d]
        out[2 + rank + d] = argument.strides[d] if opaque else <uint64_t>view.strides[d] * item_size
        out[1] *= out[2 + d]
        if out[2 + d] > 1:
            reach += (out[2 + d] - 1) * magnitude_of(out[2 + rank + d])
            if out[2 + rank + d] & (slot.alignment - 1):
                raise ValueError(f"{<object>slot.label} is misaligned: a stride is not a multiple of {slot.alignment}")
    if slot.narrow_index and out[1] and (reach > INT32_MAX or out[1] > INT32_MAX):
        raise ValueError(f"{<object>slot.label} is too large for the 32-bit indexing that its type asks for")
    return 0


cdef inline bint is_value_or_pointer(const RawSlot* slot, argument) noexcept:
    """A NumPy array of one number, for a parameter that a PTX file says is a 64-bit integer or a pointer."""
    return (
        slot.kind == UNTYPED and slot.size == 8 and slot.code != UNSUPPORTED
        and isinstance(argument, cnp.ndarray) and cnp.PyArray_SIZE(argument) == 1
        and cnp.PyArray_TYPE(argument) != cnp.NPY_VOID
    )


cdef int pack_undecided(RawSignature signature, tuple args, Arrays* arrays, void** params) except -1:
    """Beside device arrays each is a value, as in CuPy. Otherwise it is an array, and the kernel runs on the CPU."""
    cdef bint are_values = arrays.count and arrays.views[0].device != HOST
    cdef size_t k
    for k in range(signature.slots.size()):
        if not is_value_or_pointer(&signature.slots[k], args[k]):
            continue
        if are_values:
            pack_untyped(&signature.slots[k], args[k], arrays, <uint64_t*>params[k])
        else:
            pack_address_of(&signature.slots[k], args[k], arrays, <uint64_t*>params[k])
    return 0


cdef int pack_untyped(RawSlot* slot, argument, Arrays* arrays, uint64_t* out) except -1:
    """The argument's own kind is trusted, and made or checked to have the parameter's size."""
    cdef Number number
    cdef int code = UNSUPPORTED, shift = 0
    cdef bint is_integer = slot.code != UNSUPPORTED
    if isinstance(argument, cnp.ndarray) and cnp.PyArray_SIZE(argument) == 1:
        argument = argument.flat[0]
    if isinstance(argument, (cnp.flexible, cnp.ndarray)) or is_ctypes_record(argument):
        if slot.size == 8 and isinstance(argument, cnp.ndarray):  # more likely meant for a pointer than as a vector
            return pack_address_of(slot, argument, arrays, out)
        return pack_record(slot, argument, out)
    if argument is None or type(argument) not in (int, float) and reader_for(argument) != <PyObject*>None:
        if slot.size != 8:
            raise TypeError(f"{<object>slot.label} is not a pointer, so it cannot take {type(argument).__name__}")
        if not is_bare_memory(argument) and read_handle(argument, out):
            return 0
        return pack_address_of(slot, argument, arrays, out)
    read_number(argument, &number, <object>slot.label)
    while <size_t>1 << shift < slot.size:
        shift += 1
    if number.kind <= HUGE:
        if <size_t>1 << shift == slot.size and shift <= 3:
            code = (I8 if number.kind == SIGNED and number.integer < 0 else U8) + shift
    elif is_integer:
        raise TypeError(f"{<object>slot.label} is an integer or a pointer, not {type(argument).__name__}")
    elif isinstance(argument, cnp.generic):
        return pack_record(slot, argument, out)
    elif number.kind == REAL:
        code = F32 if slot.size == 4 else F64 if slot.size == 8 else UNSUPPORTED
    else:
        code = C64 if slot.size == 8 else C128 if slot.size == 16 else UNSUPPORTED
    if code == UNSUPPORTED:
        raise TypeError(f"{<object>slot.label} cannot take {type(argument).__name__}; pass a NumPy value of its type")
    return write_number(&number, code, out, <object>slot.label)


cdef int pack_address_of(RawSlot* slot, argument, Arrays* arrays, uint64_t* out) except -1:
    """As for a `void*`."""
    cdef RawSlot pointer = slot[0]
    pointer.code = UNSUPPORTED
    return pack_pointer(&pointer, argument, arrays, out)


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
