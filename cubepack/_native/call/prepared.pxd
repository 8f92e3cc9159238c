from cpython.object cimport PyObject

from ..launch.bound cimport Prepared
from .frame cimport Call, Options
from .signature cimport Signature


cdef class PreparedCall(Prepared):
    cdef Signature signature
    cdef object kernel  # it owns the options
    cdef const Options* options
    cdef Call* call
    cdef tuple leaves  # owns the call's leaves once it is complete, where the cycle collector sees them

    cdef int complete(self, bint ahead) except -1
    cdef int load(self) except -1

# Its leaves are still to be given.
cdef PreparedCall start_prepared(Signature signature, kernel, const Options* options)
