"""What a tool needs to run a prepared call on copies of its arrays."""

cimport cython

from ..arrays.readers cimport Loan, Reader
from ..arrays.view cimport HOST, READS, View, is_written, name_of, words_of
from ..launch.bound cimport run_prepared
from ..launch.executable cimport Executable, is_empty, submit
from ..launch.tensor_maps cimport PackedMap, move_map
from ..values.dtypes cimport dtype_of
from .existing cimport ExistingVariant, write_pointers
from .prepared cimport PreparedCall
from .recipe cimport Variant
from .signature cimport ELEMENT


cdef int check_complete(PreparedCall prepared) except -1:
    if prepared.leaves is None:
        raise TypeError("a PreparedCall comes from a kernel")
    return 0


def arrays_of(PreparedCall prepared not None):
    """(slot, name, array, whether it is written, start, stop, pointer, dtype, shape, strides) of each argument."""
    cdef const View* view
    cdef size_t k
    check_complete(prepared)
    arrays = []
    for k in range(prepared.signature.slot_count):
        view = prepared.call.values[k].view
        if prepared.signature.slots[k].kind <= ELEMENT and view != NULL:
            start = view.start if view.size else <size_t>view.pointer
            stop = view.stop if view.size else start
            arrays.append((
                k, name_of(view), prepared.leaves[k], is_written(view), start, stop, <size_t>view.pointer,
                dtype_of(view.code), words_of(view.shape, view.rank), words_of(view.strides, view.rank),
            ))
    return arrays


def streams_of(PreparedCall prepared not None):
    """The streams of its arrays, with all of which its launch is ordered."""
    cdef const View* view
    cdef int k
    check_complete(prepared)
    streams = {}
    for k in range(prepared.arrays.count if prepared.arrays.device > HOST else 0):
        view = &prepared.arrays.views[k]
        stream = (<Loan>view.loan).stream if view.loan != NULL else None
        streams[(<Reader>view.reader).stream(prepared.arrays.device) if stream is None else stream] = None
    return list(streams)


def load(PreparedCall prepared not None):
    """Compiles it and checks it against the device. False if there is nothing to launch."""
    check_complete(prepared)
    prepared.load()
    return not is_empty(prepared.launch)


def submit_to(PreparedCall prepared not None, Executable executable not None):
    """Launches it with other code than its variant's, which is not loaded."""
    check_complete(prepared)
    if not is_empty(prepared.launch):
        submit(executable, prepared.launch, prepared.arrays)


@cython.final
cdef class MovedLaunch:
    """Takes over a loaded call, and launches it with the arrays of some slots so many bytes further on."""

    cdef PreparedCall prepared

    def __cinit__(self, PreparedCall prepared not None, dict distances not None):
        cdef View* view
        cdef int k
        check_complete(prepared)
        self.prepared = prepared
        for slot, distance in distances.items():
            view = prepared.call.values[<size_t>slot].view if 0 <= slot < len(prepared.leaves) else NULL
            if view == NULL:
                raise ValueError(f"slot {slot} has no array")
            view.pointer += <Py_ssize_t>distance
            view.start, view.stop = view.start + <Py_ssize_t>distance, view.stop + <Py_ssize_t>distance
        for k in range(prepared.call.arrays.count):
            prepared.call.arrays.views[k].role = READS  # so that no owner, such as torch's autograd, hears of a write
        cdef Variant variant = <Variant>prepared.call.variant
        if isinstance(variant, ExistingVariant):  # which copies its pointers, where a generated one's are the views'
            write_pointers(prepared.call, <ExistingVariant>variant, prepared.call.info)
        for k in range(0 if is_empty(prepared.launch) else <int>variant.maps.size()):
            view = prepared.call.values[variant.maps[k].slot].view
            move_map(<PackedMap*>prepared.launch.params[variant.maps[k].position], view, prepared.arrays.device)

    def __call__(self):
        run_prepared(self.prepared)
