"""The uncommon ways of reading an argument, and the key in Python's terms."""

from libc.string cimport memcpy

from ..arrays.group cimport check_vectors
from ..arrays.view cimport words_of
from ..values.dtypes cimport CODE_BITS, F64, code_of_argument, type_name
from ..values.layout_values cimport LayoutValues
from ..values.numbers cimport BOOLEAN, encode_number, integer_of
from .signature cimport CONST_BOOL, CONST_ENUM, CONST_FLOAT, CONST_INT, DTYPE, FOR_WALK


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
    if slot.kind == FOR_WALK:
        key[0] = 0
        return 0
    label = <object>slot.label
    if slot.kind == DTYPE:
        key[0] = ABSENT if leaf is None and slot.optional else code_of_argument(leaf, label)
        return 0
    if slot.kind == CONST_ENUM:
        if type(leaf) is not <object>slot.cls:
            raise TypeError(f"{label} must be a {(<object>slot.cls).__name__}, not {type(leaf).__name__}")
        key[0] = <size_t><void*>leaf  # members are singletons, and the recipe holds this one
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
        slot, word = &signature.slots[k], call.values[k].key
        if slot.kind <= ELEMENT and word >= IS_ARRAY:
            facts.append(("array", type_name(word & ((1 << CODE_BITS) - 1)), word >> CODE_BITS & 255, None))
        elif slot.kind <= ELEMENT and word < IS_NUMBER:
            facts.append(("absent" if word == ABSENT else "new", "", 0, None))
        elif slot.kind <= DIVISOR:
            facts.append(("number", type_name(word & 255) if slot.keyed_by_type else "", 0, None))
        elif slot.kind == FOR_WALK or (slot.kind == DTYPE and word == ABSENT):
            facts.append(("absent", "", 0, None))
        elif slot.kind == DTYPE:
            facts.append(("constant", type_name(word), 0, None))
        elif slot.kind == CONST_FLOAT:
            memcpy(&real, &word, sizeof(real))
            facts.append(("constant", "", 0, real))
        elif slot.kind == CONST_INT or slot.kind == CONST_BOOL:
            facts.append(("constant", "", 0, <int64_t>word if slot.kind == CONST_INT else bool(word)))
        elif slot.kind == CONST_ENUM:  # a tuner may have chosen another member than the leaf
            facts.append(("constant", "", 0, <object><void*>word))
        else:
            facts.append(("constant", "", 0, <object>call.leaves[k]))
    return facts
