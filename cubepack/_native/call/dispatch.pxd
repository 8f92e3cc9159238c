from ..launch.vectorcall cimport FastCallable
from .frame cimport Options
from .signature cimport Signature
from .steering cimport Steering


cdef class Dispatcher(FastCallable):
    cdef readonly Signature _signature
    cdef readonly dict _settings  # the options as given; see `_geometry`
    cdef readonly tuple _geometry  # from k[grid, block]; it overrides `_settings`
    cdef readonly Steering _steering  # held here, since `options` only borrows it
    cdef Options options
    cdef tuple expressions  # held here, since `options` only borrows them
    cdef Dispatcher twin  # the last result of k[grid, block]
