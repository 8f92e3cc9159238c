# One array as every reader describes it.
from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint64_t

from ..values.arithmetic cimport likely, unlikely
from ..values.limits cimport MAX_RANK


cdef enum:
    HOST = -1  # the `device` of host memory
    NO_DEVICE = -2  # no array has been read yet
    AHEAD = -3  # no device at all: CUDA code is being generated from stand-in arrays

cdef enum:
    SMALL = 1 << 30  # the sum of two such counts still fits the address type U32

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
    uint64_t magnitude  # no less than the size; below 2^31 just when it, the span, each extent and |stride| are
    int rank, code, device
    bint contiguous, writable
    Role role
    bint cleared  # before each launch; it is set only if the launch's arrays have `needs`
    PyObject* source  # borrowed, as are the next two
    PyObject* label  # "kernel(): parameter"
    PyObject* reader
    PyObject* loan  # owned: what a foreign producer lent, or NULL

cdef int refuse_rank(const View* view) except -1
# The same as `measure`, for any view. NULL strides mean C order.
cdef int measure_any(View* view, int rank, const int64_t* shape, const int64_t* strides, int shift) except -1
# And for records, whose size may be any. `strides` count bytes.
cdef int measure_records(View* view, int rank, const int64_t* shape, const int64_t* strides) except -1


cdef inline bint is_written(const View* view) noexcept nogil:
    return view.role >= UPDATES


cdef inline int measure(
    View* view, int rank, const int64_t* shape, const int64_t* strides, int shift, int item_shift
) except -1:
    """Fills in the geometry, given `pointer` and `code`. Refuses a misaligned view, and too high a rank.

    `strides` count bytes if `shift` is `item_shift`, the type's `size_shift`, and elements if it is 0.
    """
    if likely(measure_usual(view, rank, shape, strides, shift, item_shift)):
        return 0
    return measure_any(view, rank, shape, strides, shift)


cdef inline bint measure_usual(
    View* view, int rank, const int64_t* shape, const int64_t* strides, int shift, int item_shift
) noexcept nogil:
    """The same, but false for a view that needs `measure_any`."""
    view.rank = rank
    # The commonest ranks get code with no loop, and the commonest size code with no variable shift.
    if likely(rank == 2 and shift == 2):
        return measure_forwards(view, 2, shape, strides, 2, 2)
    if likely(rank == 2):
        return measure_forwards(view, 2, shape, strides, shift, item_shift)
    if likely(rank == 1):
        return measure_forwards(view, 1, shape, strides, shift, item_shift)
    return rank <= MAX_RANK and measure_forwards(view, rank, shape, strides, shift, item_shift)


cdef inline bint measure_forwards(
    View* view, int rank, const int64_t* shape, const int64_t* strides, int shift, int item_shift
) noexcept nogil:
    """False if the view is misaligned, empty, runs backwards, or is so large that something might overflow."""
    cdef uint64_t extent, step, stride, size = 1, span = 1, steps = 0, magnitude = 0
    cdef int64_t* words = view.shape
    cdef size_t start = <size_t>view.pointer
    cdef int d
    view.strides, view.contiguous = words + rank, True
    for d in range(rank - 1, -1, -1):
        extent, step = shape[d], strides[d]
        stride = step >> shift
        words[d], words[rank + d] = extent, stride
        if unlikely(stride != size) and extent != 1:  # the stride of an axis of one element is never used
            view.contiguous = False
        size *= extent
        span += (extent - 1) * stride
        steps |= step
        magnitude |= (extent - 1) | (size if rank > 2 or d == 0 else 0)
    magnitude |= steps | span
    view.size, view.span, view.magnitude = size, span, magnitude
    view.start, view.stop = start, start + (span << item_shift)
    steps = (steps if shift == item_shift else 0) | start
    if unlikely(magnitude >= SMALL) or unlikely(steps & ((1 << item_shift) - 1)):
        return False
    return True


cdef inline tuple words_of(const int64_t* words, int count):
    return tuple([words[d] for d in range(count)])


cdef inline str name_of(const View* view):
    """The parameter's name, without the kernel's."""
    return (<str>view.label).rpartition("(): ")[2]
