"""A tuned kernel's look-up: from a call's key and the buckets of its sizes to the candidate that won there."""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint64_t
from libcpp.vector cimport vector

from ..arrays.view cimport AHEAD
from ..launch.expression cimport Expression, axis_value
from ..values.arithmetic cimport alloca, likely, unlikely
from ..values.table cimport WordTable
from .arguments cimport facts_of
from .executor cimport has_key
from .frame cimport Call, Options
from .recipe cimport Recipe
from .request cimport Candidate, Constant, request_of
from .signature cimport Signature
from .steering cimport Steering

from ..launch.expression import OPERATIONS


cdef extern from *:
    int __builtin_clzll(unsigned long long)

# One of the key's expressions. Most are a bare axis, which needs no evaluating.
cdef struct Size:
    int64_t axis  # or -1
    PyObject* expression

MAX_SIZES = 8  # a byte of a word for each


@cython.final
cdef class Winners:
    """Those for one key of the executor's, in which the tuned constants still have their defaults."""

    cdef Recipe recipe  # never run: it holds that key, and the axes, which every candidate shares
    cdef WordTable table  # by the buckets, and how many winners before have failed a requirement
    cdef uint64_t buckets  # of `latest`
    cdef PyObject* latest


@cython.no_gc_clear
cdef class Tuner(Steering):
    """The subclass's `choose(request, device, buckets)` gives a Candidate, and whether to keep it.

    `requirements` are those that a winner may fail at another size. The kernel no longer takes the `hidden` names.
    """

    cdef tuple expressions, requirements
    cdef vector[Size] sizes
    cdef WordTable by_key
    cdef PyObject* latest

    def __init__(self, Signature signature not None, hidden, candidates, key, requirements):
        cdef Expression expression
        self.candidates, self.by_key = tuple([<Candidate?>each for each in candidates]), WordTable()
        self.expressions, self.requirements = tuple(key), tuple([<Expression?>each for each in requirements])
        for expression in self.expressions:
            is_axis = OPERATIONS[expression.nodes.back().operation] == "axis"
            self.sizes.push_back(Size(expression.nodes.back().left if is_axis else -1, <PyObject*>expression))
        for name in hidden:
            signature.places.pop(name, None)

    cdef const Options* steer(self, Call* call, Signature signature, const Options* options, int* device) except NULL:
        cdef PyObject* winner = pick(self, call, signature, options, device[0])
        return &(<Candidate>winner).kernel.options


@cython.final
cdef class Witness(Steering):
    """Steers as its tuner does, and tells which candidate that was."""

    cdef Tuner tuner
    cdef readonly Candidate winner

    def __cinit__(self, Tuner tuner not None):
        self.tuner, self.candidates = tuner, tuner.candidates

    cdef const Options* steer(self, Call* call, Signature signature, const Options* options, int* device) except NULL:
        self.winner = <Candidate>pick(self.tuner, call, signature, options, device[0])
        return &self.winner.kernel.options


cdef inline PyObject* pick(
    Tuner tuner, Call* call, Signature signature, const Options* options, int device
) except NULL:
    """Leaves the winner's constants in the call."""
    cdef PyObject* winners = tuner.latest
    if unlikely(winners == NULL or not has_key(call, (<Winners>winners).recipe, signature.slot_count, device)):
        winners = tuner.latest = winners_for(tuner, call, signature, device)
    call.scope.axes = (<Winners>winners).recipe.axes.data()

    cdef uint64_t buckets = 0
    cdef Size size
    cdef int64_t value
    for size in tuner.sizes:
        if likely(size.axis >= 0):
            value = axis_value(&call.scope, size.axis)
        else:
            value = (<Expression>size.expression).evaluate(&call.scope)
        # 1, then 2, then 3 and 4, then 5 to 8
        buckets = buckets << 8 | (64 - __builtin_clzll(2 * <uint64_t>value - 1) if value > 0 else 0)

    cdef PyObject* winner = (<Winners>winners).latest
    if likely(winner != NULL and buckets == (<Winners>winners).buckets):
        apply(call, <Candidate>winner)
        if likely(not tuner.requirements) or meets_requirements(tuner, call):
            return winner
    return winner_for(tuner, <Winners>winners, buckets, call, signature, options, device)


cdef inline void apply(Call* call, Candidate candidate) noexcept:
    cdef const Constant* constant = candidate.constants.data()
    cdef const Constant* end = constant + candidate.constants.size()
    while constant != end:
        call.values[constant.slot].key, call.values[constant.slot].number = constant.word, constant.number
        constant += 1


cdef bint meets_requirements(Tuner tuner, const Call* call) except -1:
    for requirement in tuner.requirements:
        if not (<Expression>requirement).evaluate(&call.scope):
            return False
    return True


cdef PyObject* winner_for(
    Tuner tuner, Winners winners, uint64_t buckets, Call* call, Signature signature, const Options* options, int device
) except NULL:
    cdef uint64_t place[2]
    place[0], place[1] = buckets, 0
    cdef PyObject* winner = winners.table.find(place, 2)
    while winner != NULL:
        apply(call, <Candidate>winner)
        if meets_requirements(tuner, call):
            if place[1] == 0:
                winners.buckets, winners.latest = buckets, winner
            return winner
        place[1] += 1
        winner = winners.table.find(place, 2)
    chosen, keep = tuner.choose(request_of(call, signature, options), None if device == AHEAD else device, buckets)
    if chosen not in tuner.candidates:  # which keep it alive
        raise TypeError("a tuner must choose one of its own candidates")
    if keep:
        winners.table.add(place, 2, chosen)
    apply(call, <Candidate>chosen)
    return <PyObject*>chosen


cdef PyObject* winners_for(Tuner tuner, Call* call, Signature signature, int64_t device) except NULL:
    cdef size_t k, length = signature.slot_count + 1
    cdef uint64_t* key = <uint64_t*>alloca(8 * length)
    for k in range(length):
        key[k] = call.values[k].key if k < signature.slot_count else <uint64_t>device
    cdef PyObject* known = tuner.by_key.find(key, length)
    if known != NULL:
        return known
    cdef Winners winners = Winners()
    winners.table = WordTable()
    winners.recipe = <Recipe?>any_recipe(tuner, call, signature, None if device == AHEAD else device)
    winners.recipe.key.assign(key, key + length)
    return tuner.by_key.add(key, length, winners)


cdef any_recipe(Tuner tuner, Call* call, Signature signature, device):
    for candidate in tuner.candidates:
        apply(call, <Candidate>candidate)
        try:
            return signature.recipe(device, facts_of(call, signature))
        except (ValueError, OverflowError):
            if candidate is tuner.candidates[-1]:
                raise
