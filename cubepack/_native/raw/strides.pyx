"""A pointer carries no strides, so a raw kernel can read a view only if the call passes them as well."""

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t

from ..arrays.view cimport View
from ..values.dtypes cimport BOOL, I8, size_shift
from .slot cimport NUMBER, POINTER, UNTYPED

import warnings


cdef int check_strides(RawSlot* slots, size_t count, const Arrays* arrays, void** params) except -1:
    cdef RawSlot* slot
    cdef const View* view
    cdef size_t k
    cdef int at
    for k in range(count):
        slot = &slots[k]
        if not (slot.kind == POINTER or (slot.kind == UNTYPED and slot.size == 8)):
            continue
        for at in range(arrays.count):
            view = &arrays.views[at]
            if view.label == slot.label and not view.contiguous and view.size:
                check_view(view, slots, count, params)
                if not slot.warned:  # the number that was found may mean something else
                    warnings.warn(f"{<object>slot.label} is not C-contiguous, so the kernel must apply its strides")
                    slot.warned = True  # only now, so that a warning that is an error stays one
    return 0


cdef int check_view(const View* view, const RawSlot* slots, size_t count, void** params) except -1:
    cdef bint is_opaque = view.rank == 0  # as are records, whose view has no geometry
    cdef int d, rank = (<object>view.source).ndim if is_opaque else view.rank
    cdef int64_t item_size = (<object>view.source).itemsize if is_opaque else 1 << size_shift(view.code)
    cdef int64_t extent, step, implied = item_size
    for d in range(rank - 1, -1, -1):
        extent = (<object>view.source).shape[d] if is_opaque else view.shape[d]
        step = (<object>view.source).strides[d] if is_opaque else view.strides[d] * item_size
        if extent == 1:
            continue
        if not (
            step == implied
            or is_passed(step, slots, count, params)
            or (step % item_size == 0 and is_passed(step // item_size, slots, count, params))
        ):
            raise ValueError(
                f"{<object>view.label} is not C-contiguous, and no argument gives the kernel the stride of its axis "
                f"{d} ({step} bytes). Pass a contiguous copy; or, if the kernel expects this layout, the array with "
                "its axes in memory order, such as x.T, or the array that it is a part of"
            )
        implied = step * extent
    return 0


cdef bint is_passed(int64_t stride, const RawSlot* slots, size_t count, void** params) noexcept:
    """As an integer, or as a word of a struct. The low 32 bits of a wider one tell enough."""
    cdef size_t k, word
    cdef const RawSlot* slot
    for k in range(count):
        slot = &slots[k]
        if slot.kind == POINTER or (slot.kind == NUMBER and not I8 <= slot.code < BOOL):
            continue
        if slot.size == 1 and (<const int8_t*>params[k])[0] == <int8_t>stride and -128 <= stride < 256:
            return True
        if slot.size == 2 and (<const int16_t*>params[k])[0] == <int16_t>stride and -32768 <= stride < 65536:
            return True
        for word in range(min(slot.size // 4, 1) if slot.kind == NUMBER else slot.size // 4):
            if (<const int32_t*>params[k])[word] == <int32_t>stride:
                return True
    return False
