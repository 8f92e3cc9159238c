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
    uint64_t word  # what it adds to the call's key
    Number number


cdef class Candidate:
    cdef readonly dict choice
    cdef Dispatcher kernel  # a twin that holds the candidate's launch options
    cdef dict leaves  # the constants that it sets, by slot
    cdef vector[Constant] constants


cdef class Request(Steering):
    cdef readonly Signature signature
    cdef readonly tuple leaves
    cdef Options options
    cdef list expressions  # held here, since `options` only borrows them
    cdef int device

cdef Request request_of(const Call* call, Signature signature, const Options* options)
