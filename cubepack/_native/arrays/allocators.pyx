"""Making and clearing outputs with each library's own allocator, and no Python bytecode."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF
from libc.stdint cimport uint64_t
from libc.string cimport memset

from ..values.dtypes cimport TYPE_COUNT, dtype_of
from ..values.limits cimport MAX_RANK
from .view cimport words_of

cnp.import_array()

cdef enum:
    LEGACY_STREAM = 1  # it and stream 0 are never captured

cdef extern from "numpy/arrayobject.h":
    PyTypeObject* ndarray_type "(&PyArray_Type)"
    object new_ndarray "PyArray_NewFromDescr" (
        PyTypeObject* cls, cnp.dtype stolen, int rank, const cnp.npy_intp* shape, const cnp.npy_intp* strides,
        void* data, int flags, PyObject* base,
    )


cdef class Allocator:
    cdef empty(self, const View* like, const int64_t* shape, int rank, int code, const int64_t* order):
        raise NotImplementedError

    cdef int clear(self, const View* view, bint hidden) except -1:
        raise NotImplementedError


cdef tuple stored_shape(const int64_t* shape, int rank, const int64_t* order):
    return words_of(shape, rank) if order == NULL else tuple([shape[order[d]] for d in range(rank)])


cdef tuple inverse_of(const int64_t* order, int rank):
    cdef int64_t inverse[MAX_RANK]
    cdef int d
    for d in range(rank):
        inverse[order[d]] = d
    return words_of(inverse, rank)


@cython.final
cdef class NumpyAllocator(Allocator):
    cdef empty(self, const View* like, const int64_t* shape, int rank, int code, const int64_t* order):
        cdef cnp.npy_intp strides[MAX_RANK]
        cdef const cnp.npy_intp* given = NULL
        cdef uint64_t step  # if it wraps, NumPy refuses the shape
        cdef int d
        dtype = dtype_of(code)
        if order != NULL:
            given, step = strides, (<cnp.dtype>dtype).itemsize
            for d in range(rank - 1, -1, -1):
                strides[order[d]] = step
                step *= shape[order[d]]
        Py_INCREF(dtype)
        return new_ndarray(ndarray_type, <cnp.dtype>dtype, rank, <const cnp.npy_intp*>shape, given, NULL, 0, NULL)

    cdef int clear(self, const View* view, bint hidden) except -1:
        with nogil:
            memset(<void*>view.start, 0, view.stop - view.start)
        return 0


@cython.final
cdef class CupyAllocator(Allocator):
    cdef object cupy, device, current_device, current_stream
    cdef list captured  # a graph may be replayed at any time, and CuPy's pool knows nothing of graphs

    def __init__(self, cupy):
        self.cupy, self.device, self.captured = cupy, cupy.cuda.Device, []
        self.current_device, self.current_stream = cupy.cuda.get_device_id, cupy.cuda.get_current_stream

    cdef empty(self, const View* like, const int64_t* shape, int rank, int code, const int64_t* order):
        if <int>self.current_device() != like.device:
            with self.device(like.device):
                return self.empty(like, shape, rank, code, order)
        dtype = dtype_of(code)
        if code < TYPE_COUNT:  # CuPy looks a class up faster than a dtype
            dtype = <object>(<cnp.dtype>dtype).typeobj
        array = self.cupy.ndarray(stored_shape(shape, rank, order), dtype)
        return array if order == NULL else array.transpose(inverse_of(order, rank))

    cdef int clear(self, const View* view, bint hidden) except -1:
        if <int>self.current_device() != view.device:
            with self.device(view.device):
                return self.clear(view, hidden)
        stream = self.current_stream()
        (<object>view.source).data.memset_async(0, view.stop - view.start, stream)
        if hidden and <size_t>stream.ptr > LEGACY_STREAM and stream.is_capturing():
            self.captured.append(<object>view.source)
        return 0
