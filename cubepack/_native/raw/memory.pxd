from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

from ..arrays.group cimport Arrays
from ..arrays.readers cimport Reader


# The reader to use in place of `usual`: one that takes bare memory, and with `any_dtype` any items.
cdef PyObject* raw_reader_for(source, PyObject* usual, bint any_dtype) except NULL
cdef bint has_numpy_dtype(source) except -1
cdef bint is_bare_memory(source) except -1
# Reads the handle of CuPy's memory, texture or surface. False if `source` is none of these.
cdef bint read_handle(source, uint64_t* handle) except -1
# Sends the launch to `stream`. Needs room for one more view, and the result must outlive the launch.
cdef Reader redirect(Arrays* arrays, stream, who)
