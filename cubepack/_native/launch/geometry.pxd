from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport PyObject
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_GET_SIZE
from libc.stdint cimport int64_t, uint64_t

from .executable cimport Launch
from .expression cimport Expression, Scope
from ..values.arithmetic cimport unlikely
from ..values.limits cimport MAX_BLOCK_Z, MAX_GRID_X, MAX_GRID_YZ, MAX_THREADS


# Up to three extents. If they vary, each that has an expression (borrowed) is that. The rest are constants.
cdef struct Extents:
    int64_t constants[3]
    PyObject* expressions[3]
    bint varies  # there is an expression

cdef enum:
    BOUND_STEP = 128  # four warps, which is how finely a block's size limits its registers

cdef int read_extents(Extents* extents, given, who, str what) except -1
cdef int evaluate_varying(const Extents* extents, const Scope* scope, int64_t* out) except -1
cdef int check_parameter_bytes(who, size) except -1
cdef int refuse_block(int64_t x, int64_t y, int64_t z, who) except -1
cdef int refuse_grid(int64_t x, int64_t y, int64_t z, who) except -1
cdef int set_cluster(Launch* launch, const int64_t* cluster, who) except -1


cdef inline bint read_plain_extents(Extents* extents, PyObject* given) noexcept:
    """Takes only an int, or a tuple of one to three."""
    cdef Py_ssize_t d
    extents.varies = False
    extents.constants[1] = extents.constants[2] = 1
    if type(<object>given) is not tuple:
        return read_plain_extent(extents.constants, given)
    if not 1 <= PyTuple_GET_SIZE(<object>given) <= 3:
        return False
    for d in range(PyTuple_GET_SIZE(<object>given)):
        if not read_plain_extent(extents.constants + d, PyTuple_GET_ITEM(<object>given, d)):
            return False
    return True


cdef inline bint read_plain_extent(int64_t* extent, PyObject* given) noexcept:
    cdef int overflow = 1
    if type(<object>given) is int:
        extent[0] = PyLong_AsLongLongAndOverflow(<object>given, &overflow)
    return not overflow


cdef inline int evaluate_extents(const Extents* extents, const Scope* scope, int64_t* out) except -1:
    cdef int64_t varying[3]  # apart from `out`, which can then stay in registers
    cdef const int64_t* values = <const int64_t*>extents.constants
    if unlikely(extents.varies):
        evaluate_varying(extents, scope, varying)
        values = varying
    out[0], out[1], out[2] = values[0], values[1], values[2]
    return 0


cdef inline uint64_t launch_bound(uint64_t threads) noexcept:
    """The largest block that leaves a thread as many registers. Up to 256 threads may each have all 255."""
    return max((threads + BOUND_STEP - 1) // BOUND_STEP, <uint64_t>2) * BOUND_STEP


cdef inline thread_count(const Launch* launch):
    """As a Python int, since it can pass 2^64."""
    threads = <object>(launch.block[0] * launch.block[1] * launch.block[2])
    return threads * launch.grid[0] * launch.grid[1] * launch.grid[2]


cdef inline uint64_t bounded_thread_count(const Launch* launch) noexcept:
    """Exact below 2^31, and else at least that."""
    cdef uint64_t row = <uint64_t>launch.grid[0] * (launch.block[0] * launch.block[1] * launch.block[2])
    return min(row, <uint64_t>1 << 31) * (launch.grid[1] * launch.grid[2])


cdef inline bint threads_fit_u32(const Launch* launch, uint64_t longest) noexcept:
    """Whether the longest length plus the thread count is below 2^31."""
    return (bounded_thread_count(launch) + longest) >> 31 == 0


cdef inline int set_block(Launch* launch, const int64_t* block, who) except -1:
    if (
        <uint64_t>block[0] - 1 >= MAX_THREADS or <uint64_t>block[1] - 1 >= MAX_THREADS
        or <uint64_t>block[2] - 1 >= MAX_BLOCK_Z or block[0] * block[1] * block[2] > MAX_THREADS
    ):
        return refuse_block(block[0], block[1], block[2], who)
    launch.block[0], launch.block[1], launch.block[2] = block[0], block[1], block[2]
    return 0


cdef inline int set_grid(Launch* launch, const int64_t* grid, who) except -1:
    if <uint64_t>grid[0] > MAX_GRID_X or <uint64_t>grid[1] > MAX_GRID_YZ or <uint64_t>grid[2] > MAX_GRID_YZ:
        return refuse_grid(grid[0], grid[1], grid[2], who)
    launch.grid[0], launch.grid[1], launch.grid[2] = grid[0], grid[1], grid[2]
    return 0
