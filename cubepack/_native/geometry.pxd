from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from .executable cimport Launch
from .expression cimport Expression, Scope


# Up to three extents. Each is its expression, if it has one (borrowed), and else its constant.
cdef struct Extents:
    int64_t constants[3]
    PyObject* expressions[3]

cdef int read_extents(Extents* extents, given, who, str what) except -1
cdef int check_parameter_bytes(who, size) except -1
cdef int set_block(Launch* launch, const int64_t* block, who) except -1
cdef int set_grid(Launch* launch, const int64_t* grid, who) except -1
cdef int set_cluster(Launch* launch, const int64_t* cluster, who) except -1


cdef inline int evaluate_extents(const Extents* extents, const Scope* scope, int64_t* out) except -1:
    cdef int d
    for d in range(3):
        if extents.expressions[d] == NULL:
            out[d] = extents.constants[d]
        else:
            out[d] = (<Expression>extents.expressions[d]).evaluate(scope)
    return 0


cdef inline double thread_count(const Launch* launch) noexcept:
    """As a double, since it can pass 2^64 and matters only near 2^31."""
    cdef int64_t threads = launch.block[0] * launch.block[1] * launch.block[2]
    return <double>(launch.grid[0] * threads) * (<int64_t>launch.grid[1] * launch.grid[2])
