from .frame cimport Call, Options
from .signature cimport Signature


cdef class Steering:
    cdef readonly tuple candidates  # those that a tuner chooses among; empty for any other steering

    # Takes over a call whose arguments are read, and gives it to `plan_call` with other constants, options or device.
    cdef int steer(self, Call* call, Signature signature, const Options* options, int device) except -1


cdef class CallObserver:
    # Runs before the arguments are read.
    cdef int see(self, const Call* call, Signature signature, const Options* options) except -1
