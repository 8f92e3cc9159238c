from cpython.object cimport PyObject


ctypedef object (*Vectorcall)(PyObject* self, PyObject** args, size_t count, PyObject* keywords)

cdef extern from "Python.h":
    Py_ssize_t PyVectorcall_NARGS(size_t count)
    PyObject** PySequence_Fast_ITEMS(sequence)


cdef class FastCallable:
    cdef Vectorcall vectorcall  # each subclass sets it in __cinit__

cpdef enable_vectorcall(cls)
# `function` takes the instance, and then arguments as a Vectorcall does. The strings must be literals.
cdef int add_fast_method(cls, const char* name, void* function, const char* doc) except -1
