"""Outputs whose default is NEW: allocating those that were left out, and returning them all."""

from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport int64_t

from ..arrays.allocators cimport Allocator
from ..arrays.readers cimport Reader
from ..arrays.view cimport View, name_of
from ..values.limits cimport MAX_RANK
from .arguments cimport read_array
from .recipe cimport NewArray, extent_in
from .signature cimport Slot


cdef int allocate_outputs(Call* call, Signature signature, Recipe recipe) except -1:
    cdef const View* like = first_allocating(call, signature)
    cdef Allocator allocator = (<Reader>like.reader).allocator
    cdef const Slot* slot
    cdef NewArray new
    cdef int64_t extents[MAX_RANK]
    cdef const int64_t* shape
    cdef int d
    for new in recipe.outputs:
        slot, shape = &signature.slots[new.slot], &extents[0]
        for d in range(new.rank):
            extents[d] = extent_in(call.values, &recipe.extents[new.first + d])
        if new.rank < 0:
            signature.walk.find_shape(call)
            shape, new.rank = &call.space.shape[0], call.space.rank
        output = allocator.empty(like, shape, new.rank, new.code, slot.order == c'F')
        Py_INCREF(output)
        Py_XDECREF(call.leaves[new.slot])
        call.leaves[new.slot] = <PyObject*>output
        read_array(call, slot, &call.values[new.slot], <PyObject*>output, call.arrays.views + call.arrays.count)
    return 0


cdef const View* first_allocating(const Call* call, Signature signature) except NULL:
    cdef int k
    for k in range(call.arrays.count):
        if (<Reader>call.arrays.views[k].reader).allocator is not None:
            return &call.arrays.views[k]
    cause = "no argument is an array"
    if call.arrays.count:
        cause = f"{name_of(call.arrays.views)} is not a NumPy, CuPy or torch array"
    raise TypeError(f"{signature.name}(): cannot allocate an output, since {cause}; pass one")


cdef outputs_of(const Call* call, Signature signature):
    cdef int slot
    if signature.returned.size() <= 1:
        return None if signature.returned.empty() else <object>call.leaves[signature.returned[0]]
    return tuple([<object>call.leaves[slot] for slot in signature.returned])
