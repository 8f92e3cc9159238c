from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint64_t

from ..arrays.group cimport read_into, reader_for, refuse_number
from ..arrays.view cimport READS_ELEMENT, View
from ..launch.expression cimport Value
from ..values.arithmetic cimport likely, unlikely
from ..values.numbers cimport read_number
from .frame cimport Call
from .signature cimport DIVISOR, ELEMENT, LAYOUT, Signature, Slot, is_new_output


# An array slot's key word is one of these, plus the type's code, and the rank above that.
cdef enum:
    ABSENT = 1 << 28
    TO_ALLOCATE = 2 << 28
    IS_NUMBER = 3 << 28
    IS_ARRAY = 4 << 28

cdef int check_arrangement(const Slot* slot, const View* view) except -1
cdef uint64_t read_layout(Call* call, const Slot* slot, leaf) except 0
cdef int read_constant(const Slot* slot, Value* value, leaf, uint64_t* key) except -1
cdef list facts_of(const Call* call, Signature signature)


cdef inline int read_arguments(Call* call, Signature signature) except -1:
    """Fills the call's values."""
    cdef const Slot* slot = signature.slots.data()
    cdef const Slot* end = slot + signature.slot_count
    cdef Value* value = call.values
    cdef PyObject** leaf = call.leaves
    cdef View* free_view = call.arrays.views
    while slot != end:
        if likely(slot.kind <= ELEMENT):
            free_view = read_array(call, slot, value, leaf[0], free_view)
        else:
            value.view = NULL
            if likely(slot.kind <= DIVISOR):
                value.key = read_scalar(slot, value, leaf[0])
            elif slot.kind == LAYOUT:
                value.key = read_layout(call, slot, <object>leaf[0])
            else:
                read_constant(slot, value, <object>leaf[0], &value.key)
        slot, value, leaf = slot + 1, value + 1, leaf + 1
    return 0


cdef inline int64_t read_scalar(const Slot* slot, Value* value, PyObject* leaf) except -1:
    cdef PyObject* label = slot.label  # Cython lends a local without counting a reference
    read_number(<object>leaf, &value.number, <object>label)
    return value.number.own_type if slot.keyed_by_type else 0


cdef inline View* read_array(Call* call, const Slot* slot, Value* value, PyObject* leaf, View* view) except NULL:
    """Takes the next free view, and returns the one that is free afterwards."""
    if unlikely(slot.may_be_missing):
        if (leaf == <PyObject*>None and slot.optional) or (is_new_output(leaf) and slot.may_allocate):
            value.view = NULL
            value.key = ABSENT if leaf == <PyObject*>None else TO_ALLOCATE
            return view
    cdef PyObject* reader = reader_for(<object>leaf)
    if unlikely(reader == <PyObject*>None):
        if slot.role != READS_ELEMENT:
            refuse_number(<object>leaf, <object>slot.label)
        value.view = NULL
        value.key = IS_NUMBER + read_scalar(slot, value, leaf)
        return view
    value.view = view
    read_into(&call.arrays, view, leaf, reader, slot.label, slot.role)
    value.key = IS_ARRAY | <unsigned>view.code | <unsigned>view.rank * slot.rank_weight
    if unlikely(slot.is_arranged):
        check_arrangement(slot, view)
    return view + 1
