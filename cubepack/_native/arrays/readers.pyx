"""Readers turn one library's arrays into views. This file has the general one, NumPy's and CuPy's."""

cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF

from .cupy_stream cimport CupyStream, current_stream
from ..values.dtypes cimport UNSUPPORTED, code_of_dtype, code_of_record, is_record, size_shift
from .fields cimport CupyArray, CupyMemoryPointer
from ..values.limits cimport MAX_RANK
from .view cimport measure, measure_any, measure_records, refuse_rank, words_of

import math

cnp.import_array()


cdef class Loan:
    """An array as Python code describes it. `strides` are in bytes, or None for C order.

    `stream` is where its producer works, if not on the reader's current stream. `keepalive` is held
    until the kernel has run.
    """

    def __init__(self, pointer, shape, strides, cnp.dtype dtype not None, device, writable,
                 stream=None, keepalive=None):
        self.pointer, self.dtype, self.device, self.writable = pointer, dtype, device, writable
        self.shape = tuple(shape)
        self.strides = None if strides is None else tuple(strides)
        self.stream, self.keepalive = stream, keepalive


cdef class Reader:
    """Reads arrays through `describe(array, label) -> Loan`, and streams through `current_stream(device)`."""

    def __init__(self, Allocator allocator, bint stable):
        self.allocator = allocator
        self.stable = stable

    cdef int read(self, source, View* view) except -1:
        cdef Loan loan = <Loan?>self.describe(source, <object>view.label)
        cdef int64_t shape[MAX_RANK]
        cdef int64_t strides[MAX_RANK]
        cdef int d
        set_type(view, loan.dtype)
        view.pointer, view.device, view.writable = <char*>loan.pointer, loan.device, loan.writable
        view.rank = len(loan.shape)
        if view.rank > MAX_RANK:
            refuse_rank(view)
        if not self.stable:
            check_plausible(loan, <object>view.label)
        for d in range(view.rank):
            shape[d] = loan.shape[d]
            strides[d] = 0 if loan.strides is None else loan.strides[d]
        if is_record(view.code):
            measure_records(view, view.rank, shape, <int64_t*>NULL if loan.strides is None else &strides[0])
        elif loan.strides is None:
            measure_any(view, view.rank, shape, NULL, 0)
        else:
            measure_any(view, view.rank, shape, strides, size_shift(view.code))
        if loan.stream is not None or loan.keepalive is not None:
            Py_INCREF(loan)
            view.loan = <PyObject*>loan
        return 0

    cdef intptr_t stream(self, int device) except? -1:
        return self.current_stream(device)

    cdef bint before_launch(self, const View* first, const View* end) except -1:
        return False


cdef int read_view(PyObject* reader, PyObject* source, View* view) except -1:
    cdef Fields fields
    if not read_fields(&fields, (<Reader>reader).array_struct, source):
        return (<Reader>reader).read(<object>source, view)
    view.pointer, view.device, view.writable = fields.pointer, fields.device, fields.writable
    set_type(view, <object>fields.dtype)
    if is_record(view.code):
        return measure_records(view, fields.rank, fields.shape, fields.strides)
    cdef int shift = size_shift(view.code)
    measure(view, fields.rank, fields.shape, fields.strides, shift, shift)
    cdef KnownDtype* known = place_of_dtype(fields.dtype)
    cdef PyObject* replaced = known.dtype
    Py_INCREF(<object>fields.dtype)
    known[0] = KnownDtype(fields.dtype, view.code, shift)
    Py_XDECREF(replaced)
    return 0


cdef int check_plausible(Loan loan, label) except -1:
    """A foreign producer's word is all there is to go on, so at least it must make sense."""
    strides = loan.strides or ()
    reach = sum([abs(extent * stride) for extent, stride in zip(loan.shape, strides)])
    size = math.prod(loan.shape)
    room = math.prod([extent or 1 for extent in loan.shape]) * loan.dtype.itemsize  # as NumPy counts it
    if loan.strides is not None and len(strides) != len(loan.shape):
        raise ValueError(f"{label} has shape {loan.shape}, but strides {strides}")
    if min(loan.shape, default=0) < 0 or max(reach, room) >> 62:
        raise ValueError(f"{label} has shape {loan.shape} and strides {loan.strides}, which no memory can hold")
    if size and not loan.pointer:
        raise ValueError(f"{label} has {size} elements, but a null pointer")
    return 0


cdef int set_type(View* view, dtype) except -1:
    view.code = code_of_dtype(dtype)
    if view.code == UNSUPPORTED and dtype.names is not None:
        try:
            view.code = code_of_record(dtype)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{<object>view.label} has a record dtype that a kernel cannot take: {error}") from None
    elif view.code == UNSUPPORTED:
        cause = "which is not an element type" if dtype.isnative else "which is byte-swapped"
        raise TypeError(f"{<object>view.label} has dtype {dtype}, {cause}; convert it with astype()")
    return 0


cdef class NumpyReader(Reader):
    def __init__(self, allocator):
        Reader.__init__(self, allocator, True)
        self.array_struct = NUMPY_STRUCT


cdef class CupyReader(Reader):
    """Reads CuPy's array struct directly. Use it only once `matches` has passed."""

    cdef CupyStream streams

    def __init__(self, allocator, CupyStream streams not None):
        Reader.__init__(self, allocator, True)
        self.array_struct, self.streams = CUPY_STRUCT, streams

    @staticmethod
    def matches(array):
        """Whether the struct holds what the attributes say. Follows no pointer before its neighbours agree."""
        cdef const CupyArray* fields = <const CupyArray*><void*>array
        cdef int rank = array.ndim
        data = array.data
        return (
            type(array).__basicsize__ >= sizeof(CupyArray)
            and type(data).__basicsize__ >= sizeof(CupyMemoryPointer)
            and <size_t>fields.dtype == <size_t>id(array.dtype)
            and <size_t>fields.data == <size_t>id(data)
            and <size_t>fields.data.pointer == <size_t>data.ptr
            and fields.data.device == data.device_id
            and fields.shape.end - fields.shape.begin == rank == fields.strides.end - fields.strides.begin
            and words_of(fields.shape.begin, rank) == array.shape
            and words_of(fields.strides.begin, rank) == array.strides
        )

    cdef int read(self, source, View* view) except -1:
        raise TypeError(f"{<object>view.label} is a CuPy array that was never initialized")

    cdef intptr_t stream(self, int device) except? -1:
        cdef PyObject* streams = <PyObject*>self.streams  # Cython lends a local without counting a reference
        return current_stream(<CupyStream>streams, device)
