"""Grids, blocks and clusters: reading them and holding them to CUDA's limits."""

from .executable cimport cluster_size
from ..values.limits cimport MAX_PARAMETER_BYTES
from ..values.numbers cimport Number, integer_of, read_number

cdef enum:
    MAX_CLUSTER = 16  # blocks, on an H100. A device that takes fewer refuses the launch


cdef int read_extents(Extents* extents, given, who, str what) except -1:
    """`given` is an int or an Expression, or a tuple of one to three. The caller keeps expressions alive."""
    cdef Py_ssize_t d, count
    if read_plain_extents(extents, <PyObject*>given):
        return 0
    for d in range(3):
        extents.constants[d] = 1
        extents.expressions[d] = NULL
    if not isinstance(given, tuple):
        if isinstance(given, list):
            return read_extents(extents, tuple(given), who, what)
        return read_extent(extents, 0, given, who, what)
    count = len(<tuple>given)
    if not 1 <= count <= 3:
        raise ValueError(f"{who}(): {what} has {count} axes, but must have one to three")
    for d in range(count):
        read_extent(extents, d, (<tuple>given)[d], who, what)
    return 0


cdef int read_extent(Extents* extents, Py_ssize_t d, given, who, str what) except -1:
    cdef Number number
    if isinstance(given, Expression):
        extents.expressions[d], extents.varies = <PyObject*>given, True
    else:
        label = f"{who}(): {what}.{'xyz'[d]}"
        read_number(given, &number, label)
        extents.constants[d] = integer_of(&number, label)
    return 0


cdef int evaluate_varying(const Extents* extents, const Scope* scope, int64_t* out) except -1:
    cdef int d
    for d in range(3):
        if extents.expressions[d] == NULL:
            out[d] = extents.constants[d]
        else:
            out[d] = (<Expression>extents.expressions[d]).evaluate(scope)
    return 0


def launch_bound_for(threads):
    return launch_bound(min(max(threads, 1), MAX_THREADS))


cdef int check_parameter_bytes(who, size) except -1:
    if size > MAX_PARAMETER_BYTES:
        raise ValueError(f"{who}(): the parameters take {size} bytes, but the limit is {MAX_PARAMETER_BYTES}")
    return 0


cdef int set_cluster(Launch* launch, const int64_t* cluster, who) except -1:
    """After `set_grid`."""
    cdef int d
    for d in range(3):
        check_extent(who, "cluster", d, cluster[d], 1, MAX_CLUSTER)
        if launch.grid[d] % cluster[d]:
            raise ValueError(
                f"{who}(): grid.{'xyz'[d]} is {launch.grid[d]}, not a multiple of the cluster's {cluster[d]}"
            )
        launch.cluster[d] = cluster[d]
    if cluster_size(launch) > MAX_CLUSTER:
        raise ValueError(f"{who}(): a cluster has {cluster_size(launch)} blocks, but the limit is {MAX_CLUSTER}")
    return 0


cdef int check_extent(who, str what, int d, int64_t value, int64_t least, int64_t most) except -1:
    if least <= value <= most:
        return 0
    bound = f"the limit is {most}" if value > most else f"it must be at least {least}"
    raise ValueError(f"{who}(): {what}.{'xyz'[d]} is {value}, but {bound}")


cdef int refuse_grid(int64_t x, int64_t y, int64_t z, who) except -1:
    for d, extent in enumerate((x, y, z)):
        check_extent(who, "grid", d, extent, 0, MAX_GRID_YZ if d else MAX_GRID_X)
    raise AssertionError("the grid is within its limits")


cdef int refuse_block(int64_t x, int64_t y, int64_t z, who) except -1:
    for d, extent in enumerate((x, y, z)):
        check_extent(who, "block", d, extent, 1, MAX_BLOCK_Z if d == 2 else MAX_THREADS)
    raise ValueError(f"{who}(): block ({x}, {y}, {z}) has {x * y * z} threads, but the limit is {MAX_THREADS}")
