"""Broadcasting arrays whose shapes differ."""

from libc.stdint cimport int64_t

from ..arrays.view cimport name_of, words_of


cdef int broadcast_unequal(Space* space, const Arrays* arrays) except -1:
    cdef const View* view
    cdef int64_t* shape
    cdef int k, d, rank = 0
    for k in range(arrays.count):
        if is_element(&arrays.views[k]):
            rank = max(rank, arrays.views[k].rank)
    space.rank = rank
    for d in range(rank):
        space.shape[d] = 1
    for k in range(arrays.count):
        view = &arrays.views[k]
        if is_element(view):
            shape = space.shape + rank - view.rank
            for d in range(view.rank):
                if shape[d] == 1:
                    shape[d] = view.shape[d]
                elif view.shape[d] != shape[d] and view.shape[d] != 1:
                    refuse_shape(arrays, view)
    return 0


cdef int refuse_shape(const Arrays* arrays, const View* view) except -1:
    cdef const View* other
    cdef int k
    earlier = []
    for k in range(view - arrays.views):
        other = &arrays.views[k]
        if is_element(other):
            earlier.append(f"{name_of(other)}'s {words_of(other.shape, other.rank)}")
    raise ValueError(
        f"{<object>view.label} has shape {words_of(view.shape, view.rank)}, "
        f"which does not broadcast with {' and '.join(earlier)}"
    )


cdef int refuse_output(const Space* space, const View* view) except -1:
    raise ValueError(
        f"{<object>view.label} has shape {words_of(view.shape, view.rank)}, but the arguments broadcast "
        f"to {words_of(space.shape, space.rank)}, and an output is never broadcast"
    )
