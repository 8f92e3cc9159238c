from cpython.object cimport PyObject
from libc.stdint cimport int64_t, intptr_t

from ..values.arithmetic cimport likely, unlikely
from ..values.dtypes cimport NUMPY_TYPES, UNSUPPORTED, by_number, is_record, size_shift
from .allocators cimport Allocator
from .fields cimport Fields, read_cupy_fields, read_numpy_fields, type_number
from .view cimport View, measure, measure_records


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
    cdef bint hears_of_launches  # it has a `before_launch`

    cdef int read(self, source, View* view) except -1
    cdef intptr_t stream(self, int device) except? -1
    # Given a launch's views, from the first that is this reader's. True if autograd recorded a write.
    cdef bint before_launch(self, const View* first, const View* end) except -1


cdef int set_type(View* view, dtype) except -1


cdef inline int read_view(PyObject* reader, PyObject* source, View* view) except -1:
    cdef Fields fields
    if likely((<Reader>reader).array_struct == CUPY_STRUCT and read_cupy_fields(&fields, source)):
        pass
    elif likely((<Reader>reader).array_struct == NUMPY_STRUCT):
        read_numpy_fields(&fields, source)
    else:
        return (<Reader>reader).read(<object>source, view)
    view.pointer, view.device, view.writable = fields.pointer, fields.device, fields.writable
    cdef unsigned number = type_number(fields.dtype)
    cdef int shift = by_number[number].shift if likely(number < NUMPY_TYPES) else UNSUPPORTED
    if unlikely(shift == UNSUPPORTED):
        set_type(view, <object>fields.dtype)
        if is_record(view.code):
            return measure_records(view, fields.rank, fields.shape, fields.strides)
        shift = size_shift(view.code)
    else:
        view.code = by_number[number].code
    return measure(view, fields.rank, fields.shape, fields.strides, shift, shift)
