"""CuPy's current stream. Its function for that takes a third of a bound launch, all of it to find the
thread's table of streams, so that table is kept where it can be."""

from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer


cdef extern from "Python.h":
    """
    #if PY_VERSION_HEX < 0x030D0000
    #define Py_IsFinalizing _Py_IsFinalizing
    #endif
    """
    ctypedef struct PyThreadState:
        uint64_t id
    PyThreadState* PyThreadState_Get()
    Py_ssize_t Py_REFCNT(PyObject* instance)
    bint Py_IsFinalizing()
    Py_ssize_t PyList_GET_SIZE(PyObject* items)
    PyObject* PyList_GET_ITEM(PyObject* items, Py_ssize_t at)
    Py_ssize_t PyLong_AsSsize_t(PyObject* number) except? -1

ctypedef intptr_t (*StreamOnDevice)(int) except? -1
ctypedef intptr_t (*StreamOnCurrentDevice)() except? -1

cdef enum:
    MADE_UP_STREAM = 0x7000_0000


cdef class CupyStream:
    """`capsule` is CuPy's C function, which may or may not take the device. `find_tables()` gives lists that
    may be the calling thread's table, and that last until the interpreter shuts down."""

    def __init__(self, capsule, bint takes_device, find_tables):
        self.function = PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))
        self.takes_device, self.find_tables = takes_device, find_tables

    @property
    def reads_table(self):
        """Whether this thread's launches do."""
        return has_table(self)

    cdef intptr_t current(self, int device) except? -1:
        cdef intptr_t stream
        if has_table(self) and device < PyList_GET_SIZE(<PyObject*>self.table):
            return PyLong_AsSsize_t(PyList_GET_ITEM(<PyObject*>self.table, device)) or self.default_stream
        stream = ask(self, device)  # which also sets up the thread's table
        if self.find_tables is not None and not Py_IsFinalizing():
            adopt_table(self, device)
        return stream


cdef inline bint has_table(CupyStream self) noexcept:
    return (
        PyThreadState_Get().id == self.thread
        and Py_REFCNT(<PyObject*>self.table) > 1  # CuPy still holds it
        and not Py_IsFinalizing()
    )


cdef inline intptr_t ask(CupyStream self, int device) except? -1:
    if self.takes_device:
        return (<StreamOnDevice>self.function)(device)
    return (<StreamOnCurrentDevice>self.function)()


cdef int adopt_table(CupyStream self, int device) except -1:
    """Takes the list that CuPy's function is seen to read. No Python code runs while an entry is changed."""
    cdef list table
    find_tables, self.find_tables = self.find_tables, None
    for table in find_tables():
        if device >= len(table) or type(table[device]) is not int:
            continue
        entry = table[device]
        try:
            table[device] = MADE_UP_STREAM
            if ask(self, device) == MADE_UP_STREAM:
                table[device] = 0
                self.default_stream = ask(self, device)
                self.table, self.thread = table, PyThreadState_Get().id
        finally:
            table[device] = entry
    return 0
