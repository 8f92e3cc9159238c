"""Structs and vectors such as `float3`: passing one by value, and which arrays can hold them."""

cimport numpy as cnp
from cpython.buffer cimport PyBUF_FULL_RO, PyBuffer_Release, PyObject_GetBuffer
from libc.string cimport memcpy

from ..values.dtypes cimport BOOL, C64, C128, F32, F64, I8, U8, U64, UNSUPPORTED, code_of_dtype, dtype_of, size_shift

import ctypes
import warnings

import numpy as np

cnp.import_array()

cdef tuple CTYPES_RECORDS = (ctypes.Structure, ctypes.Union, ctypes.Array)


cdef bint is_ctypes_record(argument) except -1:
    return isinstance(argument, CTYPES_RECORDS)


cdef int pack_record(const RawSlot* slot, argument, void* out) except -1:
    if not (isinstance(argument, (cnp.ndarray, cnp.generic)) or type(argument) is complex):
        if is_ctypes_record(argument):
            return pack_ctypes(slot, argument, out)
        raise TypeError(
            f"{<object>slot.label} is passed by value, so it must be a ctypes structure or a NumPy record of "
            f"{slot.size} bytes, not {type(argument).__module__}.{type(argument).__name__}".replace("builtins.", "")
        )
    cdef cnp.ndarray array = cnp.PyArray_FROM_OF(argument, cnp.NPY_ARRAY_C_CONTIGUOUS)
    cdef cnp.dtype dtype = array.descr
    if <size_t>cnp.PyArray_NBYTES(array) != slot.size:
        shown = f"{dtype}" if array.size == 1 else f"an array of {array.size} {dtype}"
        raise TypeError(f"{<object>slot.label} takes {slot.size} bytes, but {shown} has {array.nbytes}")
    if (<object>dtype).hasobject or not (<object>dtype).isnative:
        cause = "holds Python objects" if (<object>dtype).hasobject else "is byte-swapped"
        raise TypeError(f"{<object>slot.label} has dtype {dtype}, which {cause}")
    if slot.lane != UNSUPPORTED and (<list>slot.accepted)[0] is not dtype:
        if not is_packed_word(slot, dtype):
            accept_vector(slot, dtype, dtype)
    memcpy(out, cnp.PyArray_BYTES(array), slot.size)
    return 0


cdef int pack_ctypes(const RawSlot* slot, argument, void* out) except -1:
    cdef Py_buffer buffer
    cls = type(argument)
    if (<list>slot.accepted)[0] is not cls:
        size = ctypes.sizeof(cls)
        if size != slot.size:
            raise TypeError(f"{<object>slot.label} takes {slot.size} bytes, but {cls.__name__} has {size}")
        if hasattr(cls, "_swappedbytes_"):
            raise TypeError(f"{<object>slot.label} is a {cls.__name__}, which is byte-swapped")
        if slot.lane != UNSUPPORTED and not isinstance(argument, ctypes.Union):
            accept_vector(slot, np.dtype(cls), cls)
        (<list>slot.accepted)[0] = cls
    PyObject_GetBuffer(argument, &buffer, PyBUF_FULL_RO)
    memcpy(out, buffer.buf, slot.size)
    PyBuffer_Release(&buffer)
    return 0


cdef bint is_packed_word(const RawSlot* slot, cnp.dtype dtype) except -1:
    """One integer for a whole `uchar4` or `__half2` was packed on purpose."""
    return <size_t>dtype.itemsize == slot.size and I8 <= code_of_dtype(dtype) <= U64 and not F32 <= slot.lane <= F64


cdef int accept_vector(const RawSlot* slot, dtype, key) except -1:
    stranger = foreign_field(slot.lane, dtype)
    if stranger is not None:
        raise TypeError(f"{<object>slot.label} has components of {dtype_of(slot.lane)}, not of {stranger}")
    (<list>slot.accepted)[0] = key
    return 0


cdef foreign_field(int lane, cnp.dtype dtype):
    """The first type in `dtype` that the vector would misread, or None."""
    if (<object>dtype).subdtype is not None:
        return foreign_field(lane, (<object>dtype).base)
    if dtype.type_num != cnp.NPY_VOID:
        return None if dtype.type_num == cnp.NPY_STRING or fits_lane(lane, code_of_dtype(dtype)) else dtype
    for name in (<object>dtype).names or ():
        stranger = foreign_field(lane, dtype[name])
        if stranger is not None:
            return stranger
    return None


cdef bint fits_lane(int lane, int code) noexcept:
    """Bytes fit anything, and a complex number is two components."""
    code = F32 if code == C64 else F64 if code == C128 else code
    if I8 <= lane <= BOOL and I8 <= code <= BOOL and size_shift(lane) == size_shift(code):
        return True
    return code == lane or code == U8 or code == I8


cdef int check_records(RawSlot* slot, dtype) except -1:
    cdef size_t size = (<cnp.dtype?>dtype).itemsize
    if (<list>slot.accepted)[0] is dtype or (<cnp.dtype>dtype).type_num != cnp.NPY_VOID or size == 1:
        return 0
    if slot.lane != UNSUPPORTED:
        stranger = foreign_field(slot.lane, dtype)
        if size == 0 or (size % slot.item_size and slot.item_size % size):
            raise TypeError(mismatch_of_lanes(slot, dtype))
        if stranger is not None:
            check_lanes(slot, code_of_dtype(stranger), dtype)
    elif size != slot.item_size:
        raise TypeError(
            f"{<object>slot.label} points to items of {slot.item_size} bytes, but the records of {dtype} have {size}; "
            "a dtype made with align=True is padded as a struct is"
        )
    (<list>slot.accepted)[0] = dtype
    return 0


cdef int check_lanes(RawSlot* slot, int code, records) except -1:
    """Integer vectors move floats as bytes, and a word may pack a `uchar4`. Any other mix is more likely a mistake."""
    if fits_lane(slot.lane, code):
        return 0
    cdef bint moves_floats = I8 <= slot.lane <= U64 and not I8 <= code <= BOOL
    cdef bint is_packed = I8 <= code <= U64 and size_shift(code) == 2 and slot.item_size == 4 and slot.lane != F32
    if not (moves_floats or is_packed):
        raise TypeError(mismatch_of_lanes(slot, dtype_of(code) if records is None else records))
    if not slot.warned_of_lanes:
        warnings.warn(mismatch_of_lanes(slot, dtype_of(code) if records is None else records))
        slot.warned_of_lanes = True
    return 0


cdef str mismatch_of_lanes(const RawSlot* slot, dtype):
    return (
        f"{<object>slot.label} points to vectors of {dtype_of(slot.lane)}, {slot.item_size} bytes each, but the array "
        f"holds {dtype}; if its bytes are meant, pass its .view('uint8')"
    )
