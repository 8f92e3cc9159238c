from cpython.object cimport PyObject
from libc.stdint cimport int64_t, intptr_t

from ..values.arithmetic cimport likely, unlikely
from .allocators cimport Allocator
from .fields cimport Fields, read_cupy_fields, read_numpy_fields
from .view cimport View, measure_usual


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
    cdef public bint unordered  # its producer's later work may go to a stream that we do not know


cdef class Reader:
    cdef Allocator allocator  # None if its library cannot make outputs
    cdef ArrayStruct array_struct  # if it is known, an array's fields are read from its struct, with no call of `read`
    cdef bint stable  # an array of this kind keeps its memory and shape for as long as it lives
    cdef bint hears_of_launches  # its library must be told of writes, so `before_launch` is called

    cdef int read(self, source, View* view) except -1
    cdef intptr_t stream(self, int device) except? -1
    # Given a launch's views, from the first that is this reader's. True if autograd recorded a write.
    cdef bint before_launch(self, const View* first, const View* end) except -1


cdef enum:
    KNOWN_DTYPES = 256

# A dtype that `read_view` has met. It is no record's, so it never changes.
cdef struct KnownDtype:
    PyObject* dtype  # owned
    int code, shift

cdef KnownDtype known_dtypes[KNOWN_DTYPES]

cdef int set_type(View* view, dtype) except -1
# Reads any array that the reader takes.
cdef int read_view(PyObject* reader, PyObject* source, View* view) except -1


cdef inline KnownDtype* place_of_dtype(PyObject* dtype) noexcept:
    return &known_dtypes[(<size_t>dtype >> 4) % KNOWN_DTYPES]


cdef inline bint read_fields(Fields* fields, ArrayStruct array_struct, PyObject* source) noexcept:
    if likely(array_struct == CUPY_STRUCT):
        return read_cupy_fields(fields, source)
    if likely(array_struct == NUMPY_STRUCT):
        read_numpy_fields(fields, source)
    return array_struct == NUMPY_STRUCT


cdef inline bint read_usual_view(PyObject* reader, PyObject* source, View* view) noexcept:
    """The part of `read_view` that calls nothing. False if the array needs the rest."""
    cdef Fields fields
    if unlikely(not read_fields(&fields, (<Reader>reader).array_struct, source)):
        return False
    view.pointer, view.device, view.writable = fields.pointer, fields.device, fields.writable
    cdef const KnownDtype* known = place_of_dtype(fields.dtype)
    if unlikely(known.dtype != fields.dtype):
        return False
    view.code = known.code
    return measure_usual(view, fields.rank, fields.shape, fields.strides, known.shift, known.shift)
