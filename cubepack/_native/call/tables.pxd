from .members cimport Members


# Loads all the code that they need, and only then launches them.
cdef int launch_members(Members members) except -1
