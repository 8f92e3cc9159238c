"""Making outputs with each library's own allocator, and no Python bytecode."""

cimport cython
cimport numpy as cnp
from cpython.ref cimport Py_INCREF

from ..values.dtypes cimport TYPE_COUNT, dtype_of, type_name
from .view cimport words_of

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    object PyArray_Empty(int rank, const cnp.npy_intp* shape, cnp.dtype stolen, int fortran)


cdef class Allocator:
    cdef empty(self, const View* like, const int64_t* shape, int rank, int code, bint fortran):
        raise NotImplementedError


@cython.final
cdef class NumpyAllocator(Allocator):
    cdef empty(self, const View* like, const int64_t* shape, int rank, int code, bint fortran):
        dtype = dtype_of(code)
        Py_INCREF(dtype)
        return PyArray_Empty(rank, <const cnp.npy_intp*>shape, <cnp.dtype>dtype, fortran)


@cython.final
cdef class CupyAllocator(Allocator):
    cdef object cupy, current_device

    def __init__(self, cupy):
        self.cupy, self.current_device = cupy, cupy.cuda.get_device_id

    cdef empty(self, const View* like, const int64_t* shape, int rank, int code, bint fortran):
        if <int>self.current_device() != like.device:
            with self.cupy.cuda.Device(like.device):
                return self.empty(like, shape, rank, code, fortran)
        if fortran:
            return self.cupy.ndarray(words_of(shape, rank), dtype_of(code), order="F")
        return self.cupy.ndarray(words_of(shape, rank), dtype_of(code))


@cython.final
cdef class TorchAllocator(Allocator):
    """`dtype_named(name)` gives torch's dtype for one of ours."""

    cdef object make, dtype_named
    cdef list dtypes
    cdef dict devices

    def __init__(self, empty, dtype_named):
        self.make, self.dtype_named = empty, dtype_named
        self.dtypes, self.devices = [None] * TYPE_COUNT, {}

    cdef empty(self, const View* like, const int64_t* shape, int rank, int code, bint fortran):
        if code >= TYPE_COUNT:
            raise TypeError(f"{<object>like.label} is torch's, which cannot allocate records; pass the output")
        if self.dtypes[code] is None:
            self.dtypes[code] = self.dtype_named(type_name(code))
        device = self.devices.get(like.device)
        if device is None:
            device = self.devices[like.device] = (<object>like.source).device
        extents = words_of(shape, rank)
        tensor = self.make(extents[::-1] if fortran else extents, dtype=self.dtypes[code], device=device)
        return tensor.permute(tuple(range(rank))[::-1]) if fortran else tensor
