"""What a back end gives the launcher: compiled code, loaded and ready to run."""


cdef class Executable:
    """Back ends subclass this in Python for the cold decisions.

    `allow(shared_bytes, cluster, cooperative)` readies or refuses a launch that is out of the ordinary.
    `watch(stream)`, if set, gives a context manager that surrounds each launch.
    """

    cdef int run(self, const Launch* launch, const Arrays* arrays) except -1:
        raise NotImplementedError

    cdef int admit(self, const Launch* launch) except -1:
        self.allow(launch.shared_bytes, launch.cluster[0] != 0, launch.cooperative)
        return 0
