# One parameter of a raw kernel, as a call needs it.
from cpython.object cimport PyObject

from ..arrays.view cimport Role


cdef enum ParameterKind:
    POINTER
    NUMBER
    RECORD
    STRIDED  # CuPy's CArray
    UNTYPED  # of a kernel from a file, which gives only the size

cdef struct RawSlot:
    ParameterKind kind
    Role role
    int code  # of the number, or of the elements; UNSUPPORTED if any will do
    int lane  # the code of a vector's components, or UNSUPPORTED
    size_t size, offset  # of the parameter's bytes, and where they start among the packed ones
    size_t item_size, alignment  # of an array's elements; a size of 0 is unknown
    bint warned, warned_of_lanes
    int rank  # this and the next two are a CArray's
    bint contiguous, narrow_index
    PyObject* scalar_class  # NumPy's own for this number, whose bytes need no conversion; or NULL
    # For a pointer that is not to const, until it is known to be written: a function of the device. Else NULL.
    PyObject* may_write
    int only_read_on  # the last device for which that said no
    PyObject* label
    PyObject* map_writer  # if it has a tensor map's size
    PyObject* accepted  # a list of one: the last record type whose fields were found to be this vector's
