from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint64_t
from libcpp.vector cimport vector

from ..arrays.group cimport Arrays
from ..arrays.view cimport View
from ..launch.executable cimport Launch


# What the executor made of one member. Those after it that differ only in address and length share it.
cdef struct MemberPlan:
    Launch launch
    Arrays arrays
    PyObject* variant  # borrowed from the signature, as is the next
    PyObject* tables  # a short and a long Variant; NULL if it needs a launch of its own
    size_t start  # where its pointers begin in `words`; its Info follows them
    size_t buffers, info_words

cdef struct Member:
    View* views
    int64_t length
    int plan
    int after  # the last member before it that may touch the same memory, one of them writing; or -1
    int next  # the member that follows it in the same launch, or -1
    bint own_plan  # else its views are in the order of the plan's pointers, and its overlap is yet to be checked


cdef class Members:
    cdef vector[Member] members  # those that have elements; the others need no launch
    cdef vector[Py_ssize_t] places  # of each member, in the user's lists
    cdef vector[MemberPlan] plans
    cdef vector[uint64_t] words
    cdef vector[View] views  # it is never moved during a call
    cdef size_t view_count
    cdef vector[vector[int64_t]] chunks  # room for the views' shapes and strides, which never moves
    cdef size_t chunks_used
    cdef int64_t* free_words
    cdef int64_t* end_words
    cdef vector[PyObject*] owned
    cdef bint has_loans

    cdef int next_chunk(self, size_t least) except -1
    cdef void clear(self) noexcept
    # Sets `after`, and lists the members that are yet to be checked and whose own views may overlap.
    cdef int find_dependencies(self, size_t identity, vector[int]& suspects) except -1


cdef inline Arrays arrays_of(Members members, const Member* member) noexcept:
    cdef Arrays arrays = members.plans[member.plan].arrays
    arrays.views = member.views
    return arrays
