from cpython.object cimport PyObject
from libc.stdint cimport intptr_t, uint64_t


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


cdef class CupyStream:
    cdef void* function
    cdef bint takes_device
    cdef object find_tables  # None once it has been tried
    cdef list table
    cdef uint64_t thread  # the one that owns the table; no thread is 0
    cdef intptr_t default_stream  # what a 0 in the table stands for

    cdef intptr_t ask_and_learn(self, int device) except? -1


cdef inline bint has_table(CupyStream self) noexcept:
    return (
        PyThreadState_Get().id == self.thread
        and Py_REFCNT(<PyObject*>self.table) > 1  # CuPy still holds it
        and not Py_IsFinalizing()
    )


cdef inline intptr_t current_stream(CupyStream self, int device) except? -1:
    if has_table(self) and device < PyList_GET_SIZE(<PyObject*>self.table):
        return PyLong_AsSsize_t(PyList_GET_ITEM(<PyObject*>self.table, device)) or self.default_stream
    return self.ask_and_learn(device)
