from cpython.object cimport PyObject


ctypedef object (*Vectorcall)(PyObject* self, PyObject** args, size_t count, PyObject* keywords)

cdef extern from "Python.h":
    Py_ssize_t PyVectorcall_NARGS(size_t count)


cdef class FastCallable:
    cdef Vectorcall vectorcall  # each subclass sets it in __cinit__

cpdef enable_vectorcall(cls)
