from .call cimport Call
from .signature cimport Plan, Signature


# Fills the call's values and key. Returns the longest length among its layouts.
cdef long long read_arguments(Call* call, Signature signature) except -1
cdef list facts_of(const Call* call, Signature signature)
cdef int allocate_outputs(Call* call, Signature signature, Plan plan) except -1
