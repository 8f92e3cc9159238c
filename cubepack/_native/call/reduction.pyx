"""The run-time half of `@reduction`: which axes go, in what order memory is read, and by how many blocks."""

cimport cython
from cpython.number cimport PyIndex_Check, PyNumber_AsSsize_t
from cpython.object cimport PyObject
from libc.stdint cimport INT64_MAX, UINT64_MAX, int64_t, uint64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from ..arrays.view cimport View, words_of
from ..launch.geometry cimport set_grid
from ..values.arithmetic cimport magnitude_of, mul_overflows
from ..values.dtypes cimport item_size, size_shift
from ..values.limits cimport MAX_GRID_X, MAX_RANK
from ..values.numbers cimport BOOLEAN, SIGNED, Number, read_number
from .broadcast cimport broadcast, is_element
from .frame cimport Call
from .outputs cimport allocate_workspace
from .shapes cimport Words, reduce_into
from .shares cimport GPU_THREADS, Shares, ceil_div, cpu_shares, gpu_shares
from .walks cimport Walk, insert_axes

import numpy as np

cdef enum:
    AXIS, KEEPDIMS, WORKSPACE  # the walk's own slots, counted from `first_slot`

cdef enum:
    MOST_AXES = MAX_RANK - 3  # the space's shape ends with the tile, the tiles and the splits
    MOST_WORDS = 32  # the most room, in u32, for an accumulator; a larger one gets fewer splits

SHARES_AT = MOST_AXES

# Axes after merging, the slowest first. Each takes its strides from the axis in `sources`, or with -1 is padding.
cdef struct Axes:
    int count
    int64_t size
    int sources[MAX_RANK]
    int64_t extents[MAX_RANK]

# What the code is specialized for: the counts of kept and reduced axes, and how memory is read.
cdef struct Form:
    int kept, reduced
    bint columns, vectorized

# So that one variant serves every size, a launch that needs no workspace has an empty one.
cdef View no_workspace
cdef int64_t zero = 0
no_workspace.rank, no_workspace.shape, no_workspace.strides = 1, &zero, &zero


@cython.final
cdef class ReductionWalk(Walk):
    """The space has the kept axes and then the reduced ones, or the reverse where a kept one is fastest in memory.

    `results` are the outputs' slots. If it is `indexed`, the reduced axes stay in C order. `partial_words` is the
    room for an accumulator, or 0 for the first output's `Acc`. The block's size is left as the workspace's number.
    """

    cdef str name, keepdims_label, workspace_label
    cdef vector[int] results
    cdef int first_slot, partial_words
    cdef bint indexed

    def __init__(self, str name, results, int first_slot, bint indexed, int partial_words):
        self.covers_work, self.sets_geometry, self.words_per_array = True, True, MAX_RANK
        self.name, self.keepdims_label, self.workspace_label = name, f"{name}(): keepdims", f"{name}(): the workspace"
        self.results, self.first_slot, self.indexed, self.partial_words = results, first_slot, indexed, partial_words

    cdef int find_shape(self, Call* call) except -1:
        broadcast(&call.space, &call.arrays)
        call.space.rank = result_shape(call, reduced_axes(self, call), keeps_axes(self, call), call.space.shape)
        return 0

    cdef int64_t measure(self, Call* call, int lanes) except -1:
        cdef Axes kept, reduced
        broadcast(&call.space, &call.arrays)
        cdef uint64_t going = reduced_axes(self, call)
        cdef const int64_t* lead = spread_inputs(call)
        spread_results(self, call, going, keeps_axes(self, call))
        gather_axes(self, call, ~going, lead, &kept)
        gather_axes(self, call, going, <const int64_t*>NULL if self.indexed else lead, &reduced)
        if mul_overflows(kept.size, reduced.size, &call.space.size) or kept.count + reduced.count > MOST_AXES:
            refuse_size(self, call)
        call.arrays.magnitude |= <uint64_t>(kept.size | reduced.size) << 1  # doubled, as indices step past a loop's end

        cdef bint columns = pitch(lead, kept.sources[kept.count - 1]) < pitch(lead, reduced.sources[reduced.count - 1])
        arrange(call, &reduced if columns else &kept, &kept if columns else &reduced)
        cdef bint may_have_tail = not columns and reduced.count == 1
        cdef bint vectorized = lead[call.space.rank - 1] == 1 and rows_fit(call, lanes, may_have_tail)
        call.walk_form = number_of(Form(kept.count, reduced.count, columns, vectorized))

        cdef Shares shares = Shares(1, 1)
        if kept.size and lanes:
            shares = gpu_shares(kept.size, reduced.size, columns, lanes if vectorized else 1)
        elif kept.size:
            shares = cpu_shares(kept.size, reduced.size, columns)
        return share_out(self, call, shares, ceil_div(kept.size, shares.tile), GPU_THREADS if lanes else 1)

    def reduced_shape(self, list shape not None, axis, keepdims):
        """That of the results, for inputs whose extents may be symbols."""
        cdef list result = list(shape)
        cdef uint64_t going = axes_named(self, axis, len(shape))
        return tuple(result[:reduce_into[list](result, shape, len(shape), going, is_true(self, <PyObject*>keepdims))])

    def general_forms(self, int rank, int lanes):
        rank = min(max(rank, 1), MOST_AXES // 2)
        return [number_of(Form(rank, rank, columns, False)) for columns in (False, True)]

    def can_refit(self, size_t measured, size_t form):
        cdef Form given = form_numbered(measured), other = form_numbered(form)
        has_room = other.kept >= given.kept and other.reduced >= given.reduced
        return has_room and other.columns == given.columns and not other.vectorized

    cdef int refit(self, Call* call, size_t form, int lanes) except -1:
        """Pads both runs of axes. The workspace stays: the code takes as many splits as it has room for."""
        cdef Form given = form_numbered(call.walk_form), other = form_numbered(form)
        cdef int64_t* shape = call.space.shape
        cdef int64_t outputs = 1
        cdef int64_t grid[3]
        cdef int d
        if given.columns and given.vectorized and lanes:  # a thread takes one output, where it took a vector of them
            for d in range(given.reduced, call.space.rank):
                outputs *= shape[d]
            shape[MOST_AXES] = max(shape[MOST_AXES] // lanes, 1)
            shape[MOST_AXES + 1] = ceil_div(outputs, shape[MOST_AXES])
            grid[:] = [shape[MOST_AXES + 1] * shape[MOST_AXES + 2], 1, 1]
            set_grid(&call.launch, grid, self.name)
        if given.columns:
            insert_axes(call, given.reduced, other.kept - given.kept)
            insert_axes(call, 0, other.reduced - given.reduced)
        else:
            insert_axes(call, given.kept, other.reduced - given.reduced)
            insert_axes(call, 0, other.kept - given.kept)
        call.walk_form = form
        return 0


cdef inline size_t number_of(Form form) noexcept:
    """The two ranks are numbered along the diagonals of their table, so that the usual ones are small."""
    cdef int diagonal = form.kept + form.reduced - 2
    return 4 * (diagonal * (diagonal + 1) // 2 + form.reduced - 1) + 2 * form.columns + form.vectorized


cdef Form form_numbered(size_t number) noexcept:
    cdef int diagonal = 0, along = number // 4
    while along > diagonal:
        along, diagonal = along - diagonal - 1, diagonal + 1
    return Form(diagonal - along + 1, along + 1, number & 2 != 0, number & 1 != 0)


cdef inline int64_t share_out(ReductionWalk walk, Call* call, Shares shares, int64_t tiles, int threads) except -1:
    """Records how the blocks share the work, allocates a workspace if they split an output, and counts the threads."""
    cdef int slot = walk.first_slot + WORKSPACE
    cdef int64_t* shape = call.space.shape
    cdef int64_t words
    shape[MOST_AXES], shape[MOST_AXES + 1], shape[MOST_AXES + 2] = shares.tile, tiles, shares.splits
    call.values[slot].view = &no_workspace
    call.values[slot].number.kind, call.values[slot].number.integer = SIGNED, threads
    if shares.splits > 1:  # a counter for each tile, and an accumulator for each output and split
        words = walk.partial_words or min((item_size(call.values[walk.results[0]].view.code) + 3) // 4, MOST_WORDS)
        allocate_workspace(call, slot, walk.workspace_label, tiles * (1 + shares.tile * shares.splits * words))
    return min(tiles, <int64_t>MAX_GRID_X + 1) * shares.splits * threads


cdef inline uint64_t reduced_axes(ReductionWalk walk, const Call* call) except? 0:
    return axes_named(walk, <object>call.leaves[walk.first_slot + AXIS], call.space.rank)


cdef uint64_t axes_named(ReductionWalk walk, given, int rank) except? 0:
    """The axes that `axis=` names, as a mask in which bit d stands for axis d."""
    cdef uint64_t axes = 0, bit
    if given is None:
        return UINT64_MAX
    if not isinstance(given, tuple):
        return axis_bit(walk, given, rank)
    for axis in given:
        bit = axis_bit(walk, axis, rank)
        if axes & bit:
            raise ValueError(f"{walk.name}(): axis is {given}, which names an axis twice")
        axes |= bit
    return axes


cdef uint64_t axis_bit(ReductionWalk walk, given, int rank) except 0:
    if given is True or given is False or not PyIndex_Check(given):
        raise TypeError(f"{walk.name}(): axis must be None, an int or a tuple of ints, not {type(given).__name__}")
    cdef Py_ssize_t axis = PyNumber_AsSsize_t(given, <object>NULL)  # a huge value is clamped, and refused below
    if not -rank <= axis < rank:
        raise np.exceptions.AxisError(given, rank, f"{walk.name}()")
    return <uint64_t>1 << (axis + rank if axis < 0 else axis)


cdef inline bint keeps_axes(ReductionWalk walk, const Call* call) except -1:
    return is_true(walk, call.leaves[walk.first_slot + KEEPDIMS])


cdef inline bint is_true(ReductionWalk walk, PyObject* given) except -1:
    cdef Number number
    if given == <PyObject*>False or given == <PyObject*>True:
        return given == <PyObject*>True
    read_number(<object>given, &number, walk.keepdims_label)
    if number.kind != BOOLEAN and number.kind != SIGNED:
        raise TypeError(f"{walk.keepdims_label} must be a bool, not {type(<object>given).__name__}")
    return number.integer != 0


cdef int result_shape(const Call* call, uint64_t going, bint keepdims, int64_t* shape) except -1:
    """Writes the results' shape, which may overwrite the space's own, and returns its rank."""
    return reduce_into[Words](shape, <Words>call.space.shape, call.space.rank, going, keepdims)


cdef inline int64_t* strides_of(const Call* call, const View* view) noexcept:
    return call.space.strides + (view - call.arrays.views) * MAX_RANK


cdef inline const int64_t* spread_inputs(Call* call) noexcept:
    """Gives each input its broadcast strides over the space, and other arrays zeros. Returns the largest input's."""
    cdef const View* lead = NULL
    cdef const View* view
    cdef int64_t* strides
    cdef int k, d, own
    for k in range(call.arrays.count):
        view = &call.arrays.views[k]
        strides = strides_of(call, view)
        for d in range(call.space.rank):
            own = d - call.space.rank + view.rank
            strides[d] = view.strides[own] if is_element(view) and own >= 0 and view.shape[own] != 1 else 0
        if is_element(view) and (lead == NULL or min(view.size, view.span) > min(lead.size, lead.span)):
            lead = view
    return strides_of(call, lead)


cdef inline int spread_results(ReductionWalk walk, Call* call, uint64_t going, bint keepdims) except -1:
    """Checks each result's shape, and gives it its strides along the axes that are kept."""
    cdef int64_t shape[MAX_RANK]
    cdef int slot, d, own, rank = result_shape(call, going, keepdims, shape)
    cdef const View* view
    for slot in walk.results:
        view = call.values[slot].view
        for d in range(max(rank, view.rank)):
            if view.rank != rank or view.shape[d] != shape[d]:
                raise ValueError(
                    f"{<object>view.label} has shape {words_of(view.shape, view.rank)}, but "
                    f"{words_of(call.space.shape, call.space.rank)} reduces to {words_of(shape, rank)}"
                )
        own = 0
        for d in range(call.space.rank):
            if not going >> d & 1:
                strides_of(call, view)[d] = view.strides[d if keepdims else own]
                own += 1
    return 0


cdef inline uint64_t pitch(const int64_t* strides, int axis) noexcept:
    """An axis that does not move through memory counts as slower than any that does, and padding as the slowest."""
    return UINT64_MAX if axis < 0 else magnitude_of(strides[axis]) or INT64_MAX


cdef int gather_axes(ReductionWalk walk, const Call* call, uint64_t chosen, const int64_t* lead, Axes* axes) except -1:
    """Fills `axes` with the chosen ones, sorted by `lead`'s strides if given, and merged where every array allows.

    If none is left, or the space is empty, one padding axis stands for them.
    """
    cdef const int64_t* shape = <const int64_t*>call.space.shape
    cdef int order[MAX_RANK]
    cdef int d, at, count = 0
    cdef bint overflows = False, empty = False
    axes.size, axes.count = 1, 0
    for d in range(call.space.rank):
        if chosen >> d & 1 and shape[d] != 1:
            overflows |= mul_overflows(axes.size, shape[d], &axes.size)
            empty |= shape[d] == 0
            at, count = count, count + 1
            while at and lead != NULL and pitch(lead, order[at - 1]) < pitch(lead, d):
                order[at], at = order[at - 1], at - 1
            order[at] = d
    if empty or not count:
        axes.count, axes.sources[0], axes.extents[0] = 1, -1, axes.size
        return 0
    if overflows:
        return refuse_size(walk, call)
    for at in range(count):
        d = order[at]
        if not at or not follows(call, order[at - 1], d):
            axes.extents[axes.count] = 1
            axes.count += 1
        axes.sources[axes.count - 1] = d
        axes.extents[axes.count - 1] *= shape[d]
    return 0


cdef inline bint follows(const Call* call, int outer, int inner) noexcept:
    """Whether, in every array, a step along `outer` goes just past the end of `inner`, so that the two can merge."""
    cdef const int64_t* strides
    cdef int k
    for k in range(call.arrays.count):
        strides = call.space.strides + k * MAX_RANK
        if <uint64_t>strides[outer] != <uint64_t>strides[inner] * call.space.shape[inner]:
            return False
    return True


cdef inline void arrange(Call* call, const Axes* slow, const Axes* fast) noexcept:
    """Rewrites the space's shape, and every array's strides, as the `slow` axes followed by the `fast` ones."""
    cdef int64_t before[MAX_RANK]
    cdef int64_t* strides
    cdef int k, d
    for k in range(call.arrays.count):
        strides = call.space.strides + k * MAX_RANK
        memcpy(before, strides, call.space.rank * sizeof(int64_t))
        for d in range(slow.count):
            strides[d] = before[slow.sources[d]] if slow.sources[d] >= 0 else 0
        for d in range(fast.count):
            strides[slow.count + d] = before[fast.sources[d]] if fast.sources[d] >= 0 else 1
    call.space.rank = slow.count + fast.count
    for d in range(call.space.rank):
        call.space.shape[d] = slow.extents[d] if d < slow.count else fast.extents[d - slow.count]


cdef inline bint rows_fit(const Call* call, int lanes, bint may_have_tail) noexcept:
    """Whether each input's rows are aligned vectors of `lanes`, or one repeated element; with no lanes, dense."""
    cdef const View* view
    cdef const int64_t* strides
    cdef int k, d, last = call.space.rank - 1
    cdef uint64_t stray = 0 if may_have_tail else call.space.shape[last]
    for k in range(call.arrays.count):
        view = &call.arrays.views[k]
        strides = strides_of(call, view)
        if is_element(view) and (strides[last] or not lanes):
            if strides[last] != 1:
                return False
            stray |= <size_t>view.pointer >> size_shift(view.code)
            for d in range(last):
                stray |= strides[d]
    return not lanes or stray & (lanes - 1) == 0


cdef int refuse_size(ReductionWalk walk, const Call* call) except -1:
    shape = words_of(call.space.shape, call.space.rank)
    raise OverflowError(f"{walk.name}(): the arguments broadcast to {shape}, which has too many elements")
