from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint64_t

from .call cimport Call
from ..launch.expression cimport Value
from ..values.numbers cimport read_number
from .signature cimport Plan, Signature, Slot


# Fills the call's values and key.
cdef int read_arguments(Call* call, Signature signature) except -1
cdef int read_constant(const Slot* slot, Value* value, leaf, uint64_t* key) except -1
cdef list facts_of(const Call* call, Signature signature)
cdef int allocate_outputs(Call* call, Signature signature, Plan plan) except -1


cdef inline int64_t read_scalar(const Slot* slot, Value* value, PyObject* leaf) except -1:
    cdef PyObject* label = slot.label  # Cython lends a local without counting a reference
    read_number(<object>leaf, &value.number, <object>label)
    return value.number.own_type if slot.keyed_by_type else 0
