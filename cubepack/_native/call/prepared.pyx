"""A call kept on the heap, for `bind` and for inspection."""

cimport cython
from cpython.mem cimport PyMem_Free
from cpython.ref cimport Py_XINCREF
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_GET_SIZE, PyTuple_New
from libc.string cimport memcpy

from ..arrays.group cimport allocate
from ..launch.executable cimport is_empty, ready_for
from ..launch.expression cimport Expression
from ..launch.vectorcall cimport PySequence_Fast_ITEMS
from .executor cimport execute
from .outputs cimport keep_clearing, outputs_of
from .recipe cimport Recipe, SharedArray, Variant
from .signature cimport finish_call, start_call


cdef enum:
    SPARE_BYTES = 4 << 20  # for each kernel; freeing a batch's frames would hand their pages back each time


@cython.final
@cython.no_gc_clear
cdef class PreparedCall(Prepared):
    def __init__(self):
        raise TypeError("a PreparedCall comes from a kernel")

    # Cython lends a local pointer without counting a reference, which it does not do for an attribute.

    def __dealloc__(self):
        cdef PyObject* signature = <PyObject*>self.signature
        if self.call != NULL:
            finish_call(self.call, <Signature>signature, self.leaves is None)
            if (<Signature>signature).spare_frames.size() * (<Signature>signature).frame_bytes < SPARE_BYTES:
                (<Signature>signature).spare_frames.push_back(self.call)
            else:
                PyMem_Free(self.call)

    cdef int complete(self, bint ahead) except -1:
        cdef PyObject* signature = <PyObject*>self.signature
        cdef size_t count = (<Signature>signature).slot_count
        execute(self.call, <Signature>signature, self.options, ahead)
        if not (<Signature>signature).returned.empty():
            self.result = outputs_of(self.call, <Signature>signature)
        leaves = PyTuple_New(count)
        memcpy(PySequence_Fast_ITEMS(leaves), self.call.leaves, count * sizeof(PyObject*))  # with their references
        self.leaves = <tuple>leaves
        return 0

    cdef int load(self) except -1:
        cdef PyObject* variant = self.call.variant
        if is_empty(self.launch):
            return 0
        if (<Variant>variant).executable is None:
            (<Variant>variant).load()
        executable = self.executable = (<Variant>variant).executable
        return ready_for(executable, self.launch)

    cdef Prepared updated(self, tuple names, PyObject** arguments):
        cdef PyObject* signature = <PyObject*>self.signature
        cdef PreparedCall fresh = start_prepared(<Signature>signature, self.kernel, self.options)
        cdef PyObject** leaves = fresh.call.leaves
        cdef PyObject** before = self.call.leaves
        cdef PyObject* name
        cdef size_t k
        for k in range((<Signature>signature).slot_count):
            leaves[k] = before[k]
            Py_XINCREF(before[k])
        for k in range(<size_t>PyTuple_GET_SIZE(names)):
            name = PyTuple_GET_ITEM(names, k)
            (<Signature>signature).replace(leaves, <object>name, <object>arguments[k])
        fresh.call.replaced = self.call
        fresh.complete(False)
        if self.call.arrays.needs:
            keep_clearing(fresh.call, self.call, <Signature>signature)
        fresh.load()
        return fresh

    @property
    def parameters(self):
        return () if self.signature is None else self.signature.parameter_names

    def snapshot(self):
        """(variant, grid, block, rows of each shared array, Info's bytes)"""
        cdef SharedArray array
        if self.leaves is None:
            raise TypeError("a PreparedCall comes from a kernel")
        cdef Variant variant = <Variant>self.call.variant
        rows = [(<Expression>array.rows).evaluate(&self.call.scope) for array in (<Recipe>self.call.recipe).shared]
        return variant, tuple(self.call.launch.grid), tuple(self.call.launch.block), rows, self.call.info[:variant.size]


cdef PreparedCall start_prepared(Signature signature, kernel, const Options* options):
    cdef PreparedCall prepared = PreparedCall.__new__(PreparedCall)
    cdef Call* call
    if signature.spare_frames.empty():
        call = <Call*>allocate(signature.frame_bytes)
    else:
        call = signature.spare_frames.back()
        signature.spare_frames.pop_back()
    start_call(call, signature, NULL)
    prepared.signature = signature
    prepared.kernel = kernel
    prepared.options, prepared.call = options, call
    prepared.launch, prepared.arrays = &call.launch, &call.arrays
    return prepared
