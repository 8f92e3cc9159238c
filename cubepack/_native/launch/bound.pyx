"""A launch that was checked and packed once."""

from cpython.object cimport PyObject

from ..arrays.group cimport NEW_WORKSPACE, still_current
from .observer cimport observer
from .vectorcall cimport PySequence_Fast_ITEMS, PyVectorcall_NARGS, add_fast_method, enable_vectorcall


cdef class Prepared:
    """Packed parameters and all they point to. It never changes, so a launch may outlast an update."""

    @property
    def parameters(self):
        """The names that `updated` accepts, which are those of the kernel's parameters."""
        return ()

    cdef Prepared updated(self, tuple names, PyObject** arguments):
        raise NotImplementedError


cdef class BoundLaunch(FastCallable):
    """What `bind` returns. Calling it launches on the stream that is current then.

    For example:

        step = k.bind(x, out)
        step()
    """

    def __cinit__(self):
        self.vectorcall = call_bound

    def __init__(self):
        raise TypeError("a BoundLaunch comes from a kernel's bind()")

    cdef Prepared current(self):
        cdef Prepared prepared = self.prepared, fresh
        if prepared is None:
            raise TypeError("a BoundLaunch comes from a kernel's bind()")
        if observer != NULL:
            prepared.updated((), NULL)  # it may have been bound before the observer came
        if prepared.arrays.unstable and not still_current(prepared.arrays):
            fresh = prepared.updated((), NULL)
            if self.prepared is prepared:  # else another thread has updated it meanwhile
                self.prepared = fresh
            return fresh
        return prepared


enable_vectorcall(BoundLaunch)


cdef update(BoundLaunch self, PyObject** args, Py_ssize_t count, PyObject* keywords):
    cdef Prepared prepared = <Prepared?>self.prepared
    cdef tuple names = () if keywords == NULL else <tuple>keywords
    if count > 1:
        raise TypeError("update() takes arguments by name, or for a RawKernel one dict of positions")
    if count and args[0] != <PyObject*>None:
        changes = {**<object>args[0], **{name: <object>args[k] for k, name in enumerate(names, 1)}}
        values = tuple(changes.values())
        self.prepared = prepared.updated(tuple(changes), PySequence_Fast_ITEMS(values))
    else:
        self.prepared = prepared.updated(names, args + count)


add_fast_method(
    BoundLaunch, "update", <void*>update,
    "update($self, by_position=None, /, **changes)\n--\n\n"
    "Replaces arguments by name, as in `update(a=0.5)`, or a RawKernel's by a dict of positions. "
    "A refusal changes nothing.",
)


cdef BoundLaunch bind_prepared(Prepared prepared):
    cdef BoundLaunch bound = BoundLaunch.__new__(BoundLaunch)
    bound.prepared = prepared
    return bound


cdef inline Prepared own_workspace(Prepared prepared):
    """Another stream or thread may be running the same launch, and two at once would mix their partial results."""
    return prepared.updated((), NULL) if prepared.arrays.needs & NEW_WORKSPACE else prepared


cdef dict own_workspaces(list launches, dict kept):
    cdef Prepared prepared
    cdef dict copies = {}
    for prepared in launches:
        if prepared.arrays.needs & NEW_WORKSPACE and prepared not in copies:
            copies[prepared] = kept[prepared] if prepared in kept else own_workspace(prepared)
    return copies


cdef call_bound(PyObject* self, PyObject** args, size_t count, PyObject* keywords):
    if PyVectorcall_NARGS(count) or (keywords != NULL and <tuple>keywords):
        raise TypeError("a bound launch takes no arguments; change them with update()")
    cdef Prepared prepared = (<BoundLaunch>self).prepared
    if prepared is None or prepared.arrays.unstable or observer != NULL:
        if prepared is None or not prepared.arrays.needs & NEW_WORKSPACE:  # else the copy reads the arrays again
            prepared = (<BoundLaunch>self).current()
        prepared = own_workspace(prepared)
    run_prepared(prepared)
    return prepared.result
