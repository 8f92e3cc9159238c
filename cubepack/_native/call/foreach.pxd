from .frame cimport Options
from .signature cimport Signature


cdef run_foreach(Signature signature, const Options* options, tuple args, dict kwargs)
