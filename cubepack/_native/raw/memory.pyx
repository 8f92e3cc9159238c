"""What only a raw kernel takes: arrays of any dtype, CuPy's bare memory and handles, and a stream."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport intptr_t
from libc.string cimport memset

from ..arrays.group cimport reader_for, reader_of_class
from ..values.dtypes cimport U8, UNSUPPORTED, code_of_dtype
from ..arrays.view cimport HOST, UPDATES, View, measure_any

import sys

from ..arrays.readers import NumpyReader

cnp.import_array()

cdef dict modules = sys.modules
cdef object cupy_array = None, cupy_memory = None
cdef Reader cupy_reader = None


cdef bint cupy_is_loaded() except -1:
    global cupy_array, cupy_memory, cupy_reader
    if cupy_array is None and hasattr(modules.get("cupy"), "ndarray"):
        cupy_reader = <Reader?>reader_of_class(modules["cupy"].ndarray)
        cupy_memory = modules["cupy"].cuda.MemoryPointer
        cupy_array = modules["cupy"].ndarray
    return cupy_array is not None


@cython.final
cdef class AddressReader(Reader):
    """Reads where an array starts and nothing of its items. The view goes to its library's own reader,
    which knows the stream."""

    cdef int read(self, source, View* view) except -1:
        cdef bint contiguous = True, empty = False
        view.code, view.rank, view.writable = U8, 0, True
        if isinstance(source, cnp.ndarray):
            if source.dtype.hasobject:
                raise TypeError(f"{<object>view.label} has dtype {source.dtype}, which holds Python objects")
            view.pointer, view.device = cnp.PyArray_BYTES(source), HOST
            view.writable = cnp.PyArray_CHKFLAGS(source, cnp.NPY_ARRAY_WRITEABLE)
            view.reader = reader_for(source)
            contiguous, empty = cnp.PyArray_IS_C_CONTIGUOUS(source), cnp.PyArray_SIZE(source) == 0
        else:
            if isinstance(source, cupy_array):
                contiguous, empty = source.flags.c_contiguous, source.size == 0
                source = source.data
            view.pointer, view.device = <char*><size_t>source.ptr, source.device_id
            view.reader = <PyObject*>cupy_reader
        measure_any(view, 0, NULL, NULL, 0)
        view.contiguous, view.size = contiguous, not empty
        return 0


cdef Reader address_reader = AddressReader(None, True)


cdef bint has_numpy_dtype(source) except -1:
    return isinstance(source, cnp.ndarray) or (cupy_is_loaded() and isinstance(source, cupy_array))


cdef bint is_bare_memory(source) except -1:
    return cupy_is_loaded() and isinstance(source, cupy_memory)


cdef PyObject* raw_reader_for(source, PyObject* usual, bint any_dtype) except NULL:
    cdef bint opaque
    if not (<Reader>usual).stable:  # as is the reader of every type that has none of its own
        opaque = is_bare_memory(source)
    elif any_dtype and (type(<object>usual) is NumpyReader or is_cupy_reader(usual)):
        opaque = code_of_dtype(<cnp.dtype?>source.dtype) == UNSUPPORTED
    else:
        opaque = False
    return <PyObject*>address_reader if opaque else usual


cdef inline bint is_cupy_reader(PyObject* reader) except -1:
    return cupy_is_loaded() and reader == <PyObject*>cupy_reader


cdef bint read_handle(source, uint64_t* handle) except -1:
    if not cupy_is_loaded():
        return False
    texture = modules.get("cupy.cuda.texture")
    if isinstance(source, cupy_memory) or (
        texture is not None and isinstance(source, (texture.TextureObject, texture.SurfaceObject))
    ):
        handle[0] = source.ptr
        return True
    return False


@cython.final
cdef class GivenStream(Reader):
    cdef intptr_t handle
    cdef object owner

    cdef intptr_t stream(self, int device) except? -1:
        return self.handle


cdef intptr_t handle_of(stream, who) except? -1:
    if hasattr(stream, "ptr"):
        return stream.ptr
    if hasattr(stream, "cuda_stream"):
        return stream.cuda_stream
    if hasattr(stream, "__cuda_stream__"):
        return stream.__cuda_stream__()[1]
    raise TypeError(f"{who}(): stream must be a CUDA stream, such as CuPy's, not {type(stream).__name__}")


cdef Reader redirect(Arrays* arrays, stream, who):
    cdef GivenStream given = GivenStream.__new__(GivenStream)
    cdef View* view = &arrays.views[arrays.count]
    given.handle, given.owner = handle_of(stream, who), stream
    given.stable = arrays.mixed or not arrays.unstable  # a graph asks its one reader about all arrays
    arrays.reader = <PyObject*>given
    if arrays.mixed:  # the launch goes to the stream of the last output, and is ordered with the others
        memset(view, 0, sizeof(View))
        view.role, view.reader, view.source = UPDATES, <PyObject*>given, <PyObject*>None
        arrays.count += 1
    return given
