from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint64_t

from ..arrays.group cimport add_array, reader_for
from ..arrays.view cimport READS_ELEMENT, View
from ..launch.expression cimport Value
from ..values.numbers cimport read_number
from .frame cimport Call
from .signature cimport DIVISOR, ELEMENT, LAYOUT, Signature, Slot, new_marker


# An array slot's key word is one of these, plus the type's code and 256 times the rank.
cdef enum:
    ABSENT = 1 << 16
    TO_ALLOCATE = 2 << 16
    IS_NUMBER = 3 << 16
    IS_ARRAY = 4 << 16

cdef int check_arrangement(const Slot* slot, const View* view) except -1
cdef uint64_t read_layout(Call* call, const Slot* slot, leaf) except 0
cdef int read_constant(const Slot* slot, Value* value, leaf, uint64_t* key) except -1
cdef list facts_of(const Call* call, Signature signature)


cdef inline int read_arguments(Call* call, Signature signature) except -1:
    """Fills the call's values and key."""
    cdef const Slot* slot = signature.slots.data()
    cdef const Slot* end = slot + signature.slot_count
    cdef Value* value = call.values
    cdef PyObject** leaf = call.leaves
    cdef uint64_t* key = call.key
    cdef PyObject* given
    while slot != end:
        given = leaf[0]
        if slot.kind <= ELEMENT:
            key[0] = read_array(call, slot, value, given)
        else:
            value.view = NULL
            if slot.kind <= DIVISOR:
                key[0] = read_scalar(slot, value, given)
            elif slot.kind == LAYOUT:
                key[0] = read_layout(call, slot, <object>given)
            else:
                read_constant(slot, value, <object>given, key)
        slot, value, leaf, key = slot + 1, value + 1, leaf + 1, key + 1
    return 0


cdef inline int64_t read_scalar(const Slot* slot, Value* value, PyObject* leaf) except -1:
    cdef PyObject* label = slot.label  # Cython lends a local without counting a reference
    read_number(<object>leaf, &value.number, <object>label)
    return value.number.own_type if slot.keyed_by_type else 0


cdef inline int64_t read_array(Call* call, const Slot* slot, Value* value, PyObject* leaf) except -1:
    cdef PyObject* label = slot.label
    if slot.may_be_missing:
        value.view = NULL
        if leaf == <PyObject*>None and slot.optional:
            return ABSENT
        if leaf == new_marker and slot.may_allocate:
            return TO_ALLOCATE
    cdef PyObject* reader = reader_for(<object>leaf)
    if reader == <PyObject*>None and slot.role == READS_ELEMENT:
        value.view = NULL
        return IS_NUMBER + read_scalar(slot, value, leaf)
    cdef View* view = add_array(&call.arrays, <object>leaf, reader, <object>label, slot.role)
    value.view = view
    if slot.is_arranged:
        check_arrangement(slot, view)
    return <uint64_t>(IS_ARRAY | <unsigned>view.code | <unsigned>view.rank * slot.rank_weight) & 0xFFFFFFFFU
