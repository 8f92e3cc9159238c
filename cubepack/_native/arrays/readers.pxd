from cpython.object cimport PyObject
from libc.stdint cimport int64_t, intptr_t

from ..values.dtypes cimport NUMPY_TYPES, UNSUPPORTED, by_number, size_shift
from .allocators cimport Allocator
from .fields cimport Fields, read_cupy_fields, read_numpy_fields, type_number
from .view cimport View, measure


cdef enum ArrayStruct:
    UNKNOWN_STRUCT
    NUMPY_STRUCT
    CUPY_STRUCT


cdef class Loan:
    cdef readonly object stream, keepalive
    cdef intptr_t pointer
    cdef tuple shape, strides
    cdef object dtype
    cdef int device
    cdef bint writable


cdef class Reader:
    cdef Allocator allocator  # None if its library cannot make outputs
    cdef ArrayStruct array_struct  # if it is known, `read_view` needs no call of `read`
    cdef bint stable  # an array of this kind keeps its memory and shape for as long as it lives

    cdef int read(self, source, View* view) except -1
    cdef intptr_t stream(self, int device) except? -1
    cdef int before_writing(self, source) except -1


cdef int set_type(View* view, dtype) except -1


cdef inline int read_view(PyObject* reader, PyObject* source, View* view) except -1:
    cdef Fields fields
    if (<Reader>reader).array_struct == NUMPY_STRUCT:
        read_numpy_fields(&fields, source)
    elif (<Reader>reader).array_struct != CUPY_STRUCT or not read_cupy_fields(&fields, source):
        return (<Reader>reader).read(<object>source, view)
    cdef unsigned number = type_number(fields.dtype)
    view.code = by_number[number] if number < NUMPY_TYPES else UNSUPPORTED
    if view.code == UNSUPPORTED:
        set_type(view, <object>fields.dtype)
    view.pointer, view.rank, view.device, view.writable = fields.pointer, fields.rank, fields.device, fields.writable
    return measure(view, fields.shape, fields.strides, size_shift(view.code))
