"""Arrays that a call allocates: the outputs that were left out, and a walk's workspace."""

from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libcpp.vector cimport vector

from ..arrays.allocators cimport Allocator
from ..arrays.group cimport CLEARING, NEW_WORKSPACE, add_array, reader_for
from ..arrays.readers cimport Reader
from ..arrays.view cimport HOST, UPDATES, View, name_of
from ..launch.expression cimport Expression, extent_of
from ..values.dtypes cimport U32
from ..values.limits cimport MAX_RANK
from .arguments cimport read_array
from .recipe cimport COMPUTED, Extent, NewArray, extent_in
from .shapes cimport Words, order_like
from .signature cimport NewOutput, Slot

from ...lazy_imports import imported


cdef int allocate_outputs(Call* call, Signature signature, Recipe recipe) except -1:
    cdef const View* like = first_allocating(call)
    if like == NULL:
        return refuse_allocation(call, signature)
    cdef Allocator allocator = (<Reader>like.reader).allocator
    cdef const Slot* slot
    cdef NewArray new
    cdef NewOutput asked
    cdef int64_t extents[MAX_RANK]
    cdef int64_t order[MAX_RANK]
    cdef const int64_t* shape
    cdef bint reordered
    cdef int d
    for new in recipe.outputs:
        slot, shape, asked = &signature.slots[new.slot], &extents[0], <NewOutput>call.leaves[new.slot]
        for d in range(new.rank):
            extents[d] = new_extent(call, recipe, &recipe.extents[new.first + d])
        if new.rank < 0:
            signature.walk.find_shape(call)
            shape, new.rank = &call.space.shape[0], call.space.rank
        reordered = slot.order == c'F'
        if reordered:
            for d in range(new.rank):
                order[d] = new.rank - 1 - d
        elif asked.like_input and not slot.order:
            reordered = find_order(first_input(call, signature), new.rank, order)
        output = allocator.empty(like, shape, new.rank, new.code, &order[0] if reordered else NULL)
        replace_leaf(call, new.slot, output)
        if call.arrays.count < 32 and not (asked.cleared or slot.is_input):
            call.arrays.unwritten |= <unsigned>1 << call.arrays.count
        read_array(call, slot, &call.values[new.slot], <PyObject*>output, call.arrays.views + call.arrays.count)
        if asked.cleared or slot.is_input:
            mark_cleared(call, call.values[new.slot].view, signature.array_count)
    return 0


cdef int allocate_workspace(Call* call, int slot, label, int64_t words) except -1:
    cdef const View* like = first_allocating(call)
    cdef PyObject* reader
    if like != NULL:
        reader = like.reader
    else:
        like = call.arrays.views
        if like.device == HOST:
            sample = imported("numpy").ndarray(0)
            reader = reader_for(sample)
        else:
            workspace_reader = imported("cubepack._native.launch.device_memory").workspace_reader
            reader = <PyObject*>workspace_reader
    workspace = (<Reader>reader).allocator.empty(like, &words, 1, U32, NULL)
    replace_leaf(call, slot, workspace)
    cdef int device = call.arrays.device  # not the arrays' own when compiling ahead
    call.arrays.device = like.device
    call.values[slot].view = add_array(&call.arrays, workspace, reader, label, UPDATES)
    call.arrays.device = device
    mark_cleared(call, call.values[slot].view, call.arrays.count)
    call.arrays.needs |= NEW_WORKSPACE
    return 0


cdef void keep_clearing(Call* call, const Call* old, Signature signature) noexcept:
    cdef int slot
    for slot in signature.returned:
        if old.values[slot].view != NULL and old.values[slot].view.cleared and call.leaves[slot] == old.leaves[slot]:
            mark_cleared(call, call.values[slot].view, signature.array_count)


cdef void mark_cleared(Call* call, View* view, size_t most_views) noexcept:
    cdef size_t k
    if not call.arrays.needs:
        for k in range(most_views):
            call.arrays.views[k].cleared = False
    view.cleared = view.size != 0
    call.arrays.needs |= CLEARING
    call.arrays.unstable = True


cdef inline void replace_leaf(Call* call, int slot, array) noexcept:
    Py_INCREF(array)
    Py_XDECREF(call.leaves[slot])
    call.leaves[slot] = <PyObject*>array


cdef inline int64_t new_extent(const Call* call, Recipe recipe, const Extent* extent) except -1:
    if extent.slot == COMPUTED:
        return extent_of(<Expression>recipe.computed[extent.axis].expression, &call.scope)
    return extent_in(call.values, extent)


cdef const View* first_input(const Call* call, Signature signature) noexcept:
    cdef size_t k
    for k in range(signature.slot_count):
        if signature.slots[k].is_input and call.values[k].view != NULL:
            return call.values[k].view
    return NULL


cdef bint find_order(const View* view, int rank, int64_t* order) except -1:
    """The order of a NEW_LIKE output that follows this view; false if that is C order."""
    if view == NULL or view.rank != rank or view.contiguous:
        return False
    return order_like[Words](view.shape, view.strides, rank, order)


def axes_like(list shape not None, list strides not None):
    """The same for extents and strides that may be symbols: the axes, from the slowest."""
    cdef vector[int64_t] order = vector[int64_t](len(shape))
    if len(shape) > MAX_RANK:
        raise ValueError(f"an array has rank {len(shape)}, but the limit is {MAX_RANK}")
    order_like[list](shape, strides, len(shape), order.data())
    return order


cdef const View* first_allocating(const Call* call) noexcept:
    cdef int k
    for k in range(call.arrays.count):
        if (<Reader>call.arrays.views[k].reader).allocator is not None:
            return &call.arrays.views[k]
    return NULL


cdef int refuse_allocation(const Call* call, Signature signature) except -1:
    cause = "no argument is an array"
    if call.arrays.count:
        cause = f"{name_of(call.arrays.views)} is not a NumPy, CuPy or torch array"
    raise TypeError(f"{signature.name}(): cannot allocate an output, since {cause}; pass one")


cdef outputs_of(const Call* call, Signature signature):
    cdef int slot
    if signature.returned.size() <= 1:
        return None if signature.returned.empty() else <object>call.leaves[signature.returned[0]]
    return tuple([<object>call.leaves[slot] for slot in signature.returned])
