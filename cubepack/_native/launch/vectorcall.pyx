"""Calling an extension type with no argument tuple, which Cython does not offer by itself."""

cdef extern from "Python.h":
    ctypedef struct TypeObject "PyTypeObject":
        Py_ssize_t tp_vectorcall_offset
        unsigned long tp_flags

    unsigned long Py_TPFLAGS_HAVE_VECTORCALL
    object PyVectorcall_Call(object callable, object args, object kwargs)


cdef class FastCallable:
    def __call__(self, /, *args, **kwargs):
        if self.vectorcall == NULL:
            raise TypeError(f"{type(self).__name__} is not callable")
        return PyVectorcall_Call(self, args, kwargs)


cpdef enable_vectorcall(cls):
    """Needed for each subclass, since on Python 3.11 a class made in Python does not inherit the flag."""
    cdef FastCallable sample = FastCallable.__new__(FastCallable)
    if not issubclass(cls, FastCallable):
        raise TypeError(f"{cls!r} is not a FastCallable")
    (<TypeObject*><void*>cls).tp_vectorcall_offset = <char*>&sample.vectorcall - <char*><void*>sample
    (<TypeObject*><void*>cls).tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL
    return cls


enable_vectorcall(FastCallable)
