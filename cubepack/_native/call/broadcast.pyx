"""Broadcasting arrays whose shapes differ."""

from ..arrays.view cimport words_of
from .shapes cimport Words, broadcast_into


cdef int broadcast_unequal(Space* space, const Arrays* arrays) except -1:
    cdef const View* view
    cdef int k, d, rank = 0
    for k in range(arrays.count):
        if is_element(&arrays.views[k]):
            rank = max(rank, arrays.views[k].rank)
    space.rank = rank
    for d in range(rank):
        space.shape[d] = 1
    for k in range(arrays.count):
        view = &arrays.views[k]
        if is_element(view) and not broadcast_into[Words](space.shape, rank, view.shape, view.rank):
            raise misfit([
                (<object>arrays.views[d].label, words_of(arrays.views[d].shape, arrays.views[d].rank))
                for d in range(k + 1) if is_element(&arrays.views[d])
            ])
    return 0


def broadcast_shapes(list arrays):
    """The same for (label, shape) pairs, whose extents may be symbols."""
    cdef list shape = [1] * max([len(other) for _, other in arrays], default=0)
    for k, (_, other) in enumerate(arrays):
        if not broadcast_into[list](shape, len(shape), list(other), len(other)):
            raise misfit(arrays[:k + 1])
    return tuple(shape)


cdef misfit(list arrays):
    """The error for the last of some (label, shape) pairs."""
    label, shape = arrays[-1]
    earlier = " and ".join([f"{other.rpartition('(): ')[2]}'s {extents}" for other, extents in arrays[:-1]])
    return ValueError(f"{label} has shape {shape}, which does not broadcast with {earlier}")


cdef int refuse_output(const Space* space, const View* view) except -1:
    raise ValueError(
        f"{<object>view.label} has shape {words_of(view.shape, view.rank)}, but the arguments broadcast "
        f"to {words_of(space.shape, space.rank)}, and an output is never broadcast"
    )
