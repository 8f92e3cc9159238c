from cpython.object cimport PyObject
from cpython.ref cimport Py_XDECREF
from libc.stdint cimport int64_t

from .limits cimport MAX_RANK
from .view cimport NO_DEVICE, Role, View


# The arrays of one launch.
cdef struct Arrays:
    View* views
    int64_t* free_words  # room for shapes and strides
    int count, written, device
    PyObject* reader  # of the first array
    bint mixed  # there may be several streams, or loans
    bint unstable  # some array may change under us, or wants to hear of a write

# Borrowed; None for a number's type.
cdef PyObject* reader_for(source) except NULL
cdef View* add_array(Arrays* arrays, source, PyObject* reader, label, Role role) except NULL
cdef int check_vectors(const View* view, int width) except -1
cdef int announce_writes(const Arrays* arrays) except -1
cdef bint still_current(const Arrays* arrays) except -1
cdef str device_name(int device)


cdef inline size_t storage_for(size_t capacity) noexcept:
    return capacity * (sizeof(View) + 2 * MAX_RANK * sizeof(int64_t))


cdef inline void start_arrays(Arrays* arrays, void* storage, size_t capacity) noexcept:
    arrays.views = <View*>storage
    arrays.free_words = <int64_t*>(arrays.views + capacity)
    arrays.count = arrays.written = 0
    arrays.device = NO_DEVICE
    arrays.reader = NULL
    arrays.mixed = arrays.unstable = False


cdef inline void release_arrays(Arrays* arrays) noexcept:
    cdef int k
    if arrays.mixed:
        for k in range(arrays.count):
            Py_XDECREF(arrays.views[k].loan)
    arrays.count = 0
