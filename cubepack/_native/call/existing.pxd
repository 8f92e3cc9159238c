from cpython.object cimport PyObject
from libc.stdint cimport uint32_t, uint64_t
from libcpp.vector cimport vector

from .frame cimport Call
from .recipe cimport Variant


cdef struct IntegerStep:
    PyObject* expression
    PyObject* label
    int code
    uint32_t at

cdef struct ArrayStep:
    int slot
    uint32_t at, alignment
    int index_bytes  # of a torch accessor, whose sizes and strides follow the pointer; else 0
    uint64_t free_axes  # a bit for each whose stride the kernel is told
    PyObject* label


cdef class ExistingVariant(Variant):
    cdef vector[uint32_t] starts  # of the parameters
    cdef size_t table_at  # where the launch's pointers to them go
    cdef vector[IntegerStep] integers
    cdef vector[ArrayStep] arrays
    cdef tuple held  # what the steps point to


cdef int pack_arguments(Call* call, ExistingVariant variant, char* packed) except -1
cdef void write_pointers(const Call* call, ExistingVariant variant, char* packed) noexcept
