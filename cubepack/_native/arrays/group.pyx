"""Gathering a launch's arrays: the reader for each type, and the rules that hold for any kernel."""

from cpython.mem cimport PyMem_Malloc
from libc.string cimport memcmp

from ..values.arithmetic cimport alloca
from ..values.dtypes cimport is_record, size_shift
from .view cimport HOST, READS, name_of, words_of


# By address, since a metaclass may redefine equality. It keeps the types alive, so that none is reused.
cdef dict readers = {}
cdef set immortal = set()  # views borrow their reader
cdef object choose_reader = None


def set_reader_chooser(chooser):
    """`chooser(cls)` returns one of a few shared Readers, or None if instances are numbers."""
    global choose_reader
    choose_reader = chooser


cdef void* allocate(size_t size) except NULL:
    """Storage for a call that is too large for the stack, or outlasts it. PyMem_Free returns it."""
    cdef void* storage = PyMem_Malloc(size)
    if storage == NULL:
        raise MemoryError
    return storage


cdef reader_of_class(cls):
    cdef int k
    known = readers.get(id(cls))
    if known is not None:
        return known[1]
    reader = choose_reader(cls)
    if len(readers) >= 1024:  # classes made on the fly must not pile up
        for k in range(CACHED_TYPES):
            cache[k].cls = NULL
        readers.clear()
    readers[id(cls)] = cls, reader
    immortal.add(reader)
    return reader


cdef int remember_reader(CachedReader* entry, cls) except -1:
    reader = reader_of_class(cls)
    entry.cls, entry.reader = <PyObject*>cls, <PyObject*>reader
    return 0


cdef int note_source(Arrays* arrays, const View* view) except -1:
    if arrays.count == 1:
        arrays.reader, arrays.device = view.reader, view.device
    arrays.mixed |= view.loan != NULL or view.reader != arrays.reader
    arrays.unstable |= not (<Reader>view.reader).stable
    if view.device != arrays.device:
        refuse_devices(arrays.views, view)
    return 0


cdef int refuse_number(source, label) except -1:
    raise TypeError(f"{label} must be an array, not {type(source).__name__}")


cdef int refuse_read_only(label) except -1:
    raise ValueError(f"{label} is an output, but the array is read-only")


cdef int refuse_devices(const View* first, const View* view) except -1:
    raise ValueError(
        f"{<object>view.label} is on {device_name(view.device)}, "
        f"but {name_of(first)} is on {device_name(first.device)}"
    )


cdef str device_name(int device):
    return "the CPU (host memory)" if device == HOST else f"CUDA device {device}"


cdef int check_vectors(const View* view, int width) except -1:
    """Refuses a view that cannot be read in whole vectors of `width` elements."""
    cdef int d, last = view.rank - 1
    cdef size_t size = <size_t>width << size_shift(view.code)
    cause = None
    if width <= 1 or view.size == 0:
        return 0
    if is_record(view.code):
        cause = "it holds records"
    elif last < 0:
        cause = "it has no axes"
    elif view.shape[last] % width:
        cause = f"its last extent, {view.shape[last]}, is not divisible by {width}"
    elif view.strides[last] != 1:
        cause = f"its last axis is not contiguous (the stride is {view.strides[last]})"
    elif <size_t>view.pointer % size:
        cause = f"its address is not aligned to {size} bytes"
    else:
        for d in range(last):
            if view.shape[d] > 1 and view.strides[d] % width:
                cause = f"its strides {words_of(view.strides, view.rank)} leave some rows not aligned"
    if cause is not None:
        raise ValueError(f"{<object>view.label} cannot be read in vectors of {width}: {cause}")
    return 0


cdef bint announce_writes(const Arrays* arrays) except -1:
    cdef const View* view = arrays.views
    cdef const View* end = view + arrays.count
    cdef PyObject* told = NULL
    cdef bint recorded = False
    while view != end:
        if view.reader != told and (<Reader>view.reader).hears_of_launches:
            told = view.reader
            recorded |= (<Reader>told).before_launch(view, end)
            if not arrays.mixed:
                break
        view += 1
    if arrays.needs:
        clear_outputs(arrays)
    return recorded


cdef int clear_outputs(const Arrays* arrays) except -1:
    cdef int k
    for k in range(arrays.count):
        if arrays.views[k].cleared:
            (<Reader>arrays.views[k].reader).allocator.clear(
                &arrays.views[k], arrays.needs & NEW_WORKSPACE and k == arrays.count - 1
            )
    return 0


cdef bint still_current(const Arrays* arrays) except -1:
    """Whether reading the arrays again would give the same views. A loan is good for one launch only."""
    cdef int64_t words[2 * MAX_RANK]
    cdef const View* old
    cdef View new
    cdef int k
    for k in range(arrays.count):
        old = &arrays.views[k]
        if old.loan != NULL:
            return False
        if (<Reader>old.reader).stable:
            continue
        new = old[0]
        new.shape = words
        read_view(old.reader, old.source, &new)
        Py_XDECREF(new.loan)
        if (
            new.pointer != old.pointer or new.device != old.device or new.code != old.code
            or new.rank != old.rank or memcmp(words, old.shape, 2 * old.rank * sizeof(int64_t))
        ):
            return False
    return True


def shape_and_strides(source, str label):
    """Of any array that a kernel takes. Strides are in elements."""
    cdef Arrays arrays
    cdef const View* view
    start_arrays(&arrays, alloca(storage_for(1)), 1)
    try:
        view = add_array(&arrays, source, reader_for(source), label, READS)
        return words_of(view.shape, view.rank), words_of(view.strides, view.rank)
    finally:
        release_arrays(&arrays)
