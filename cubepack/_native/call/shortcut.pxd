from cpython.object cimport PyObject

from .call cimport Call, Options
from .signature cimport Signature


# After a call that took the general path: sets the signature's shortcut for the next one, or clears it.
cdef int remember_shortcut(const Call* call, Signature signature) except -1
# Launches, if the signature's shortcut fits these leaves. If not, nothing has happened.
cdef bint take_shortcut(Signature signature, const Options* options, PyObject** leaves) except -1
