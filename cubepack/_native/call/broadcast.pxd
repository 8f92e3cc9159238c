# @elementwise's geometry: broadcast by NumPy's rules, merge axes, and see whether vectors fit.
from libc.stdint cimport int64_t, uint64_t

from ..arrays.group cimport Arrays
from ..arrays.view cimport READS_ELEMENT, WRITES_ELEMENT, View
from ..values.dtypes cimport size_shift
from ..values.limits cimport MAX_RANK
from .frame cimport Space


cdef int broadcast_unequal(Space* space, const Arrays* arrays) except -1
cdef int refuse_output(const Space* space, const View* view) except -1


cdef inline bint is_element(const View* view) noexcept nogil:
    return view.role == READS_ELEMENT or view.role == WRITES_ELEMENT


cdef inline int broadcast(Space* space, const Arrays* arrays) except -1:
    cdef const View* view
    cdef int k, d
    space.rank = -1
    for k in range(arrays.count):
        view = &arrays.views[k]
        if not is_element(view):
            continue
        if space.rank < 0:
            space.rank = view.rank
            for d in range(view.rank):
                space.shape[d] = view.shape[d]
        elif not fills(view, space):
            space.uniform = False
            return broadcast_unequal(space, arrays)
    space.rank, space.uniform = max(space.rank, 0), True
    return 0


cdef inline int merge_axes(Space* space, const Arrays* arrays) except -1:
    """Leaves at least one axis, and none of extent 1 if there are more. Elements keep their C order."""
    cdef const View* view
    cdef int k, d
    cdef bint flat = True
    space.size = 1
    for d in range(space.rank):
        space.size = <uint64_t>space.size * space.shape[d]  # if it wraps, no output fills the space
    for k in range(arrays.count):
        view = &arrays.views[k]
        if is_element(view):
            flat &= view.contiguous and view.size == space.size
            if not space.uniform and view.role == WRITES_ELEMENT and not fills(view, space):
                refuse_output(space, view)
    if flat or space.size == 0:
        space.rank = 1
        space.shape[0] = space.size
        for k in range(arrays.count):
            space.strides[k * MAX_RANK] = 1
    elif space.uniform and space.rank == 2:  # the commonest case gets code with no loop over axes
        merge_strided(space, arrays, 2, True)
    else:
        merge_strided(space, arrays, space.rank, False)
    return 0


cdef inline bint fills(const View* view, const Space* space) noexcept:
    cdef int d
    if view.rank != space.rank:
        return False
    for d in range(view.rank):
        if view.shape[d] != space.shape[d]:
            return False
    return True


cdef inline void merge_strided(Space* space, const Arrays* arrays, int rank, bint uniform) noexcept:
    cdef const View* view
    cdef int64_t* strides
    cdef int64_t extent, stride, outer
    cdef int k, d, own
    cdef uint64_t breaks = 0  # a bit for each axis that some view cannot join to the one before
    for k in range(arrays.count):
        view, strides, outer = &arrays.views[k], space.strides + k * MAX_RANK, 0
        if not is_element(view):
            continue
        for d in range(rank):
            own, extent = d - rank + view.rank, space.shape[d]
            if uniform:
                stride = view.strides[d]
            else:
                stride = view.strides[own] if own >= 0 and view.shape[own] != 1 else 0
            strides[d] = stride
            if extent != 1:
                breaks |= <uint64_t>(outer != stride * extent) << d
                outer = stride
    space.rank = 0
    for d in range(rank):
        extent = space.shape[d]
        if extent == 1:
            continue
        if space.rank and not breaks >> d & 1:
            space.shape[space.rank - 1] *= extent
        else:
            space.shape[space.rank] = extent
            space.rank += 1
        if space.rank - 1 != d:
            for k in range(arrays.count):
                if is_element(&arrays.views[k]):
                    space.strides[k * MAX_RANK + space.rank - 1] = space.strides[k * MAX_RANK + d]


cdef inline bint rows_are_dense(const Space* space, const Arrays* arrays) noexcept:
    cdef int k
    for k in range(arrays.count):
        if is_element(&arrays.views[k]) and space.strides[k * MAX_RANK + space.rank - 1] != 1:
            return False
    return True


cdef inline bint vectors_fit(const Space* space, const Arrays* arrays, int lanes) noexcept:
    """Each row is whole aligned vectors, or one repeated element. Only a lone axis may have a tail."""
    cdef const View* view
    cdef const int64_t* strides
    cdef int k, d, last = space.rank - 1
    cdef uint64_t stray = space.shape[last] if last else 0
    for k in range(arrays.count):
        view = &arrays.views[k]
        strides = space.strides + k * MAX_RANK
        if not is_element(view) or strides[last] == 0:
            continue
        if strides[last] != 1:
            return False
        stray |= <size_t>view.pointer >> size_shift(view.code)
        for d in range(last):
            stray |= strides[d]
    return stray & (lanes - 1) == 0
