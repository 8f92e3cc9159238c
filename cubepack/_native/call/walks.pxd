from libc.stdint cimport int64_t

from .frame cimport Call


cdef class Walk:
    cdef readonly bint covers_work  # it loops over its work in any grid, and so needs none given
    cdef readonly bint sets_geometry  # it chooses the grid and block, so the user may give neither
    cdef size_t words_per_array  # the room that each array needs in `Space.strides`

    # The threads that would each have one step to do. `lanes` is the recipe's.
    cdef int64_t measure(self, Call* call, int lanes) except -1
    # Sets the shape of the call's space, for outputs that are to be allocated in it.
    cdef int find_shape(self, Call* call) except -1
    # Rewrites a measured call for the code of another form, one that `can_refit` accepts.
    cdef int refit(self, Call* call, size_t form, int lanes) except -1


cdef void insert_axes(Call* call, int at, int count) noexcept
