from .frame cimport Call, Options
from .signature cimport Signature


cdef class Steering:
    cdef readonly tuple candidates  # that it chooses among, if it does

    # Runs once the arguments are read. It may change constants and the device, and gives the options to use.
    cdef const Options* steer(self, Call* call, Signature signature, const Options* options, int* device) except NULL


cdef class CallObserver:
    # Runs before the arguments are read.
    cdef int see(self, const Call* call, Signature signature, const Options* options) except -1
