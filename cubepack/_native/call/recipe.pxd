from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libcpp.vector cimport vector

from ..arrays.view cimport View
from ..launch.executable cimport Executable
from ..launch.expression cimport AxisSource, Value
from ..values.packer cimport BufferPlace


# An axis of a slot's array, or with a negative slot, the number in `axis` itself.
cdef struct Extent:
    int slot
    int64_t axis

# An output's extent may have this slot. Its `axis` is then a place among the recipe's `computed`.
cdef enum:
    COMPUTED = -2

cdef struct ComputedAxis:
    PyObject* expression
    int axis  # that must equal it; -1 if no array that was passed has the axis

cdef struct ExtentCheck:
    Extent got, expected

# One check, or two of neighbouring axes, which share the way to their arrays.
cdef struct ExtentRun:
    ssize_t got_value, expected_value  # as for `view_at`; the second is negative for a literal
    int64_t got_axis, expected_axis  # or the literal
    size_t more

# An output to allocate. Its shape is a run of the recipe's `extents`, or with a negative rank the walk's.
cdef struct NewArray:
    int slot, code, first, rank

cdef struct SharedArray:
    PyObject* rows  # the Expression for its first extent
    int64_t row_bytes, alignment

cdef enum BufferForm:
    AS_IT_IS
    AS_WALKED  # with the walk's shape and strides
    AS_VECTORS

cdef struct BufferStep:
    size_t value  # as for `view_at`
    BufferForm form
    int width_shift  # log2 of its vectors' width
    BufferPlace place

cdef enum NumberForm:
    AS_SCALAR
    AS_DIVISOR
    AS_LAYOUT
    AS_ARGUMENTS  # all else that an existing kernel takes
    AS_MAPS  # one step that writes all the variant's tensor maps
    AS_WALKED_AXIS  # a divisor, with an axis of the walk's shape in place of the slot

cdef struct NumberStep:
    NumberForm form
    int slot, code
    uint32_t at, shift_at  # in bytes: its first value, and its first u32

# A tensor map, and its position among the parameters. A generated kernel's follow Info.
cdef struct MapStep:
    int slot, position
    PyObject* spec
    PyObject* writer


cdef enum:
    SHORT_INFO = 128  # bytes, which every blank has at least


cdef class Variant:
    cdef vector[uint64_t] blank
    cdef size_t size, buffer_count
    cdef bint wide
    cdef vector[BufferStep] buffers
    cdef vector[NumberStep] numbers
    cdef vector[MapStep] maps
    cdef list kept  # keeps alive the objects that the steps borrow
    cdef readonly Executable executable
    cdef list retired

    cdef int load(self) except -1


# A bundle's variant that runs a call for which there is no code, once the walk has refitted the call to its form.
cdef struct Substitute:
    PyObject* variant
    size_t walk_form


cdef class Recipe:
    cdef vector[uint64_t] key
    cdef vector[AxisSource] axes
    cdef vector[ExtentCheck] checks
    cdef vector[ExtentRun] runs  # the same checks, paired up for speed; `checks` serves to say which failed
    cdef vector[NewArray] outputs
    cdef vector[Extent] extents
    cdef vector[ComputedAxis] computed
    cdef vector[SharedArray] shared
    cdef int lanes
    cdef vector[PyObject*] by_form
    cdef vector[Substitute] substitutes  # indexed as `by_form` is
    cdef list kept  # keeps alive the objects that the tables borrow


# A variant's place in `by_form`. The walk's form is above these bits.
cdef enum:
    WIDE = 1
    CHECKED = 2
    ONE_AXIS = 4
    PDL = 8
    BOUND_SHIFT = 4
    WALK_SHIFT = 7
    WARP_BITS = 2  # an exact bound has so many more, below all the rest, which keeps other kernels' tables short


cdef inline const View* view_at(const Value* values, size_t offset) noexcept:
    """The tables that every call reads hold a slot as its value's offset in bytes, which spares a multiplication."""
    return (<const Value*>(<const char*>values + offset)).view


cdef inline int64_t extent_in(const Value* values, const Extent* extent) noexcept:
    return extent.axis if extent.slot < 0 else values[extent.slot].view.shape[extent.axis]
