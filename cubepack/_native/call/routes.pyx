"""The run-time half of @elementwise: the order in which it walks the axes, and the route that suits the strides.

An output is never broadcast, so one of them leads: its shape is the space, and its strides sort the axes.
"""

cimport cython
from libc.stdint cimport int64_t, uint64_t

from ..arrays.view cimport WRITES_ELEMENT, View
from ..values.arithmetic cimport divisor_shift, likely, magnitude_of, unlikely
from ..values.dtypes cimport size_shift
from ..values.limits cimport MAX_RANK
from .broadcast cimport broadcast, fills, is_element, is_flat_like, refuse_output
from .frame cimport Call, Space
from .walks cimport Walk, insert_axes

# The walk's form, which kernels/walks/elementwise.py reads.
cdef enum:
    STRIDED = 0
    DENSE = 1  # rows are whole aligned vectors, or with no lanes, have no gaps
    REPEATING = 2  # the same, except that some rows are one element over and over
    TILED = 3  # some array runs along the last axis but one
    BY_ROWS = 4  # there are no lanes, so the loops are a CPU's
    REORDERED = 8  # `i` is not the place in the walk. Its strides follow the space's shape
    RANK_SHIFT = 4

cdef enum:
    TILE = 16  # the side of what a warp covers, as in element_loops.h
    WARP = 32
    SHORTEST_TILED = 8  # below this, most of a tile's threads would idle


@cython.final
cdef class ElementWalk(Walk):
    """Covers the shape that the arrays broadcast to. The body of an `indexed` one may read `i`."""

    cdef bint indexed

    def __init__(self, bint indexed=True):
        self.covers_work, self.words_per_array, self.indexed = True, MAX_RANK, indexed

    cdef int64_t measure(self, Call* call, int lanes) except -1:
        cdef const View* end = call.arrays.views + call.arrays.count
        cdef const View* lead = end - 1
        while unlikely(lead.role != WRITES_ELEMENT):
            lead -= 1
        call.space.size = lead.size
        cdef int64_t work
        if lead.rank == 2:  # the commonest ranks get code with no loop over axes
            work = walk_flat(call, lead, end, 2, lanes)
            if work < 0 and not self.indexed and lead.shape[0] > 1 and lead.shape[1] > 1:
                return walk_plane(call, lead, end, lanes)
        elif lead.rank == 1:
            work = walk_flat(call, lead, end, 1, lanes)
        else:
            work = walk_flat(call, lead, end, lead.rank, lanes)
        return work if work >= 0 else walk_any(call, lead, end, lanes, self.indexed)

    cdef int find_shape(self, Call* call) except -1:
        return broadcast(&call.space, &call.arrays)

    def general_forms(self, int rank, int lanes):
        rank = min(max(rank, 1), MAX_RANK // 2)  # the strides of `i` take the other half of the shape
        return [(rank - 1) << RANK_SHIFT | REORDERED * (rank > 1) | BY_ROWS * (not lanes) | STRIDED]

    def can_refit(self, size_t measured, size_t form):
        is_strided = form & TILED == STRIDED and form & BY_ROWS == measured & BY_ROWS
        return is_strided and form >> RANK_SHIFT >= measured >> RANK_SHIFT and form & REORDERED >= measured & REORDERED

    cdef int refit(self, Call* call, size_t form, int lanes) except -1:
        """Puts axes of one element in front. The grid stays, since any grid covers the work."""
        cdef Space* space = &call.space
        cdef int d, rank = (form >> RANK_SHIFT) + 1, added = rank - space.rank
        cdef int64_t index[MAX_RANK]
        cdef uint64_t size = 1
        for d in range(space.rank - 1, -1, -1):
            index[d] = space.shape[space.rank + d] if call.walk_form & REORDERED else size
            size *= space.shape[d]
        insert_axes(call, 0, added)
        for d in range(rank if form & REORDERED else 0):
            space.shape[rank + d] = index[d - added] if d >= added else 1
        call.walk_form = form
        return 0


cdef inline int64_t walk_flat(Call* call, const View* lead, const View* end, int rank, int lanes) noexcept:
    """-1 unless all the arrays are contiguous and of one shape."""
    cdef const View* view = call.arrays.views
    cdef int64_t* strides = call.space.strides
    cdef uint64_t stray = 0
    while True:
        if likely(is_element(view)):
            if not is_flat_like(view, lead, rank):
                return -1
            strides[0] = 1
            stray |= <size_t>view.pointer >> size_shift(view.code)
        view, strides = view + 1, strides + MAX_RANK
        if view == end:
            break
    call.space.rank, call.space.shape[0] = 1, call.space.size
    return take_rows(call, 1, DENSE, stray, lanes)


cdef inline int64_t walk_plane(Call* call, const View* lead, const View* end, int lanes) except -1:
    """Takes matrices of one shape whose axes cannot merge."""
    cdef int fast = magnitude_of(lead.strides[0]) >= magnitude_of(lead.strides[1])
    cdef int64_t rows = lead.shape[0], columns = lead.shape[1], length = lead.shape[fast]
    cdef const View* view = call.arrays.views
    cdef int64_t* strides = call.space.strides
    cdef uint64_t gaps = 0
    while view != end:
        if likely(is_element(view)):
            if unlikely(view.rank != 2 or view.shape[0] != rows or view.shape[1] != columns):
                return walk_any(call, lead, end, lanes, False)
            strides[0], strides[1] = view.strides[1 - fast], view.strides[fast]
            gaps |= <uint64_t>strides[0] ^ <uint64_t>strides[1] * length
        view, strides = view + 1, strides + MAX_RANK
    if not gaps:
        return walk_any(call, lead, end, lanes, False)
    call.space.rank, call.space.shape[0], call.space.shape[1] = 2, lead.shape[1 - fast], length
    return choose_route(call, end, 2, lanes, NULL)


cdef int64_t walk_any(Call* call, const View* lead, const View* end, int lanes, bint indexed) except -1:
    cdef Space* space = &call.space
    cdef int order[MAX_RANK]
    cdef int64_t c_strides[MAX_RANK]
    cdef int64_t index[MAX_RANK]
    cdef uint64_t breaks = 0, size = 1
    cdef int d, rank
    if space.size <= 1:
        check_shapes(call)
        space.rank, space.shape[0] = 1, space.size
        for d in range(call.arrays.count):
            space.strides[d * MAX_RANK] = 1
        return choose_route(call, end, 1, lanes, NULL)

    rank = sort_axes(lead, order)
    if indexed and 2 * rank > MAX_RANK:  # there is no room for the strides of `i`
        rank = long_axes(lead, order)
    for d in range(rank):
        space.shape[d] = lead.shape[order[d]]
    if not gather_strides(call, lead, end, lead.rank, order, space.shape, rank, &breaks):
        check_shapes(call)
    if indexed:
        for d in range(lead.rank - 1, -1, -1):
            c_strides[d], size = size, size * lead.shape[d]
        for d in range(rank):
            index[d] = c_strides[order[d]]
            breaks |= <uint64_t>(d and index[d - 1] != index[d] * space.shape[d]) << d
    merge_axes(call, rank, breaks, &index[0] if indexed else NULL)
    cdef int64_t work = choose_route(call, end, space.rank, lanes, &index[0] if indexed else NULL)
    if indexed and not descends(index, space.rank):
        call.walk_form |= REORDERED
        for d in range(space.rank):
            space.shape[space.rank + d] = index[d]
    return work


cdef int check_shapes(Call* call) except -1:
    cdef int k
    broadcast(&call.space, &call.arrays)
    for k in range(call.arrays.count):
        if call.arrays.views[k].role == WRITES_ELEMENT and not fills(&call.arrays.views[k], &call.space):
            refuse_output(&call.space, &call.arrays.views[k])
    return 0


cdef inline int long_axes(const View* lead, int* order) noexcept:
    """Lists the axes whose extent is not 1, and counts them."""
    cdef int d, count = 0
    for d in range(lead.rank):
        if lead.shape[d] != 1:
            order[count] = d
            count += 1
    return count


cdef inline int sort_axes(const View* lead, int* order) noexcept:
    """The same, with the largest stride first."""
    cdef int d, at, count = long_axes(lead, order)
    for d in range(1, count):
        at = d
        while at and magnitude_of(lead.strides[order[at - 1]]) < magnitude_of(lead.strides[order[at]]):
            order[at - 1], order[at] = order[at], order[at - 1]
            at -= 1
    return count


cdef inline bint descends(const int64_t* words, int count) noexcept:
    cdef int d
    for d in range(1, count):
        if words[d - 1] < words[d]:
            return False
    return True


cdef inline bint gather_strides(
    Call* call, const View* lead, const View* end, int lead_rank, const int* order, const int64_t* shape, int rank,
    uint64_t* breaks,
) noexcept:
    """Lists each array's strides in `order`, and sets a bit for each axis that cannot join the one before.

    False if some array does not broadcast to the lead's shape, or some output lacks it.
    """
    cdef const View* view = call.arrays.views
    cdef int64_t* strides = call.space.strides
    cdef int64_t stride, outer = 0, matched
    cdef uint64_t found = 0
    cdef int d, own
    while True:
        if likely(is_element(view)):
            matched = 1
            if unlikely(view.rank != lead_rank or view.size != call.space.size):
                if view.rank > lead_rank or view.role == WRITES_ELEMENT:
                    return False
            for d in range(rank):
                own, stride = order[d] - lead_rank + view.rank, 0
                if likely(own >= 0 and view.shape[own] == shape[d]):
                    stride = view.strides[own]
                    matched *= shape[d]
                if d and outer != <int64_t>(<uint64_t>stride * shape[d]):
                    found |= <uint64_t>1 << d
                strides[d] = outer = stride
            if unlikely(matched != view.size):  # one of the other extents is not 1
                return False
        view, strides = view + 1, strides + MAX_RANK
        if view == end:
            break
    breaks[0] = found
    return True


cdef inline void merge_axes(Call* call, int rank, uint64_t breaks, int64_t* index) noexcept:
    cdef Space* space = &call.space
    cdef int k, d, kept = 0
    for d in range(1, rank):
        if breaks >> d & 1:
            kept += 1
            space.shape[kept] = space.shape[d]
        else:
            space.shape[kept] *= space.shape[d]
        if kept != d:
            for k in range(call.arrays.count):
                space.strides[k * MAX_RANK + kept] = space.strides[k * MAX_RANK + d]
            if index != NULL:
                index[kept] = index[d]
    space.rank = kept + 1


cdef inline int64_t choose_route(Call* call, const View* end, int rank, int lanes, int64_t* index) noexcept:
    """Sets the form, and gives the number of threads. Only a lone axis may end in part of a vector."""
    cdef const View* view = call.arrays.views
    cdef const int64_t* strides = call.space.strides
    cdef int d, last = rank - 1, route = DENSE
    cdef uint64_t stray = call.space.shape[last] if last else 0
    while True:
        if unlikely(not is_element(view)):
            pass
        elif strides[last] == 1:
            stray |= <size_t>view.pointer >> size_shift(view.code)
            for d in range(last):
                stray |= strides[d]
        elif strides[last] == 0:
            route = REPEATING if route and lanes else STRIDED
        else:
            route, d = STRIDED, finest_axis(strides, rank)
            if d != last and min(call.space.shape[d], call.space.shape[last]) >= SHORTEST_TILED:
                if index == NULL or 2 * rank <= MAX_RANK:
                    return take_tiles(call, rank, d, lanes, index)
        view, strides = view + 1, strides + MAX_RANK
        if view == end:
            return take_rows(call, rank, route, stray, lanes)


cdef inline int finest_axis(const int64_t* strides, int rank) noexcept:
    """Of those along which the array moves at all."""
    cdef int d, finest = rank - 1
    for d in range(rank - 1):
        if strides[d] and magnitude_of(strides[d]) < magnitude_of(strides[finest]):
            finest = d
    return finest


cdef inline int64_t take_rows(Call* call, int rank, int route, uint64_t stray, int lanes) noexcept:
    """`stray` has the bits of every count of elements that vectors must divide."""
    cdef size_t form = (rank - 1) << RANK_SHIFT
    if not lanes:
        call.walk_form = form | BY_ROWS | route
    elif route == STRIDED or stray & (lanes - 1):
        call.walk_form = form
    else:
        call.walk_form = form | route
        return (<uint64_t>call.space.size + lanes - 1) >> divisor_shift(lanes)
    return call.space.size


cdef inline int64_t take_tiles(Call* call, int rank, int axis, int lanes, int64_t* index) noexcept:
    """Makes `axis` the last but one."""
    cdef int64_t* shape = call.space.shape
    cdef int64_t work = WARP
    cdef int k, d
    if axis != rank - 2:
        swap(shape, axis, rank - 2)
        for k in range(call.arrays.count):
            swap(call.space.strides + k * MAX_RANK, axis, rank - 2)
        if index != NULL:
            swap(index, axis, rank - 2)
    call.walk_form = (rank - 1) << RANK_SHIFT | TILED
    if not lanes:
        call.walk_form |= BY_ROWS
        return call.space.size
    for d in range(rank):
        work *= shape[d] if d < rank - 2 else <int64_t>((<uint64_t>shape[d] + TILE - 1) // TILE)
    return work


cdef inline void swap(int64_t* words, int a, int b) noexcept:
    words[a], words[b] = words[b], words[a]
