from .driver cimport Context
from .executable cimport Executable, Launch
from ..arrays.readers cimport Reader


cdef class CudaExecutable(Executable):
    cdef readonly Context context
    cdef void* function
    cdef Reader default_reader  # gives the stream of a launch with no arrays
    cdef tuple python_route_sizes
    cdef bint cluster_ready, cooperative_ready  # `allow` has passed these once
