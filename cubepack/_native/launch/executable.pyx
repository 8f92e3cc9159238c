"""What a back end gives the launcher: compiled code, loaded and ready to run."""

from ..values.limits cimport MAX_THREADS


cdef class Replay:
    """A batch's launches in a form that the back end starts as a whole."""

    cdef bint run(self, list launches, int64_t rounds) except -1:
        raise NotImplementedError

    cdef bint update(self, list old, list new) except -1:
        raise NotImplementedError


cdef class Executable:
    """Back ends subclass this in Python for the cold decisions.

    `allow(threads, shared_bytes, cluster, cooperative)` readies or refuses a launch that is out of the ordinary.
    `watch(stream)`, if set, gives a context manager that surrounds each launch.
    """

    def __cinit__(self):
        self.threads_ready = MAX_THREADS

    cdef int run(self, const Launch* launch, const Arrays* arrays) except -1:
        raise NotImplementedError

    cdef int admit(self, const Launch* launch) except -1:
        self.allow(block_size(launch), launch.shared_bytes, launch.cluster[0] != 0, launch.cooperative)
        return 0

    cdef Replay replay_for(self, list launches):
        return None

    cdef void* replay_handle(self, const Launch* launch) noexcept:
        return NULL


cdef int tell_of(Executable executable) except -1:
    (<object>observer).see_executable(executable)
    return 0
