from cpython.object cimport PyObject
from cpython.ref cimport Py_XDECREF
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from ..values.arithmetic cimport assume, likely, unlikely
from ..values.limits cimport MAX_RANK
from .readers cimport UNKNOWN_STRUCT, Reader, read_usual_view, read_view
from .view cimport NO_DEVICE, Role, View, is_written


# What each launch must see to, for arrays that the call allocated. Either makes them `unstable`.
cdef enum:
    CLEARING = 1
    NEW_WORKSPACE = 2  # the last view is one, and is good for one launch only

# The arrays of one launch.
cdef struct Arrays:
    View* views
    int64_t* free_words  # room for shapes and strides
    int count, written, device, needs
    unsigned unwritten  # a bit for each of the first 32 views that is a NEW output, until the sanitizer has seen it
    uint64_t magnitude  # the views' magnitudes or-ed together, which tells whether 32-bit indices will do
    PyObject* reader  # that of the first array, whose stream the launch takes unless they are `mixed`
    bint mixed  # there may be several streams, or loans
    bint unstable  # some array may change under us, or wants to hear of a write

cdef enum:
    CACHED_TYPES = 256

cdef struct CachedReader:
    PyObject* cls
    PyObject* reader

cdef CachedReader cache[CACHED_TYPES]

cdef void* allocate(size_t size) except NULL
cdef reader_of_class(cls)
cdef int remember_reader(CachedReader* entry, cls) except -1
cdef int note_source(Arrays* arrays, const View* view) except -1
cdef int refuse_number(source, label) except -1
cdef int refuse_read_only(label) except -1
cdef int check_vectors(const View* view, int width) except -1
# Comes before each launch of unstable arrays. True if autograd recorded a write, which later launches may read.
cdef bint announce_writes(const Arrays* arrays) except -1
cdef bint still_current(const Arrays* arrays) except -1
cdef str device_name(int device)


cdef inline size_t storage_for(size_t capacity) noexcept:
    return capacity * (sizeof(View) + 2 * MAX_RANK * sizeof(int64_t))


cdef inline void start_arrays(Arrays* arrays, void* storage, size_t capacity) noexcept:
    start_arrays_at(arrays, <View*>storage, <int64_t*>(<View*>storage + capacity))


cdef inline void start_arrays_at(Arrays* arrays, View* views, int64_t* words) noexcept:
    memset(arrays, 0, sizeof(Arrays))
    arrays.views, arrays.free_words, arrays.device = views, words, NO_DEVICE


cdef inline void release_arrays(Arrays* arrays) noexcept:
    cdef int k
    if arrays.mixed:
        for k in range(arrays.count):
            Py_XDECREF(arrays.views[k].loan)
    arrays.count = 0


cdef inline PyObject* reader_for(source) except NULL:
    """Borrowed; None for a number's type."""
    cdef PyObject* cls = <PyObject*>(<PyObject*>source).ob_type
    cdef CachedReader* entry = &cache[(<size_t>cls >> 4) % CACHED_TYPES]
    if unlikely(entry.cls != cls):
        remember_reader(entry, <object>cls)
    assume(entry.reader != NULL)
    return entry.reader


cdef inline View* add_array(Arrays* arrays, source, PyObject* reader, label, Role role) except NULL:
    if unlikely(reader == <PyObject*>None):
        refuse_number(source, label)
    cdef View* view = &arrays.views[arrays.count]
    read_into(arrays, view, <PyObject*>source, reader, <PyObject*>label, role)
    return view


cdef inline int read_into(
    Arrays* arrays, View* view, PyObject* source, PyObject* reader, PyObject* label, Role role
) except -1:
    """`view` is the next free one, and `reader` is not None."""
    view.shape, view.source, view.label, view.reader = arrays.free_words, source, label, reader
    view.loan = NULL
    view.role = role
    if likely(read_usual_view(reader, source, view)):
        return count_view(arrays, view)  # a copy of its own, in which the compiler still knows the view's fields
    if (<Reader>reader).array_struct == UNKNOWN_STRUCT:
        (<Reader>reader).read(<object>source, view)
    else:
        read_view(reader, source, view)
    return count_view(arrays, view)


cdef inline int count_view(Arrays* arrays, const View* view) except -1:
    arrays.free_words = view.strides + view.rank
    arrays.magnitude |= view.magnitude
    arrays.count += 1
    # A reader may have handed the view on to another.
    if view.reader != arrays.reader or unlikely(view.device != arrays.device) or unlikely(view.loan != NULL):
        if likely(arrays.reader == NULL and view.loan == NULL):
            arrays.reader, arrays.device, arrays.unstable = view.reader, view.device, not (<Reader>view.reader).stable
        else:
            note_source(arrays, view)
    if is_written(view):
        arrays.written += 1
        if unlikely(not view.writable):
            refuse_read_only(<object>view.label)
    return 0
