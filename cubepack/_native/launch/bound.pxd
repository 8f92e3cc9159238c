from cpython.object cimport PyObject

from ..arrays.group cimport Arrays, announce_writes
from .executable cimport Executable, Launch, submit
from .vectorcall cimport FastCallable


cdef class Prepared:
    cdef const Launch* launch
    cdef const Arrays* arrays
    cdef Executable executable  # None if the grid is empty, though outputs may still need clearing
    cdef object result

    # A copy that is ready to launch, with its arrays read afresh, a new workspace, and the named arguments replaced.
    cdef Prepared updated(self, tuple names, PyObject** arguments)


cdef class BoundLaunch(FastCallable):
    cdef Prepared prepared

    # Up to date with its arrays. Every caller gets the same one, so none may launch with its workspace.
    cdef Prepared current(self)

cdef BoundLaunch bind_prepared(Prepared prepared)
# For each launch that needs a workspace, a copy with one that is the caller's alone: the one in `kept`, or a new one.
cdef dict own_workspaces(list launches, dict kept)


cdef inline int run_prepared(Prepared prepared) except -1:
    if prepared.executable is None:
        return announce_writes(prepared.arrays) if prepared.arrays.needs else 0
    return submit(prepared.executable, prepared.launch, prepared.arrays)
