from libc.stdint cimport uint64_t
from libcpp.vector cimport vector

from ..values.numbers cimport Number
from .dispatch cimport Dispatcher
from .frame cimport Call, Options
from .signature cimport Signature
from .steering cimport Steering


# A constant argument, as the executor would have read it.
cdef struct Constant:
    size_t slot
    uint64_t word  # of the key
    Number number


cdef class Candidate:
    cdef readonly dict choice
    cdef Dispatcher kernel  # for its options
    cdef dict leaves  # by slot
    cdef vector[Constant] constants


cdef class Request(Steering):
    cdef readonly Signature signature
    cdef readonly tuple leaves
    cdef Options options
    cdef list expressions  # that `options` points to
    cdef int device

cdef Request request_of(const Call* call, Signature signature, const Options* options)
