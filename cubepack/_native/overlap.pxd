from .arrays cimport Arrays


cdef int check_overlap(const Arrays* arrays) except -1
