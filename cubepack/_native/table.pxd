from cpython.object cimport PyObject
from libc.stdint cimport uint64_t
from libcpp.vector cimport vector


cdef struct Entry:
    uint64_t digest
    size_t start, length  # of the key, in `words`
    PyObject* value


cdef class WordTable:
    cdef vector[Entry] entries
    cdef vector[uint64_t] words
    cdef list values

    cdef PyObject* find(self, const uint64_t* key, size_t length) noexcept
    # Keeps the value already there, if another thread was first. Returns the one kept.
    cdef PyObject* add(self, const uint64_t* key, size_t length, value) except NULL
