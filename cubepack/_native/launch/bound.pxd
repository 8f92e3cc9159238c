from cpython.object cimport PyObject

from ..arrays.group cimport Arrays, announce_writes
from .executable cimport Executable, Launch, submit
from .vectorcall cimport FastCallable


cdef class Prepared:
    cdef const Launch* launch
    cdef const Arrays* arrays
    cdef Executable executable  # None if there is nothing to do
    cdef object result

    # A new one, loaded, with the arrays read afresh and an argument replaced for each name.
    cdef Prepared updated(self, tuple names, PyObject** arguments)


cdef class BoundLaunch(FastCallable):
    cdef Prepared prepared

    cdef Prepared current(self)

cdef BoundLaunch bind_prepared(Prepared prepared)


cdef inline int run_prepared(Prepared prepared) except -1:
    if prepared.executable is None:
        return announce_writes(prepared.arrays) if prepared.arrays.needs else 0
    return submit(prepared.executable, prepared.launch, prepared.arrays)
