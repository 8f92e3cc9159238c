# What NumPy's and CuPy's C structs say of an array.
from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from .view cimport HOST

# Most modules reach this file, and `cimport numpy` would make each slower to build.
cdef extern from "numpy/ndarraytypes.h":
    ctypedef struct PyArrayObject
    enum: NPY_ARRAY_WRITEABLE
    void* PyArray_DESCR(PyArrayObject*)
    char* PyArray_BYTES(PyArrayObject*)
    void* PyArray_DIMS(PyArrayObject*)
    void* PyArray_STRIDES(PyArrayObject*)
    int PyArray_NDIM(PyArrayObject*)
    bint PyArray_CHKFLAGS(PyArrayObject*, int flags)

cdef struct Fields:
    PyObject* dtype
    char* pointer
    const int64_t* shape
    const int64_t* strides  # in bytes
    int rank, device
    bint writable

cdef struct WordVector:  # std::vector<Py_ssize_t>
    int64_t* begin
    int64_t* end
    int64_t* capacity

cdef struct CupyMemoryPointer:
    void* head[3]
    char* pointer
    int device

cdef struct CupyArray:
    void* head[5]
    WordVector shape, strides
    int flags[4]
    PyObject* dtype
    CupyMemoryPointer* data


cdef inline void read_numpy_fields(Fields* fields, PyObject* source) noexcept:
    cdef PyArrayObject* array = <PyArrayObject*>source
    fields.dtype = <PyObject*>PyArray_DESCR(array)
    fields.pointer = PyArray_BYTES(array)
    fields.shape = <const int64_t*>PyArray_DIMS(array)
    fields.strides = <const int64_t*>PyArray_STRIDES(array)
    fields.rank, fields.device = PyArray_NDIM(array), HOST
    fields.writable = PyArray_CHKFLAGS(array, NPY_ARRAY_WRITEABLE)


cdef inline bint read_cupy_fields(Fields* fields, PyObject* source) noexcept:
    """False if the array was never initialized."""
    cdef const CupyArray* array = <const CupyArray*>source
    if <PyObject*>array.data == <PyObject*>None:
        return False
    fields.dtype, fields.pointer = array.dtype, array.data.pointer
    fields.shape, fields.strides = array.shape.begin, array.strides.begin
    fields.rank, fields.device = array.shape.end - array.shape.begin, array.data.device
    fields.writable = True
    return True
