from .frame cimport Call
from .recipe cimport Recipe
from .signature cimport Signature


cdef int allocate_outputs(Call* call, Signature signature, Recipe recipe) except -1
cdef outputs_of(const Call* call, Signature signature)
