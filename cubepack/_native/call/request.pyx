"""A call that has not been made yet, which a tool may put through the executor in other ways."""

cimport cython
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF

from ..arrays.view cimport AHEAD, NO_DEVICE
from ..launch.expression cimport Value
from ..launch.geometry cimport Extents
from .arguments cimport read_constant
from .executor cimport plan_call
from .prepared cimport PreparedCall, start_prepared
from .steering cimport CallObserver


@cython.final
cdef class Candidate:
    """One way to run a kernel: `kernel`'s launch options, and values for some constants, by slot."""

    def __cinit__(self, dict choice not None, Dispatcher kernel not None, dict leaves not None):
        cdef Signature signature = <Signature?>kernel._signature
        cdef Constant constant
        cdef Value value
        self.choice, self.kernel, self.leaves = choice, kernel, dict(leaves)
        for slot, leaf in self.leaves.items():
            constant.slot = slot
            read_constant(&signature.slots.at(constant.slot), &value, leaf, &constant.word)
            constant.number = value.number
            self.constants.push_back(constant)


@cython.final
cdef class Request(Steering):
    """Its `candidates` are those of its kernel, if that is tuned."""

    def __init__(self):
        raise TypeError("a Request comes from a call")

    def given(self, Candidate candidate not None):
        return new_request(self.signature, &candidate.kernel.options, self.leaves).replaced(candidate.leaves)

    def replaced(self, dict changes not None):
        """With other leaves in these slots."""
        leaves = tuple([changes.get(slot, leaf) for slot, leaf in enumerate(self.leaves)])
        return new_request(self.signature, &self.options, leaves)

    def prepare(self, device=NO_DEVICE):
        """Checks and packs it, by default for the arrays' own device. None asks for CUDA code, on no device."""
        cdef Request owner = new_request(self.signature, &self.options, self.leaves)
        owner.device = AHEAD if device is None else device
        cdef PreparedCall prepared = start_prepared(self.signature, owner, &owner.options)
        cdef size_t k
        for k in range(self.signature.slot_count):
            leaf = self.leaves[k]
            Py_INCREF(leaf)
            prepared.call.leaves[k] = <PyObject*>leaf
        prepared.complete(False)
        return prepared

    cdef int steer(self, Call* call, Signature signature, const Options* options, int device) except -1:
        return plan_call(call, signature, options, device if self.device == NO_DEVICE else self.device)


cdef Request new_request(Signature signature, const Options* options, tuple leaves):
    if signature is None:
        raise TypeError("a Request comes from a call")
    cdef Request request = Request.__new__(Request)
    request.signature, request.leaves, request.options, request.device = signature, leaves, options[0], NO_DEVICE
    request.options.steering = <PyObject*>request
    request.expressions = [expressions_of(&options.grid), expressions_of(&options.block)]
    request.expressions.append(expressions_of(&options.cluster))
    return request


cdef list expressions_of(const Extents* extents):
    return [<object>extents.expressions[d] for d in range(3) if extents.varies and extents.expressions[d] != NULL]


cdef Request request_of(const Call* call, Signature signature, const Options* options):
    leaves = tuple([<object>call.leaves[k] for k in range(signature.slot_count)])
    cdef Request request = new_request(signature, options, leaves)
    if options.steering != NULL:
        request.candidates = (<Steering>options.steering).candidates
    return request


cdef class RequestObserver(CallObserver):
    """Gives the subclass's `see_request(request)` each call but those that a Request makes."""

    cdef int see(self, const Call* call, Signature signature, const Options* options) except -1:
        if options.steering == NULL or type(<object>options.steering) is not Request:
            self.see_request(request_of(call, signature, options))
        return 0
