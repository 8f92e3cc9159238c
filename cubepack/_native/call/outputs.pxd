from libc.stdint cimport int64_t

from .frame cimport Call
from .recipe cimport Recipe
from .signature cimport Signature


cdef int allocate_outputs(Call* call, Signature signature, Recipe recipe) except -1
# Gives the slot so many zeroed u32s, as the call's last array.
cdef int allocate_workspace(Call* call, int slot, label, int64_t words) except -1
# After an update, the outputs that `old` allocated count as passed, but must still be cleared.
cdef void keep_clearing(Call* call, const Call* old, Signature signature) noexcept
cdef outputs_of(const Call* call, Signature signature)
