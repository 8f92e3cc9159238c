"""A tuned kernel's look-up: from a call's key and the buckets of its sizes to the candidate that won there."""

cimport cython
from cpython.exc cimport PyErr_Clear, PyErr_ExceptionMatches
from cpython.list cimport PyList_GET_ITEM, PyList_GET_SIZE
from cpython.mem cimport PyMem_Free
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from ..arrays.group cimport Arrays
from ..arrays.view cimport AHEAD
from ..launch.executable cimport Executable, is_empty, is_ready, is_special, ready_for
from ..launch.expression cimport Expression, axis_value
from ..values.arithmetic cimport alloca, likely, unlikely
from ..values.table cimport WordTable
from .arguments cimport TO_ALLOCATE, facts_of
from .executor cimport has_key, plan_call
from .frame cimport Call, Options
from .recipe cimport Recipe, Variant
from .request cimport Candidate, Constant, request_of
from .signature cimport FOR_WALK, Signature
from .steering cimport Steering

from ...errors import BackendError, CompileError, LaunchError
from ..launch.expression import OPERATIONS


cdef extern from *:
    int __builtin_clzll(unsigned long long)

# One of the key's expressions. Most are a bare axis, which needs no evaluating.
cdef struct Size:
    int64_t axis  # or -1
    PyObject* expression

# What planning changes in a call, as it was before, so that another candidate can be tried.
cdef struct Unplanned:
    Arrays arrays
    PyObject** leaves

# Called as these, a function's exception is not passed on at once. A `try` would cost every call, failing or not.
ctypedef int (*QuietPlanning)(Call*, Signature, const Options*, int) noexcept
ctypedef int (*QuietLoading)(const Call*, int) noexcept

cdef enum:
    MOST_DETOURS = 4096  # in one bucket; they are then forgotten, and found again when needed

MAX_SIZES = 8  # each takes one byte of the word that names a bucket

# What checking, compiling and loading raise for a candidate that does not suit the arguments or the device.
UNSUITED = (ValueError, OverflowError, CompileError, BackendError, LaunchError)
cdef tuple unsuited = UNSUITED


@cython.final
cdef class Bucket:
    """The calls whose sizes round up to the same powers of two."""

    cdef list winners  # the fastest, and then the fastest of the rest at each size where all before it failed
    cdef WordTable detours  # by the exact figures of a call that the first winner cannot take, the one that can


@cython.final
cdef class Buckets:
    """Those for one key of the executor's, in which the tuned constants still have their defaults."""

    cdef Recipe recipe  # never run: it holds that key, and the axes, which every candidate shares
    cdef WordTable table  # by the word that names each
    cdef uint64_t latest_word
    cdef PyObject* latest


@cython.no_gc_clear
cdef class Tuner(Steering):
    """The subclass's `choose(request, device, word, cleared)` gives a Candidate, and the bucket's winners to keep.

    `figures` are the numbers of a call that decide whether a candidate can launch. The kernel no longer takes the
    `hidden` names. `cleared` lists the slots of arrays that were passed, but that the launch will clear.
    """

    cdef tuple expressions, figures
    cdef vector[Size] sizes
    cdef WordTable by_key
    cdef PyObject* latest

    def __init__(self, Signature signature not None, hidden, candidates, key, figures):
        cdef Expression expression
        self.candidates, self.by_key = tuple([<Candidate?>each for each in candidates]), WordTable()
        self.expressions, self.figures = tuple(key), tuple([<Expression?>each for each in figures])
        for expression in self.expressions:
            is_axis = OPERATIONS[expression.nodes.back().operation] == "axis"
            self.sizes.push_back(Size(expression.nodes.back().left if is_axis else -1, <PyObject*>expression))
        for name in hidden:
            signature.places.pop(name, None)

    cdef int steer(self, Call* call, Signature signature, const Options* options, int device) except -1:
        plan_with_winner(self, call, signature, options, device)
        return 0


@cython.final
cdef class Witness(Steering):
    """Steers as its tuner does, and tells which candidate that was."""

    cdef Tuner tuner
    cdef readonly Candidate winner

    def __cinit__(self, Tuner tuner not None):
        self.tuner, self.candidates = tuner, tuner.candidates

    cdef int steer(self, Call* call, Signature signature, const Options* options, int device) except -1:
        self.winner = <Candidate>plan_with_winner(self.tuner, call, signature, options, device)
        return 0


cdef inline PyObject* plan_with_winner(
    Tuner tuner, Call* call, Signature signature, const Options* options, int device
) except NULL:
    cdef PyObject* buckets = tuner.latest  # Cython lends a local without counting a reference
    if unlikely(buckets == NULL or not has_key(call, (<Buckets>buckets).recipe, signature.slot_count, device)):
        buckets = tuner.latest = buckets_for(tuner, call, signature, device)
    call.scope.axes = (<Buckets>buckets).recipe.axes.data()

    cdef uint64_t word = bucket_word(tuner, call)
    cdef PyObject* bucket = (<Buckets>buckets).latest
    if unlikely(bucket == NULL or word != (<Buckets>buckets).latest_word):
        bucket = bucket_named(<Buckets>buckets, word)
    cdef PyObject* winner = NULL
    if unlikely((<Bucket>bucket).detours is not None):
        winner = detour_for(tuner, <Bucket>bucket, call, NULL)
    cdef PyObject* winners = <PyObject*>(<Bucket>bucket).winners
    if likely(winner == NULL and PyList_GET_SIZE(<object>winners)):
        winner = PyList_GET_ITEM(<object>winners, 0)

    cdef Unplanned before
    before.leaves = NULL
    if not signature.borrows:  # else it allocates nothing
        before.arrays = call.arrays
        before.leaves = <PyObject**>alloca(signature.slot_count * sizeof(PyObject*))
        memcpy(before.leaves, call.leaves, signature.slot_count * sizeof(PyObject*))
    if likely(winner != NULL and fits(<Candidate>winner, call, signature, device, &before)):
        return winner
    return plan_with_another(tuner, <Bucket>bucket, word, winner, call, signature, options, device, &before)


cdef inline uint64_t bucket_word(Tuner tuner, const Call* call) except? 0:
    cdef uint64_t word = 0
    cdef Size size
    cdef int64_t value
    for size in tuner.sizes:
        if likely(size.axis >= 0):
            value = axis_value(&call.scope, size.axis)
        else:
            value = (<Expression>size.expression).evaluate(&call.scope)
        # Each of these is a bucket: 0 or less, 1, 2, 3 and 4, 5 to 8, and so on.
        word = word << 8 | (64 - __builtin_clzll(2 * <uint64_t>value - 1) if value > 0 else 0)
    return word


cdef inline void apply(Call* call, Candidate candidate) noexcept:
    cdef const Constant* constant = candidate.constants.data()
    cdef const Constant* end = constant + candidate.constants.size()
    while constant != end:
        call.values[constant.slot].key, call.values[constant.slot].number = constant.word, constant.number
        constant += 1


cdef inline bint try_planning(Candidate candidate, Call* call, Signature signature, int device) noexcept:
    """If it fails, the exception is left set. It loads the code too, since only that knows what a block may have."""
    apply(call, candidate)
    if unlikely((<QuietPlanning>plan_call)(call, signature, &candidate.kernel.options, device)):
        return False
    cdef PyObject* executable = <PyObject*>(<Variant>call.variant).executable
    if likely(executable != <PyObject*>None and is_ready(<Executable>executable, &call.launch)):
        if likely(not is_special(&call.launch)):
            return True
    return (<QuietLoading>load)(call, device) == 0


cdef int load(const Call* call, int device) except -1:
    if device == AHEAD or is_empty(&call.launch):
        return 0
    if (<Variant>call.variant).executable is None:
        (<Variant>call.variant).load()
    executable = (<Variant>call.variant).executable
    return ready_for(executable, &call.launch)


cdef inline int fits(
    Candidate candidate, Call* call, Signature signature, int device, const Unplanned* before
) except -1:
    """Plans the call with this candidate, or else leaves it as it was."""
    if likely(try_planning(candidate, call, signature, device)):
        return True
    if not PyErr_ExceptionMatches(unsuited):
        return -1
    PyErr_Clear()
    undo_planning(call, signature, before)
    return False


cdef void undo_planning(Call* call, Signature signature, const Unplanned* before) noexcept:
    cdef PyObject* allocated
    cdef size_t k
    PyMem_Free(call.spill)
    call.spill, call.walk_form = NULL, 0
    if before.leaves == NULL:
        return
    for k in range(before.arrays.count, call.arrays.count):
        Py_XDECREF(call.arrays.views[k].loan)  # a workspace from the driver is lent
    call.arrays = before.arrays
    for k in range(signature.slot_count):
        if call.leaves[k] != before.leaves[k]:
            # Only a workspace takes the place of anything but NEW and its like, and it needs no earlier value.
            allocated = call.leaves[k]
            call.values[k].view = NULL
            call.leaves[k] = <PyObject*>None
            if signature.slots[k].kind != FOR_WALK:
                call.leaves[k], call.values[k].key = before.leaves[k], TO_ALLOCATE
            Py_INCREF(<object>call.leaves[k])
            Py_XDECREF(allocated)


cdef PyObject* plan_with_another(
    Tuner tuner, Bucket bucket, uint64_t word, PyObject* failed, Call* call, Signature signature,
    const Options* options, int device, const Unplanned* before,
) except NULL:
    """The first of the bucket's other winners that fits, or else a new one."""
    for winner in bucket.winners:
        if <PyObject*>winner != failed and fits(<Candidate>winner, call, signature, device, before):
            break
    else:
        request = request_of(call, signature, options)
        winner, kept = tuner.choose(request, None if device == AHEAD else device, word, cleared_slots(call, signature))
        if not all([each in tuner.candidates for each in (winner, *kept)]):  # which keep them alive
            raise TypeError("a tuner must choose among its own candidates")
        bucket.winners = list(dict.fromkeys([*bucket.winners, *kept]))
        if not try_planning(<Candidate>winner, call, signature, device):
            return NULL
    if winner in bucket.winners[1:]:
        if bucket.detours is None or len(bucket.detours) >= MOST_DETOURS:
            bucket.detours = WordTable()
        detour_for(tuner, bucket, call, <PyObject*>winner)
    return <PyObject*>winner


cdef PyObject* detour_for(Tuner tuner, Bucket bucket, const Call* call, PyObject* added) except? NULL:
    """The winner that is noted for this call's figures, if any. With `added`, that is noted first."""
    cdef size_t k, length = len(tuner.figures)
    cdef uint64_t* figures = <uint64_t*>alloca(8 * length + 8)
    for k in range(length):
        figures[k] = (<Expression>tuner.figures[k]).evaluate(&call.scope)
    return bucket.detours.find(figures, length) if added == NULL else bucket.detours.add(figures, length, <object>added)


cdef set cleared_slots(const Call* call, Signature signature):
    """A bound launch passes the ZEROS outputs that it allocated as arrays, which hold its last results."""
    cdef const Call* old = call.replaced
    if old == NULL or not old.arrays.needs:
        return set()
    return {
        slot for slot in list(signature.returned)
        if old.values[<int>slot].view != NULL and old.values[<int>slot].view.cleared
        and call.leaves[<int>slot] == old.leaves[<int>slot]
    }


cdef PyObject* bucket_named(Buckets buckets, uint64_t word) except NULL:
    cdef Bucket new
    cdef PyObject* bucket = buckets.table.find(&word, 1)
    if bucket == NULL:
        new = Bucket()
        new.winners = []
        bucket = buckets.table.add(&word, 1, new)
    buckets.latest_word, buckets.latest = word, bucket
    return bucket


cdef PyObject* buckets_for(Tuner tuner, Call* call, Signature signature, int64_t device) except NULL:
    cdef size_t k, length = signature.slot_count + 1
    cdef uint64_t* key = <uint64_t*>alloca(8 * length)
    for k in range(length):
        key[k] = call.values[k].key if k < signature.slot_count else <uint64_t>device
    cdef PyObject* known = tuner.by_key.find(key, length)
    if known != NULL:
        return known
    cdef Buckets buckets = Buckets()
    buckets.table = WordTable()
    buckets.recipe = <Recipe?>any_recipe(tuner, call, signature, None if device == AHEAD else device)
    buckets.recipe.key.assign(key, key + length)
    return tuner.by_key.add(key, length, buckets)


cdef any_recipe(Tuner tuner, Call* call, Signature signature, device):
    for candidate in tuner.candidates:
        apply(call, <Candidate>candidate)
        try:
            return signature.recipe(device, facts_of(call, signature))
        except (ValueError, OverflowError):
            if candidate is tuner.candidates[-1]:
                raise
