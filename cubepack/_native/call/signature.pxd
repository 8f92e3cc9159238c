from cpython.mem cimport PyMem_Free
from cpython.object cimport PyObject
from cpython.ref cimport Py_XDECREF
from libc.stdint cimport int64_t
from libc.string cimport memset
from libcpp.vector cimport vector

from ..arrays.group cimport release_arrays, start_arrays_at
from ..arrays.view cimport Role, View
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
    DTYPE
    FOR_WALK  # the walk reads it, and it is not in the key

# How to read one argument, or one field of a struct argument.
cdef struct Slot:
    SlotKind kind
    Role role
    char order  # "C", "F" or 0
    int width  # the elements in each of its vectors, or 1
    bint is_arranged  # it has an order, or a width above 1
    bint optional, may_allocate
    bint may_be_missing  # it is optional, or may be allocated
    bint is_input  # an array that the kernel reads
    unsigned rank_weight  # in the key; 0 if the rank does not change the code
    bint keyed_by_type  # a number that may bind a type variable
    PyObject* label
    PyObject* cls  # the class of a constant that is an enum


# Where a call's arrays of variable length lie, in bytes from its start.
cdef struct FrameLayout:
    size_t values, params, maps, strides, views, words


cdef class NewOutput:
    cdef str name
    cdef bint cleared, like_input


cdef class StructShape:
    cdef object cls, label
    cdef tuple names, fields  # a field is a StructShape, or None for a slot


cdef class Signature:
    cdef readonly str name
    cdef tuple parameter_names, defaults, shapes
    cdef dict places  # of the parameters, by name
    cdef Py_ssize_t positional, positional_only
    cdef Py_ssize_t plain_count  # so many positional arguments are the leaves as they stand; or -1
    cdef bint borrows  # the leaves are the arguments and defaults themselves, which outlast a call
    cdef bint has_structs, has_requirements
    cdef vector[Slot] slots
    cdef vector[int] first_slots  # where each parameter's slots begin; a struct has several
    cdef vector[int] returned  # the slots of the outputs that a call returns
    cdef list kept  # keeps alive the objects that the slots borrow
    cdef size_t slot_count, array_count, frame_bytes
    cdef Walk walk
    cdef tuple requirements
    cdef WordTable recipes
    cdef vector[Call*] spare_frames  # owned: what one round of updates frees, the next needs
    cdef PyObject* latest  # most calls need the recipe of the one before
    cdef FrameLayout frame

    cdef int match(self, PyObject** bound, PyObject** args, Py_ssize_t count, PyObject* keywords) except -1
    cdef int gather(self, PyObject** leaves, PyObject** args, Py_ssize_t count, PyObject* keywords) except -1
    cdef int replace(self, PyObject** leaves, name, argument) except -1


cdef inline bint is_new_output(PyObject* leaf) noexcept:
    return type(<object>leaf) is NewOutput


cdef inline void start_call(Call* call, Signature signature, PyObject** borrowed) noexcept:
    """`call` has `frame_bytes`. Unless it borrows its leaves, they start as NULL, and it owns them."""
    cdef char* start = <char*>call
    cdef const FrameLayout* at = &signature.frame
    call.scope.values = call.values = <Value*>(start + at.values)
    call.launch.params, call.space.strides = <void**>(start + at.params), <int64_t*>(start + at.strides)
    call.walk_form = 0
    call.spill = NULL
    call.replaced = NULL
    start_arrays_at(&call.arrays, <View*>(start + at.views), <int64_t*>(start + at.words))
    call.leaves = borrowed
    if borrowed == NULL:
        call.leaves = <PyObject**>memset(call + 1, 0, signature.slot_count * sizeof(PyObject*))


cdef inline void finish_call(Call* call, Signature signature, bint owns_leaves) noexcept:
    cdef size_t k
    release_arrays(&call.arrays)
    if call.spill != NULL:
        PyMem_Free(call.spill)
    if owns_leaves:
        for k in range(signature.slot_count):
            Py_XDECREF(call.leaves[k])
