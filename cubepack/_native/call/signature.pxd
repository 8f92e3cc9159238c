from cpython.mem cimport PyMem_Free
from cpython.object cimport PyObject
from cpython.ref cimport Py_XDECREF
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset
from libcpp.vector cimport vector

from ..arrays.group cimport release_arrays, start_arrays
from ..arrays.view cimport Role
from ..launch.expression cimport Value
from ..values.table cimport WordTable
from .frame cimport Call
from .walks cimport Walk


cdef enum SlotKind:
    TENSOR
    ELEMENT  # an array of which the body sees one element
    SCALAR
    DIVISOR
    LAYOUT
    CONST_INT
    CONST_BOOL
    CONST_FLOAT
    CONST_ENUM

# How to read one argument, or one field of a struct argument.
cdef struct Slot:
    SlotKind kind
    Role role
    char order  # "C", "F" or 0
    int width  # of a vector
    bint is_arranged  # it has an order, or a width above 1
    bint optional, may_allocate
    bint may_be_missing  # either of those
    unsigned rank_weight  # in the key; 0 if the rank does not change the code
    bint keyed_by_type  # a number that may bind a type variable
    PyObject* label
    PyObject* cls  # of a constant enum


cdef class StructShape:
    cdef object cls, label
    cdef tuple names, fields  # a field is a StructShape, or None for a slot


cdef class Signature:
    cdef readonly str name
    cdef tuple parameter_names, defaults, shapes
    cdef dict places  # of the parameters, by name
    cdef Py_ssize_t positional, positional_only
    cdef Py_ssize_t plain_count  # so many positional arguments are the leaves as they stand; or -1
    cdef bint has_structs, has_requirements
    cdef vector[Slot] slots
    cdef vector[int] first_slots  # by parameter
    cdef vector[int] returned  # slots
    cdef list kept  # what the slots point to
    cdef size_t slot_count, array_count, frame_bytes
    cdef size_t walk_words
    cdef Walk walk
    cdef tuple requirements
    cdef WordTable recipes
    cdef Call* spare_frame  # owned: what one update frees, the next needs
    cdef PyObject* latest  # most calls need the recipe of the one before

    cdef int gather(self, PyObject** leaves, PyObject** args, Py_ssize_t count, PyObject* keywords) except -1
    cdef int replace(self, PyObject** leaves, name, argument) except -1

cdef PyObject* new_marker


cdef inline void start_call(Call* call, Signature signature, PyObject** borrowed) noexcept:
    """`call` has `frame_bytes`. Unless it borrows its leaves, they start as NULL, and it owns them."""
    cdef size_t slots = signature.slot_count
    cdef PyObject** leaves = <PyObject**>(call + 1)
    cdef uint64_t* key = <uint64_t*>(leaves + slots)
    cdef Value* values = <Value*>(key + slots + 1)
    cdef void** params = <void**>(values + slots)
    cdef int64_t* strides = <int64_t*>(params + signature.array_count + 1)
    call.key, call.values, call.scope.values = key, values, values
    call.launch.params, call.space.strides, call.walk_form, call.spill = params, strides, 0, NULL
    start_arrays(&call.arrays, strides + signature.walk_words, signature.array_count)
    call.leaves = borrowed if borrowed != NULL else <PyObject**>memset(leaves, 0, slots * sizeof(PyObject*))


cdef inline void finish_call(Call* call, Signature signature, bint owns_leaves) noexcept:
    cdef size_t k
    release_arrays(&call.arrays)
    if call.spill != NULL:
        PyMem_Free(call.spill)
    if owns_leaves:
        for k in range(signature.slot_count):
            Py_XDECREF(call.leaves[k])
