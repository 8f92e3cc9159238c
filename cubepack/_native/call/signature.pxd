from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint64_t
from libcpp.vector cimport vector

from ..launch.executable cimport Executable
from ..launch.expression cimport AxisSource
from ..values.packer cimport InfoLayout
from ..values.table cimport WordTable
from ..arrays.view cimport Role


cdef enum SlotKind:
    TENSOR
    ELEMENT  # an array that @elementwise broadcasts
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
    bint optional
    bint may_allocate
    bint keyed_by_type  # a number that may bind a type variable
    PyObject* label
    PyObject* cls  # of a constant enum

# An extent that must equal another, or with `other_slot` negative, the literal in `other_axis`.
cdef struct ExtentCheck:
    int slot, axis, other_slot
    int64_t other_axis

# Two extents that must be equal, as places among a call's shapes and strides.
cdef struct WordPair:
    int first, second


cdef class StructShape:
    cdef object cls, label
    cdef tuple names, fields  # a field is a StructShape, or None for a slot


cdef class Variant:
    cdef InfoLayout layout
    cdef Executable executable
    cdef object shortcut

    cdef int load(self) except -1


cdef class Plan:
    cdef vector[AxisSource] axes
    cdef vector[ExtentCheck] checks
    cdef vector[WordPair] pairs  # the same checks, if `has_pairs`
    cdef bint has_pairs
    cdef vector[int] codes  # by slot: the element type, or the type at which a number is packed
    cdef vector[int] array_slots, number_slots  # those that add to Info, as buffers and as scalars
    cdef tuple allocations, shared
    cdef int lanes  # elements in a 16-byte access
    cdef bint allocates, has_shared
    cdef vector[PyObject*] by_form  # borrowed from `variants`
    cdef list variants


cdef class Signature:
    cdef readonly str name
    cdef tuple parameter_names, defaults, shapes
    cdef dict keywords
    cdef Py_ssize_t positional
    cdef vector[Slot] slots
    cdef vector[int] first_slots  # by parameter
    cdef list kept  # what the slots point to
    cdef size_t array_count
    cdef bint elementwise, has_structs
    cdef tuple over, requirements, returned
    cdef int over_slot  # of the array that over= names, if its size is the element count; else -1
    cdef WordTable plans
    cdef vector[uint64_t] last_key  # most calls repeat the one before
    cdef PyObject* last_plan
    cdef PyObject* shortcut  # borrowed from the last call's variant, or NULL
    cdef bint may_shortcut
    cdef readonly size_t general_calls  # that did not take a shortcut
    cdef size_t slot_count
    cdef Py_ssize_t plain_count  # so many positional arguments are the leaves as they stand; or -1
    cdef bint has_requirements

    cdef int gather(self, PyObject** leaves, PyObject** args, Py_ssize_t count, PyObject* keywords) except -1
    cdef int flatten(self, PyObject** leaves, Py_ssize_t parameter, argument) except -1

cdef PyObject* new_marker
