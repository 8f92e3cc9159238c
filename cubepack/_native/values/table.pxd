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


cdef inline bint same_words(const uint64_t* a, const uint64_t* b, size_t length) noexcept nogil:
    cdef size_t k
    cdef uint64_t differences = 0
    for k in range(length):
        differences |= a[k] ^ b[k]
    return differences == 0
