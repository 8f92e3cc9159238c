# One array as every reader describes it.
from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint64_t

from .arithmetic cimport magnitude_of
from .dtypes cimport size_shift


cdef enum:
    HOST = -1  # the `device` of host memory
    NO_DEVICE = -2  # no array has been read yet
    AHEAD = -3  # no device at all: CUDA code is being generated from stand-in arrays

cdef enum Role:
    READS
    READS_ELEMENT
    UPDATES  # written, and may overlap others
    WRITES  # written, and overlaps no other
    WRITES_ELEMENT  # the same, but may be the very view that a READS_ELEMENT is

cdef struct View:
    char* pointer  # to the first element
    int64_t* shape
    int64_t* strides  # in elements
    int64_t size
    int64_t span  # elements from the lowest to the highest
    size_t start, stop  # the addresses that bound it
    uint64_t magnitude  # every extent, |stride| and the span, or-ed: below 2^31 just when they all are
    int rank, code, device
    bint contiguous, writable
    Role role
    PyObject* source  # borrowed, as are the next two
    PyObject* label  # "kernel(): parameter"
    PyObject* reader
    PyObject* loan  # owned: what a foreign producer lent, or NULL


cdef inline bint is_written(const View* view) noexcept nogil:
    return view.role >= UPDATES


cdef inline bint measure(View* view, const int64_t* shape, const int64_t* strides, int shift) noexcept nogil:
    """Fills in the geometry, given `pointer`, `rank` and `code`. False if an element is misaligned.

    `strides` count bytes if `shift` is the type's `size_shift`, and elements if it is 0. NULL means C order.
    """
    # The commonest ranks get code with no loop.
    if view.rank == 2 and strides != NULL:
        return measure_axes(view, 2, shape, strides, shift)
    if view.rank == 1 and strides != NULL:
        return measure_axes(view, 1, shape, strides, shift)
    return measure_axes(view, view.rank, shape, strides, shift)


cdef inline bint measure_axes(
    View* view, int rank, const int64_t* shape, const int64_t* strides, int shift
) noexcept nogil:
    cdef int64_t extent, step, stride, reach, size = 1, low = 0, span = 1, stray = 0, gaps = 0
    cdef uint64_t magnitude = 0
    cdef int64_t* words = view.shape
    cdef int d, item_shift = shift or size_shift(view.code)
    for d in range(rank - 1, -1, -1):
        extent = shape[d]
        step = strides[d] if strides != NULL else size
        stride = step >> shift
        words[d], words[rank + d] = extent, stride
        magnitude |= <uint64_t>extent | magnitude_of(stride)
        if extent > 1:  # the stride of any other axis is never used
            stray |= step
            gaps |= stride ^ size
            reach = (extent - 1) * stride
            if reach < 0:
                low += reach
                reach = -reach
            span += reach
        size *= extent
    if size == 0:
        span = gaps = 0
    view.strides = words + rank
    view.size, view.span, view.contiguous = size, span, gaps == 0
    view.magnitude = magnitude | <uint64_t>span
    view.start = <size_t>view.pointer + (<size_t>low << item_shift)
    view.stop = view.start + (<size_t>span << item_shift)
    return ((stray if shift else 0) | <int64_t>view.pointer) & ((1 << item_shift) - 1) == 0 or size == 0


cdef inline tuple words_of(const int64_t* words, int count):
    return tuple([words[d] for d in range(count)])


cdef inline str name_of(const View* view):
    """The parameter's name, without the kernel's."""
    return (<str>view.label).rpartition("(): ")[2]
