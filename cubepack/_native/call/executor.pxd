from .frame cimport Call, Options
from .signature cimport Signature


# Reads the call's leaves, checks them, and leaves it packed for `submit`. `ahead` asks for CUDA code, wherever
# the arrays are.
cdef int execute(Call* call, Signature signature, const Options* options, bint ahead) except -1
