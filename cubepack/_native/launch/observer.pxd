from cpython.object cimport PyObject


# NULL but during an export. It hears of each generated kernel's call, and of each executable that is made ready.
cdef PyObject* observer
