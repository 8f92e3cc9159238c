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
    int64_t low, high  # offsets of the lowest and highest elements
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


cdef inline int64_t span_of(const View* view) noexcept nogil:
    return view.high - view.low + 1 if view.size else 0


cdef inline bint measure(View* view, const int64_t* shape, const int64_t* strides, int shift) noexcept nogil:
    """Fills in the geometry, given `pointer`, `rank` and `code`. False if an element is misaligned.

    `strides` count 2^-shift elements. NULL means C order.
    """
    cdef int64_t extent, stride, reach, size = 1, low = 0, high = 0, stray = 0, gaps = 0
    cdef uint64_t magnitude = 0
    cdef int64_t* out_shape = view.shape
    cdef int64_t* out_strides = out_shape + view.rank
    cdef int d
    for d in range(view.rank - 1, -1, -1):
        extent = shape[d]
        stride = strides[d] >> shift if strides != NULL else size
        if extent > 1:  # the stride of any other axis is never used
            if shift:
                stray |= strides[d]
            gaps |= stride ^ size
            reach = (extent - 1) * stride
            if reach < 0:
                low += reach
            else:
                high += reach
        size *= extent
        magnitude |= <uint64_t>extent | magnitude_of(stride)
        out_shape[d] = extent
        out_strides[d] = stride
    view.strides = out_strides
    view.size, view.low, view.high = size, low, high
    view.contiguous = gaps == 0 or size == 0
    view.magnitude = magnitude | <uint64_t>span_of(view)
    return size == 0 or (stray | <int64_t>view.pointer) & ((1 << size_shift(view.code)) - 1) == 0


cdef inline tuple words_of(const int64_t* words, int count):
    return tuple([words[d] for d in range(count)])


cdef inline str name_of(const View* view):
    """The parameter's name, without the kernel's."""
    return (<str>view.label).rpartition("(): ")[2]
