"""Reading a call's arguments, slot by slot, into values and a key."""

from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from ..arrays.group cimport CachedReader, add_array, check_vectors, reader_for
from ..values.dtypes cimport F64, dtype_of, type_name
from ..launch.expression cimport Value
from ..values.layout_values cimport LayoutValues
from ..values.numbers cimport BOOLEAN, encode_number, integer_of, read_number
from ..arrays.readers cimport Reader
from .signature cimport (
    CONST_BOOL,
    CONST_ENUM,
    CONST_FLOAT,
    CONST_INT,
    DIVISOR,
    ELEMENT,
    LAYOUT,
    TENSOR,
    Slot,
    new_marker,
)
from ..arrays.view cimport READS_ELEMENT, View, name_of, words_of

# An array slot's key word is one of these, plus the type's code and 256 times the rank.
cdef enum:
    ABSENT = 1 << 16
    TO_ALLOCATE = 2 << 16
    IS_NUMBER = 3 << 16
    IS_ARRAY = 4 << 16


cdef int read_arguments(Call* call, Signature signature) except -1:
    cdef const Slot* slot = signature.slots.data()
    cdef const Slot* end = slot + signature.slot_count
    cdef Value* value = call.values
    cdef PyObject** leaf = call.leaves
    cdef uint64_t* key = call.key
    cdef CachedReader latest = CachedReader(NULL, NULL)  # most arrays are of the same class as the one before
    while slot != end:
        if slot.kind <= ELEMENT:
            key[0] = read_array(call, slot, value, leaf[0], &latest)
        else:
            value.view = NULL
            if slot.kind <= DIVISOR:
                key[0] = read_scalar(slot, value, leaf[0])
            elif slot.kind == LAYOUT:
                key[0] = read_layout(call, slot, <object>leaf[0])
            else:
                read_constant(slot, value, <object>leaf[0], key)
        slot, value, leaf, key = slot + 1, value + 1, leaf + 1, key + 1
    return 0


cdef inline int64_t read_array(
    Call* call, const Slot* slot, Value* value, PyObject* leaf, CachedReader* latest
) except -1:
    cdef PyObject* reader = latest.reader
    cdef PyObject* label = slot.label
    if <PyObject*>leaf.ob_type != latest.cls:
        value.view = NULL
        if leaf == <PyObject*>None and slot.optional:
            return ABSENT
        if leaf == new_marker and slot.may_allocate:
            return TO_ALLOCATE
        reader = reader_for(<object>leaf)
        if reader == <PyObject*>None and slot.role == READS_ELEMENT:
            return IS_NUMBER + read_scalar(slot, value, leaf)
        latest.cls, latest.reader = <PyObject*>leaf.ob_type, reader
    cdef View* view = add_array(&call.arrays, <object>leaf, reader, <object>label, slot.role)
    value.view = view
    if slot.is_arranged:
        check_arrangement(slot, view)
    return IS_ARRAY + view.code + (view.rank << 8 if slot.kind == TENSOR else 0)


cdef int check_arrangement(const Slot* slot, const View* view) except -1:
    if (slot.order == c'C' and not view.contiguous) or (slot.order == c'F' and not in_fortran_order(view)):
        raise ValueError(
            f"{<object>view.label} must be {chr(slot.order)}-contiguous, but has shape "
            f"{words_of(view.shape, view.rank)} and strides {words_of(view.strides, view.rank)}"
        )
    return check_vectors(view, slot.width)


cdef bint in_fortran_order(const View* view) noexcept:
    cdef int64_t size = 1
    cdef int d
    for d in range(view.rank):
        if view.shape[d] > 1 and view.strides[d] != size:
            return view.size == 0
        size *= view.shape[d]
    return True


cdef uint64_t read_layout(Call* call, const Slot* slot, leaf) except 0:
    if not isinstance(leaf, LayoutValues) or not (<LayoutValues>leaf).key:
        raise TypeError(f"{<object>slot.label} must be a ConcreteLayoutLaunch, not {type(leaf).__name__}")
    call.arrays.magnitude |= (<LayoutValues>leaf).magnitude | (<LayoutValues>leaf).length
    return (<LayoutValues>leaf).key


cdef int read_constant(const Slot* slot, Value* value, leaf, uint64_t* key) except -1:
    label = <object>slot.label
    if slot.kind == CONST_ENUM:
        if type(leaf) is not <object>slot.cls:
            raise TypeError(f"{label} must be a {(<object>slot.cls).__name__}, not {type(leaf).__name__}")
        key[0] = <size_t><void*>leaf  # members are singletons, and the plan holds this one
        return 0
    read_number(leaf, &value.number, label)
    if slot.kind == CONST_FLOAT:
        return encode_number(&value.number, F64, key, label)
    if slot.kind == CONST_BOOL and value.number.kind != BOOLEAN:
        raise TypeError(f"{label} must be a bool, not {type(leaf).__name__}")
    key[0] = integer_of(&value.number, label)
    return 0


cdef list facts_of(const Call* call, Signature signature):
    """The key, decoded for Python: (state, type name, rank, value) for each slot."""
    cdef const Slot* slot
    cdef uint64_t word
    cdef double real = 0
    cdef size_t k
    facts = []
    for k in range(signature.slot_count):
        slot, word = &signature.slots[k], call.key[k]
        if slot.kind <= ELEMENT and word >= IS_ARRAY:
            facts.append(("array", type_name(word & 255), word >> 8 & 255, None))
        elif slot.kind <= ELEMENT and word < IS_NUMBER:
            facts.append(("absent" if word == ABSENT else "new", "", 0, None))
        elif slot.kind <= DIVISOR:
            facts.append(("number", type_name(word & 255) if slot.keyed_by_type else "", 0, None))
        elif slot.kind == CONST_FLOAT:
            memcpy(&real, &word, sizeof(real))
            facts.append(("constant", "", 0, real))
        elif slot.kind == CONST_INT or slot.kind == CONST_BOOL:
            facts.append(("constant", "", 0, <int64_t>word if slot.kind == CONST_INT else bool(word)))
        else:
            facts.append(("constant", "", 0, <object>call.leaves[k]))
    return facts


cdef int allocate_outputs(Call* call, Signature signature, Plan plan) except -1:
    cdef const View* like = allocator_of(call, signature)
    cdef const Slot* slot
    cdef CachedReader latest = CachedReader(NULL, NULL)
    cdef int k, source
    for k, recipe in plan.allocations:
        slot = &signature.slots[k]
        if recipe is None:
            shape = words_of(call.space.shape, call.space.rank)
        else:
            extents = []
            for source, axis in recipe:
                extents.append(axis if source < 0 else call.values[source].view.shape[<int>axis])
            shape = tuple(extents)
        dtype = dtype_of(plan.codes[k])
        if slot.order == c'F':
            output = (<Reader>like.reader).allocate(<object>like.source, shape[::-1], dtype, like.device, True)
        else:
            output = (<Reader>like.reader).allocate(<object>like.source, shape, dtype, like.device, False)
        Py_INCREF(output)
        Py_XDECREF(call.leaves[k])
        call.leaves[k] = <PyObject*>output
        read_array(call, slot, &call.values[k], call.leaves[k], &latest)
    return 0


cdef const View* allocator_of(const Call* call, Signature signature) except NULL:
    cdef int k
    for k in range(call.arrays.count):
        if (<Reader>call.arrays.views[k].reader).allocate is not None:
            return &call.arrays.views[k]
    cause = "no argument is an array"
    if call.arrays.count:
        cause = f"{name_of(call.arrays.views)} is not a NumPy, CuPy or torch array"
    raise TypeError(f"{signature.name}(): cannot allocate an output, since {cause}; pass one")
