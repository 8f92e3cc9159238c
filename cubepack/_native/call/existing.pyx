"""Packing an existing kernel's own parameters, where a generated one has its pointers and Info."""

from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libc.string cimport memcpy

from ..arrays.view cimport View, words_of
from ..launch.expression cimport Expression
from ..values.arithmetic cimport likely, unlikely
from ..values.dtypes cimport I32, I64, U8, dtype_of, type_code
from ..values.numbers cimport SIGNED, Number, encode_any_number
from ..values.packer cimport write_scalar


cdef class ExistingVariant(Variant):
    """`blank` has the parameters at `starts`, with only the values that never change."""

    def __init__(self, str name, bytes blank not None, starts, scalars, integers, arrays, maps):
        cdef size_t k
        numbers = [("scalar", slot, dtype, at, 0) for slot, dtype, at in scalars]
        numbers.append(("arguments", 0, dtype_of(U8), 0, 0))
        with_table = blank + bytes(8 * len(starts))
        Variant.__init__(self, name, with_table, False, [], numbers, [(slot, spec) for slot, spec, _ in maps])
        for k in range(self.maps.size()):
            self.maps[k].position = maps[k][2]
        self.starts, self.table_at, self.held = starts, len(blank), (list(integers), list(arrays))
        for expression, dtype, at, label in integers:
            self.integers.push_back(IntegerStep(<PyObject*>expression, <PyObject*>label, type_code(dtype), at))
        for slot, at, alignment, index_bytes, free_axes, label in arrays:
            self.arrays.push_back(ArrayStep(slot, at, alignment, index_bytes, free_axes, <PyObject*>label))


cdef int pack_arguments(Call* call, ExistingVariant variant, char* packed) except -1:
    cdef const ArrayStep* array
    cdef const IntegerStep* integer
    cdef const View* view
    cdef int64_t value
    cdef size_t k
    call.launch.params = <void**>(packed + variant.table_at)
    for k in range(variant.starts.size()):
        call.launch.params[k] = packed + variant.starts[k]
    for k in range(variant.arrays.size()):
        array = &variant.arrays[k]
        view = call.values[array.slot].view
        memcpy(packed + array.at, &view.pointer, 8)
        if unlikely(<size_t>view.pointer & (array.alignment - 1)) and view.size:
            refuse_alignment(array, view)
        if unlikely(array.index_bytes):
            write_accessor(array, view, packed + array.at + 8)
        elif unlikely(not view.contiguous):
            check_strides(array, view)
    for k in range(variant.integers.size()):
        integer = &variant.integers[k]
        value = (<Expression>integer.expression).evaluate(&call.scope)
        if likely(integer.code == I32 and value == <int32_t>value):
            write_index(packed + integer.at, value, 4)
        elif integer.code == I64:
            write_index(packed + integer.at, value, 8)
        else:
            write_number(integer, value, packed)
    return 0


cdef inline void write_index(char* at, int64_t value, int size) noexcept:
    cdef int32_t narrow = <int32_t>value
    if size == 4:
        memcpy(at, &narrow, 4)
    else:
        memcpy(at, &value, 8)


cdef int write_number(const IntegerStep* step, int64_t value, char* packed) except -1:
    cdef Number number = Number(SIGNED, I64, value, <double>value, 0)
    cdef uint64_t bits[2]
    encode_any_number(&number, step.code, bits, <object>step.label)
    write_scalar(packed + step.at, step.code, bits)
    return 0


cdef int write_accessor(const ArrayStep* step, const View* view, char* at) except -1:
    cdef int d, size = step.index_bytes
    if size == 4 and view.magnitude > INT32_MAX:
        raise OverflowError(
            f"{<object>step.label} has shape {words_of(view.shape, view.rank)} and strides "
            f"{words_of(view.strides, view.rank)}, which 32-bit indices cannot reach"
        )
    for d in range(view.rank):
        write_index(at + size * d, view.shape[d], size)
        write_index(at + size * (view.rank + d), view.strides[d], size)
    return 0


cdef int check_strides(const ArrayStep* step, const View* view) except -1:
    """Past a stride that it is told, a kernel may count on C order or on that stride, so both must be right."""
    cdef int64_t dense = 1, following = 1
    cdef int d
    for d in range(view.rank - 1 if view.size else -1, -1, -1):
        if step.free_axes >> d & 1:
            following = view.strides[d]
        elif view.shape[d] != 1 and not view.strides[d] == following == dense:
            raise ValueError(
                f"{<object>step.label} is a bare pointer, but has shape {words_of(view.shape, view.rank)} and strides "
                f"{words_of(view.strides, view.rank)}; make it C-contiguous, or pass the stride of its axis {d} too"
            )
        dense, following = dense * view.shape[d], following * view.shape[d]
    return 0


cdef int refuse_alignment(const ArrayStep* step, const View* view) except -1:
    raise ValueError(
        f"{<object>step.label} is misaligned: its address {<size_t>view.pointer:#x} "
        f"is not a multiple of {step.alignment}"
    )


cdef void write_pointers(const Call* call, ExistingVariant variant, char* packed) noexcept:
    cdef ArrayStep array
    for array in variant.arrays:
        memcpy(packed + array.at, &call.values[array.slot].view.pointer, 8)
