# The shape that arrays broadcast to by NumPy's rules.
from ..arrays.group cimport Arrays
from ..arrays.view cimport READS_ELEMENT, WRITES_ELEMENT, View
from .frame cimport Space


cdef int broadcast_unequal(Space* space, const Arrays* arrays) except -1
cdef int refuse_output(const Space* space, const View* view) except -1


cdef inline bint is_element(const View* view) noexcept nogil:
    return view.role == READS_ELEMENT or view.role == WRITES_ELEMENT


cdef inline int broadcast(Space* space, const Arrays* arrays) except -1:
    cdef const View* view
    cdef int k, d
    space.rank = -1
    for k in range(arrays.count):
        view = &arrays.views[k]
        if not is_element(view):
            continue
        if space.rank < 0:
            space.rank = view.rank
            for d in range(view.rank):
                space.shape[d] = view.shape[d]
        elif not fills(view, space):
            return broadcast_unequal(space, arrays)
    space.rank = max(space.rank, 0)
    return 0


cdef inline bint fills(const View* view, const Space* space) noexcept:
    cdef int d
    if view.rank != space.rank:
        return False
    for d in range(view.rank):
        if view.shape[d] != space.shape[d]:
            return False
    return True


cdef inline bint is_flat_like(const View* view, const View* lead, int rank) noexcept:
    """Whether it is contiguous, with the shape of `lead`, whose rank is given. Such arrays are walked as one axis."""
    cdef int d
    if not view.contiguous or view.rank != rank:
        return False
    for d in range(rank):
        if view.shape[d] != lead.shape[d]:
            return False
    return True
