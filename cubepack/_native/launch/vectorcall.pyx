"""Calling an extension type with no argument tuple, which Cython does not offer by itself."""

from libcpp.deque cimport deque


cdef extern from "Python.h":
    ctypedef struct TypeObject "PyTypeObject":
        Py_ssize_t tp_vectorcall_offset
        unsigned long tp_flags
        PyObject* tp_dict

    ctypedef void* PyCFunction
    ctypedef struct PyMethodDef:
        const char* ml_name
        PyCFunction ml_meth
        int ml_flags
        const char* ml_doc

    int METH_FASTCALL, METH_KEYWORDS
    object PyDescr_NewMethod(TypeObject* cls, PyMethodDef* method)
    void PyType_Modified(TypeObject* cls)
    unsigned long Py_TPFLAGS_HAVE_VECTORCALL
    object PyVectorcall_Call(object callable, object args, object kwargs)

cdef deque[PyMethodDef] methods  # which never move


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


cdef int add_fast_method(cls, const char* name, void* function, const char* doc) except -1:
    """Cython's own methods build a dict of the keywords that they do not know."""
    cdef TypeObject* owner = <TypeObject*><void*>cls
    methods.push_back(PyMethodDef(name, <PyCFunction>function, METH_FASTCALL | METH_KEYWORDS, doc))
    (<dict>owner.tp_dict)[name.decode()] = PyDescr_NewMethod(owner, &methods.back())
    PyType_Modified(owner)
    return 0


enable_vectorcall(FastCallable)
