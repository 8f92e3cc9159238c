# What NumPy's and CuPy's C structs say of an array.
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from .view cimport HOST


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


cdef inline void read_numpy_fields(Fields* fields, PyObject* array) noexcept:
    fields.dtype = <PyObject*>cnp.PyArray_DESCR(<cnp.ndarray>array)
    fields.pointer = cnp.PyArray_BYTES(<cnp.ndarray>array)
    fields.shape = <const int64_t*>cnp.PyArray_DIMS(<cnp.ndarray>array)
    fields.strides = <const int64_t*>cnp.PyArray_STRIDES(<cnp.ndarray>array)
    fields.rank, fields.device = cnp.PyArray_NDIM(<cnp.ndarray>array), HOST
    fields.writable = cnp.PyArray_CHKFLAGS(<cnp.ndarray>array, cnp.NPY_ARRAY_WRITEABLE)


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
