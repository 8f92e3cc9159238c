from cpython.object cimport PyObject
from libcpp.vector cimport vector

from ..arrays.group cimport Arrays
from ..arrays.view cimport Role


cdef enum ParameterKind:
    POINTER
    NUMBER
    RECORD

cdef struct RawSlot:
    ParameterKind kind
    Role role
    int code  # of the number, or of the elements; UNSUPPORTED if any will do
    size_t size, offset  # of its bytes
    size_t alignment  # of what a pointer points to
    bint warned
    PyObject* scalar_class  # NumPy's own for this number, whose bytes need no conversion; or NULL
    PyObject* label


cdef class RawSignature:
    cdef readonly str name
    cdef readonly tuple parameters
    cdef vector[RawSlot] slots
    cdef list labels
    cdef size_t pointer_count, packed_bytes

    # `params` has room for a pointer to each parameter, and `packed` for `packed_bytes`.
    cdef int pack(self, tuple args, Arrays* arrays, void** params, char* packed) except -1
