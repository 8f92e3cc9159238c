"""Measuring the views that `measure` leaves: reversed, empty, huge or misaligned ones, and those of records."""

from libc.stdint cimport INT64_MAX, INT64_MIN

from ..values.arithmetic cimport add_overflows, magnitude_of, mul_overflows
from ..values.dtypes cimport U8, item_size, record_alignment, size_shift, type_name


cdef int measure_any(View* view, int rank, const int64_t* shape, const int64_t* strides, int shift) except -1:
    cdef int64_t extent, step, stride, reach = 0, size = 1, low = 0, span = 1, stray = 0, gaps = 0
    cdef uint64_t magnitude = 0
    cdef bint empty = False, overflows = False
    cdef int d, item_shift = size_shift(view.code)
    view.rank = rank
    if rank > MAX_RANK:
        return refuse_rank(view)
    view.strides = view.shape + view.rank
    for d in range(view.rank - 1, -1, -1):
        extent = shape[d]
        step = strides[d] if strides != NULL else size
        stride = step >> shift
        view.shape[d], view.strides[d] = extent, stride
        magnitude |= <uint64_t>extent | magnitude_of(stride)
        empty |= extent == 0
        if extent > 1:  # the stride of any other axis is never used
            stray |= step
            gaps |= stride ^ size
            overflows |= mul_overflows(extent - 1, stride, &reach) or reach == INT64_MIN
            overflows |= add_overflows(span, magnitude_of(reach), &span)
            if reach < 0 and not overflows:
                low += reach
        overflows |= mul_overflows(size, extent, &size)
    if empty:
        span = low = gaps = 0
    elif overflows or span > INT64_MAX >> item_shift:
        refuse_extent(view)
    elif ((stray if shift else 0) | <int64_t>view.pointer) & ((1 << item_shift) - 1):
        refuse_misaligned(view, strides)
    view.size, view.span, view.contiguous = size, span, gaps == 0
    view.magnitude = magnitude | <uint64_t>span | <uint64_t>size
    view.start = <size_t>view.pointer + (<size_t>low << item_shift)
    view.stop = view.start + (<size_t>span << item_shift)
    return 0


cdef int measure_records(View* view, int rank, const int64_t* shape, const int64_t* strides) except -1:
    """Measures them as if they were bytes, and then scales the bounds."""
    cdef int64_t steps[MAX_RANK]
    cdef int d, code = view.code
    cdef int64_t size = item_size(code), alignment = record_alignment(code)
    cdef bint whole = True
    for d in range(min(rank, <int>MAX_RANK) if strides != NULL else 0):
        steps[d] = strides[d] // size
        whole &= shape[d] <= 1 or strides[d] % size == 0
    view.code = U8
    measure_any(view, rank, shape, &steps[0] if strides != NULL else NULL, 0)
    view.code = code
    if view.span > INT64_MAX // size:
        refuse_extent(view)
    view.start = <size_t>view.pointer - (<size_t>view.pointer - view.start) * size
    view.stop = view.start + view.span * size
    if view.size and not whole:
        raise ValueError(
            f"{<object>view.label} has byte strides {words_of(strides, rank)}, which are not multiples of {size}, "
            "the size of its records; pass the array that it is a field of, or a copy"
        )
    if view.size and <size_t>view.pointer % alignment:
        raise ValueError(
            f"{<object>view.label} is misaligned: its address {<size_t>view.pointer:#x} is not a multiple of "
            f"{alignment}, which its fields need; use an aligned copy"
        )
    return 0


cdef int refuse_extent(const View* view) except -1:
    raise ValueError(
        f"{<object>view.label} has shape {words_of(view.shape, view.rank)} and strides "
        f"{words_of(view.strides, view.rank)}, which no memory can hold"
    )


cdef int refuse_rank(const View* view) except -1:
    raise ValueError(f"{<object>view.label} has rank {view.rank}, but the limit is {MAX_RANK}")


cdef int refuse_misaligned(const View* view, const int64_t* strides) except -1:
    cdef int size = 1 << size_shift(view.code)
    cause = f"its address {<size_t>view.pointer:#x} is not a multiple"
    if <size_t>view.pointer % size == 0:
        cause = f"its byte strides {words_of(strides, view.rank)} are not multiples"
    remedy = "write to an aligned array and assign that to it afterwards" if is_written(view) else "copy it first"
    raise ValueError(
        f"{<object>view.label} is misaligned: {cause} of {size}, the size of {type_name(view.code)}; {remedy}; "
        "a record dtype made with align=True has aligned fields"
    )
