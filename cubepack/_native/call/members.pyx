"""The members of one `foreach` call, once read, and which of them must wait for which."""

cimport cython
from cpython.ref cimport Py_XDECREF
from libc.stdint cimport SIZE_MAX, uint32_t
from libcpp.algorithm cimport sort
from libcpp.utility cimport pair

from ..arrays.view cimport is_written
from ..values.arithmetic cimport likely, unlikely

cdef enum:
    CHUNK_WORDS = 8192
    REMEMBERED_ORDERS = 31

# A guess at where each view lay in memory, among those of the kernel's last call. Sorting costs more than all the
# rest, and a kernel mostly meets the same arrays again. Guesses are checked, so kernels may share them.
cdef struct Guesses:
    vector[uint32_t] written  # the written views, by address
    vector[uint32_t] stretches  # by view: the first stretch that ends after it starts

cdef vector[Guesses] remembered
remembered.resize(REMEMBERED_ORDERS)

# Memory that some written views cover with no gap. Stretches are sorted, and do not overlap.
cdef struct Stretch:
    size_t start, stop

cdef struct Search:
    size_t address, found, view

ctypedef pair[size_t, uint32_t] Start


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
        cdef Guesses* guesses = &remembered[(identity + self.view_count) % REMEMBERED_ORDERS]
        cdef vector[Stretch] stretches
        guesses.stretches.resize(self.view_count)
        if not find_stretches(self, guesses, stretches):
            sort_written(self, guesses.written)
            find_stretches(self, guesses, stretches)
        if place_inputs(self, guesses, stretches) or stretches.size() - 1 < guesses.written.size():
            chain(self, guesses.stretches.data(), stretches, suspects)
        return 0


cdef int sort_written(Members self, vector[uint32_t]& written) except -1:
    cdef vector[Start] starts
    cdef size_t k
    for k in range(self.view_count):
        if is_written(&self.views[k]):
            starts.push_back(Start(self.views[k].start, k))
    sort(starts.begin(), starts.end())
    written.resize(starts.size())
    for k in range(starts.size()):
        written[k] = starts[k].second
    return 0


cdef bint find_stretches(Members self, Guesses* guesses, vector[Stretch]& stretches) except -1:
    """Ends them with one beyond all memory. False if the guess is not of all the written views, by address."""
    cdef const View* view
    cdef size_t count = 0, previous = 0, reach = 0, expected = 0
    cdef uint32_t k
    cdef Member member
    for member in self.members:
        expected += self.plans[member.plan].arrays.written
    if guesses.written.size() != expected:
        return False
    stretches.resize(expected + 1)
    cdef Stretch* stretch = stretches.data()
    cdef uint32_t* stretch_of = guesses.stretches.data()
    for k in guesses.written:
        if unlikely(k >= self.view_count):
            return False
        view = &self.views[k]
        if unlikely(not is_written(view) or view.start < previous):
            return False
        previous = view.start
        if likely(view.start >= reach):
            stretch[count].start = view.start
            count += 1
        reach = stretch[count - 1].stop = max(reach, view.stop)
        stretch_of[k] = count - 1
    stretch[count] = Stretch(SIZE_MAX, SIZE_MAX)
    stretches.resize(count + 1)
    return True


cdef void search(Search* first, Search* end, vector[Stretch]& stretches) noexcept:
    """Finds the first stretch that ends after each address.

    The binary searches go in step and do not branch on the data, so that none waits for its own loads or mispredicts.
    """
    cdef const Stretch* stretch = stretches.data()
    cdef size_t half, count = stretches.size()
    cdef Search* each
    while count > 1:
        half, each = count >> 1, first
        while each != end:
            each.found += half & -<size_t>(stretch[each.found + half - 1].stop <= each.address)
            each += 1
        count -= half


cdef bint place_inputs(Members self, Guesses* guesses, vector[Stretch]& stretches) except -1:
    """Finds the stretch of each view that is only read, and returns whether any touches its own."""
    cdef const View* views = self.views.data()
    cdef const Stretch* stretch = stretches.data()
    cdef uint32_t* guess = guesses.stretches.data()
    cdef vector[Search] moved
    cdef Search each
    cdef size_t k, at, start, count = stretches.size()
    cdef bint touches = False
    for k in range(self.view_count):
        if is_written(views + k):
            continue
        at, start = guess[k], views[k].start
        if at >= count or (stretch[at].stop <= start) | (stretch[at - (at > 0)].stop * (at > 0) > start):
            moved.push_back(Search(start, 0, k))
        else:
            touches |= stretch[at].start < views[k].stop
    search(moved.data(), moved.data() + moved.size(), stretches)
    for each in moved:
        guess[each.view] = each.found
        touches |= stretch[each.found].start < views[each.view].stop
    return touches


cdef int chain(Members self, const uint32_t* stretch_of, vector[Stretch]& stretches, vector[int]& suspects) except -1:
    """Each member waits for the last before it to touch the same stretch. An input that spans several joins them."""
    cdef vector[uint32_t] joined = vector[uint32_t](stretches.size())
    cdef vector[int] last_member = vector[int](stretches.size(), -1)
    cdef const View* view
    cdef Member* member
    cdef Search last
    cdef uint32_t at, first = 0, reach = 0
    cdef size_t k
    cdef int number, earlier
    for k in range(self.view_count):  # `joined` first says how far the inputs that start in each stretch go
        at, view = stretch_of[k], &self.views[k]
        if stretches[at].stop < view.stop:
            last = Search(view.stop - 1, 0, k)
            search(&last, &last + 1, stretches)
            joined[at] = max(joined[at], <uint32_t>(last.found - (stretches[last.found].start >= view.stop)))
    for at in range(stretches.size()):  # and then which stretch stands for each
        first = at if at > reach else first
        reach, joined[at] = max(reach, joined[at]), first
    for number in range(<int>self.members.size()):
        member = &self.members[number]
        for k in range(<size_t>self.plans[member.plan].arrays.count):
            view = member.views + k
            at = stretch_of[view - self.views.data()]
            if stretches[at].start >= view.stop:
                continue
            earlier, last_member[joined[at]] = last_member[joined[at]], number
            if earlier != number:
                member.after = max(member.after, earlier)
            elif not member.own_plan and (suspects.empty() or suspects.back() != number):
                suspects.push_back(number)
    return 0
