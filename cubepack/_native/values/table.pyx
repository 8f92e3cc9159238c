"""A hash table keyed by a run of words, so that a look-up makes no Python object."""

cimport cython


cdef inline uint64_t digest_of(const uint64_t* key, size_t length) noexcept:
    cdef uint64_t digest = 0
    cdef size_t k
    for k in range(length):
        digest = (digest ^ key[k]) * 0x9E3779B97F4A7C15ULL
        digest ^= digest >> 32
    return digest


@cython.no_gc_clear
cdef class WordTable:
    def __cinit__(self):
        self.values = []
        self.entries.resize(8)

    def __len__(self):
        return len(self.values)

    cdef PyObject* find(self, const uint64_t* key, size_t length) noexcept:
        cdef uint64_t digest = digest_of(key, length)
        cdef size_t mask = self.entries.size() - 1, at = digest & mask
        cdef const Entry* entry = &self.entries[at]
        while entry.value != NULL:
            if entry.digest == digest and entry.length == length:
                if same_words(self.words.data() + entry.start, key, length):
                    break
            at = (at + 1) & mask
            entry = &self.entries[at]
        return entry.value

    cdef PyObject* add(self, const uint64_t* key, size_t length, value) except NULL:
        cdef PyObject* present = self.find(key, length)
        cdef vector[Entry] larger
        cdef Entry entry
        if present != NULL:
            return present
        self.values.append(value)
        if 2 * <size_t>len(self.values) > self.entries.size():
            larger.resize(2 * self.entries.size())
            for entry in self.entries:
                if entry.value != NULL:
                    place(larger, entry)
            self.entries.swap(larger)
        entry = Entry(digest_of(key, length), self.words.size(), length, <PyObject*>value)
        self.words.insert(self.words.end(), key, key + length)
        place(self.entries, entry)
        return entry.value


cdef void place(vector[Entry]& entries, Entry entry) noexcept:
    cdef size_t mask = entries.size() - 1, at = entry.digest & mask
    while entries[at].value != NULL:
        at = (at + 1) & mask
    entries[at] = entry
