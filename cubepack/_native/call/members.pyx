"""The members of one `foreach` call, once read, and which of them must wait for which."""

cimport cython
from cpython.ref cimport Py_XDECREF
from libc.stdint cimport uint32_t
from libcpp.algorithm cimport sort
from libcpp.utility cimport pair

from ..arrays.view cimport is_written

cdef enum:
    CHUNK_WORDS = 8192
    REMEMBERED_ORDERS = 31

# Sorting costs more than all the rest, and a kernel mostly meets the same arrays again. These are only guesses.
cdef vector[vector[uint32_t]] orders
orders.resize(REMEMBERED_ORDERS)

ctypedef pair[size_t, size_t] Pair


@cython.final
cdef class Members:
    cdef int next_chunk(self, size_t least) except -1:
        if self.chunks_used == self.chunks.size():
            self.chunks.resize(self.chunks_used + 1)
        cdef vector[int64_t]* chunk = &self.chunks[self.chunks_used]
        chunk.resize(max(chunk.size(), least + CHUNK_WORDS))
        self.chunks_used += 1
        self.free_words, self.end_words = chunk.data(), chunk.data() + chunk.size()
        return 0

    cdef void clear(self) noexcept:
        """Lets go of the arguments, and keeps the storage for the next call."""
        cdef size_t k
        for k in range(self.view_count if self.has_loans else 0):
            Py_XDECREF(self.views[k].loan)
        for k in range(self.owned.size()):
            Py_XDECREF(self.owned[k])
        self.members.clear()
        self.places.clear()
        self.plans.clear()
        self.words.clear()
        self.owned.clear()
        self.view_count = self.chunks_used = self.has_loans = 0
        self.free_words = self.end_words = NULL

    cdef int find_dependencies(self, size_t identity, vector[int]& suspects) except -1:
        """Goes by bounds alone: members that only seem to share memory lose a shared launch, and nothing else."""
        cdef vector[uint32_t]* order = &orders[(identity + self.view_count) % REMEMBERED_ORDERS]
        cdef vector[Pair] clusters
        cdef Pair cluster
        if order.size() != self.view_count or not find_clusters(self.views.data(), order[0], clusters):
            sort_by_address(self, order[0])
            find_clusters(self.views.data(), order[0], clusters)
        for cluster in clusters:
            chain(self, order.data() + cluster.first, order.data() + cluster.second, suspects)
        return 0


cdef int sort_by_address(Members self, vector[uint32_t]& order) except -1:
    cdef vector[Pair] starts
    cdef size_t k
    starts.resize(self.view_count)
    order.resize(self.view_count)
    for k in range(self.view_count):
        starts[k].first, starts[k].second = self.views[k].start, k
    sort(starts.begin(), starts.end())
    for k in range(self.view_count):
        order[k] = starts[k].second
    return 0


cdef bint find_clusters(const View* views, vector[uint32_t]& order, vector[Pair]& clusters) except -1:
    """Lists the runs of `order` whose bounds cross, if one is written. False if `order` is not by address."""
    cdef const uint32_t* sorted = order.data()
    cdef const View* view
    cdef size_t k = 0, first, count = order.size(), start = 0, reach
    cdef bint written
    clusters.clear()
    while k < count:
        first, view = k, views + sorted[k]
        start, reach = view.start, view.stop
        k += 1
        if k == count or views[sorted[k]].start >= reach:
            continue
        written = is_written(view)
        while k < count and views[sorted[k]].start < reach:
            view = views + sorted[k]
            if view.start < start:
                return False
            start, reach, written = view.start, max(reach, view.stop), written or is_written(view)
            k += 1
        if written:
            clusters.push_back(Pair(first, k))
    return True


cdef int chain(Members self, const uint32_t* first, const uint32_t* last, vector[int]& suspects) except -1:
    """Each member with one of these views waits for the one before."""
    cdef vector[uint32_t] views
    cdef uint32_t view
    cdef int member, previous = -1
    views.assign(first, last)
    sort(views.begin(), views.end())
    for view in views:
        member = owner_of(self, &self.views[view])
        if member != previous:
            self.members[member].after = max(self.members[member].after, previous)
        elif not self.members[member].own_plan and (suspects.empty() or suspects.back() != member):
            suspects.push_back(member)
        previous = member
    return 0


cdef int owner_of(Members self, const View* view) noexcept:
    cdef int middle, low = 0, high = self.members.size() - 1
    while low < high:
        middle = (low + high + 1) // 2
        if self.members[middle].views <= view:
            low = middle
        else:
            high = middle - 1
    return low
