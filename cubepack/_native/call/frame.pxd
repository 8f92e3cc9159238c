# One call's working state. Everything else that the executor reads is constant.
from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint32_t, uint64_t

from ..arrays.group cimport Arrays
from ..launch.executable cimport Launch
from ..launch.expression cimport Scope, Value
from ..launch.geometry cimport Extents
from ..values.limits cimport MAX_RANK


cdef enum Address:
    AUTOMATIC
    FORCE_U32
    FORCE_U64

# What the code may count on of a block's size.
cdef enum Bound:
    NO_BOUND
    ROUNDED_BOUND  # the block was declared, and no size or scalar enters it
    EXACT_BOUND  # to the warp, since `min_blocks` shares the registers out by it

# A block that has been checked, and all that follows from it and the options alone.
cdef struct Block:
    uint32_t extents[3]
    uint32_t threads  # 0 until it is known
    int shift  # log2 of `threads`, if that is whole; else -1
    int one_axis  # ONE_AXIS, if its threads lie along x; else 0
    size_t form  # the bits of a variant's form that it and the options set

# What `using` can change.
cdef struct Options:
    Extents grid, block, cluster
    bint has_grid, has_cluster, cooperative, pdl
    size_t form  # the bits of a variant's form that no call changes: CHECKED and PDL
    Bound bound
    Address address
    Block known_block  # the first call fills it in, unless the block varies from call to call
    PyObject* steering  # a Steering, or NULL

# The shape that a walk gives to the arrays of which the body sees single elements.
cdef struct Space:
    int rank
    int64_t size
    int64_t* strides  # MAX_RANK for each of the launch's views
    int64_t shape[MAX_RANK]

cdef enum:
    ROOM_WORDS = 256

cdef struct Call:
    PyObject** leaves  # the argument of each slot; `values` has what was read from it
    Value* values
    Scope scope
    Arrays arrays
    Launch launch
    PyObject* recipe  # borrowed from the signature, as is the next
    PyObject* variant
    const Call* replaced  # while a bound launch is being updated, its call so far; otherwise NULL
    size_t walk_form  # which of its loops the walk needs
    char* info
    void* spill  # owned: Info, if it does not fit `room`
    Space space
    uint64_t room[ROOM_WORDS]
