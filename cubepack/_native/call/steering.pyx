"""The two places where a tool may step into the executor. An ordinary call meets neither."""


cdef class Steering:
    def __cinit__(self):
        self.candidates = ()

    cdef int steer(self, Call* call, Signature signature, const Options* options, int device) except -1:
        raise NotImplementedError


cdef class CallObserver:
    """The subclass also has `see_executable(executable)`."""

    cdef int see(self, const Call* call, Signature signature, const Options* options) except -1:
        return 0
