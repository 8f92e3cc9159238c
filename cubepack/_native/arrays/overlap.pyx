"""The output rules. Bounds are tried first, then identity, then an exact solver whose answer is kept."""

from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy
from libcpp.algorithm cimport sort
from libcpp.vector cimport vector

from ..values.arithmetic cimport magnitude_of
from ..values.dtypes cimport item_size
from ..values.limits cimport MAX_RANK
from ..values.table cimport WordTable
from .view cimport READS_ELEMENT, WRITES, WRITES_ELEMENT, View, is_written, name_of, words_of

from types import SimpleNamespace

import numpy as np

cdef enum:
    SOLVER_STEPS = 100000
    REMEMBERED_ANSWERS = 4096

cdef WordTable answers = WordTable()


cdef int check_closely(const Arrays* arrays, bint many) except -1:
    cdef const View* output
    cdef int a, b
    for a in range(arrays.count):
        output = &arrays.views[a]
        if not is_written(output) or not output.size:
            continue
        if not output.contiguous and not axes_nest(output):
            check_self(output)
        for b in range(arrays.count if output.role >= WRITES and not many else 0):
            if bounds_cross(output, &arrays.views[b]):
                check_pair(output, &arrays.views[b])
    return sweep(arrays) if many else 0


ctypedef const View* ViewPointer


cdef bint starts_before(ViewPointer a, ViewPointer b) noexcept nogil:
    return a.start < b.start


cdef int sweep(const Arrays* arrays) except -1:
    """Meets only the pairs whose bounds cross, so that many outputs do not cost their square."""
    cdef vector[ViewPointer] views
    cdef size_t a, b
    for a in range(<size_t>arrays.count):
        views.push_back(&arrays.views[a])
    sort(views.begin(), views.end(), starts_before)
    for a in range(views.size()):
        for b in range(a + 1, views.size()):
            if views[b].start >= views[a].stop:
                break
            if views[a].role >= WRITES:
                check_pair(views[a], views[b])
            elif views[b].role >= WRITES:
                check_pair(views[b], views[a])
    return 0


cdef bint axes_nest(const View* view) noexcept:
    """Whether each axis steps over all that the finer ones reach, as in any slice or transpose."""
    cdef uint64_t steps[MAX_RANK]
    cdef uint64_t counts[MAX_RANK]
    cdef uint64_t step, reach = 0
    cdef int d, at, used = 0
    for d in range(view.rank - 1, -1, -1):
        if view.shape[d] > 1:
            step = magnitude_of(view.strides[d])
            at = used
            while at and steps[at - 1] > step:
                steps[at], counts[at] = steps[at - 1], counts[at - 1]
                at -= 1
            steps[at], counts[at] = step, view.shape[d] - 1
            used += 1
    for at in range(used):
        if steps[at] <= reach:
            return False
        reach += steps[at] * counts[at]
    return True


cdef bint same_elements(const View* a, const View* b) except -1:
    """For views already known to broadcast together."""
    cdef int back
    if a.pointer != b.pointer or a.size != b.size or (a.code != b.code and item_size(a.code) != item_size(b.code)):
        return False
    for back in range(1, min(a.rank, b.rank) + 1):
        if a.shape[a.rank - back] > 1 and a.strides[a.rank - back] != b.strides[b.rank - back]:
            return False
    return True


cdef int check_self(const View* view) except -1:
    shared = remembered(view, NULL)
    if shared is not False:
        raise ValueError(
            f"{<object>view.label} is an output, but {verdict(shared)} itself: "
            f"shape {words_of(view.shape, view.rank)}, strides {words_of(view.strides, view.rank)}"
        )
    return 0


cdef int check_pair(const View* output, const View* other) except -1:
    cdef bint elementwise = output.role == WRITES_ELEMENT and other.role == READS_ELEMENT
    if not output.size or not other.size or (elementwise and same_elements(output, other)):
        return 0
    shared = remembered(output, other)
    if shared is not False:
        advice = "pass the very same view, or a copy" if elementwise else "pass a copy"
        if output.role == WRITES:
            advice += ", or declare it InOut if the kernel is safe in place"
        raise ValueError(
            f"{<object>output.label} is an output, but {verdict(shared)} {name_of(other)}; {advice}"
        )
    return 0


cdef str verdict(shared):
    return "overlaps" if shared else "its strides are too intricate to rule out that it overlaps"


cdef size_t add_to_key(uint64_t* key, const View* view) noexcept:
    key[0] = <uint64_t>view.code << 8 | view.rank
    memcpy(key + 1, view.shape, 2 * view.rank * sizeof(int64_t))  # the strides follow the shape
    return 1 + 2 * view.rank


cdef remembered(const View* a, const View* b):
    """True, False, or None if undecided. With `b` NULL, asks whether `a` overlaps itself."""
    global answers
    cdef uint64_t key[4 * MAX_RANK + 3]
    cdef size_t length = add_to_key(key, a)
    if b != NULL:
        key[length] = <size_t>b.pointer - <size_t>a.pointer
        length += 1 + add_to_key(key + length + 1, b)
    cdef PyObject* known = answers.find(key, length)
    if known != NULL:
        return <object>known
    try:
        shared = overlaps_itself(outline(a)) if b == NULL else shares(outline(a), outline(b))
    except (np.exceptions.TooHardError, OverflowError):
        shared = None
    if len(answers) >= REMEMBERED_ANSWERS:
        answers = WordTable()
    answers.add(key, length, shared)
    return shared


cdef outline(const View* view):
    """A NumPy array at the view's addresses, for the solver alone: it may be device memory."""
    size = item_size(view.code)
    return np.asarray(SimpleNamespace(__array_interface__={
        "version": 3,
        "data": (<size_t>view.pointer, True),
        "typestr": f"V{size}",
        "shape": words_of(view.shape, view.rank),
        "strides": tuple([stride * size for stride in words_of(view.strides, view.rank)]),
    }))


cdef bint shares(a, b) except -1:
    return np.shares_memory(a, b, max_work=SOLVER_STEPS)


cdef bint overlaps_itself(array) except -1:
    # Two indices of one element first differ on some axis, and can be shifted so that one is 0 there.
    while array.ndim:
        if shares(array[:1], array[1:]):
            return True
        array = array[0, ...]
    return False
