"""A call kept on the heap, for `bind` and for inspection."""

cimport cython
from cpython.mem cimport PyMem_Free
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_New, PyTuple_SET_ITEM

from ..arrays.group cimport allocate
from ..launch.executable cimport is_empty, ready_for
from ..launch.expression cimport Expression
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

    def __dealloc__(self):
        if self.call != NULL:
            finish_call(self.call, self.signature, self.leaves is None)
            if (self.signature.spare_frames.size() + 1) * self.signature.frame_bytes <= SPARE_BYTES:
                self.signature.spare_frames.push_back(self.call)
            else:
                PyMem_Free(self.call)

    cdef int complete(self, bint ahead) except -1:
        cdef size_t k
        execute(self.call, self.signature, self.options, ahead)
        self.result = outputs_of(self.call, self.signature)
        self.leaves = PyTuple_New(self.signature.slot_count)
        for k in range(self.signature.slot_count):
            PyTuple_SET_ITEM(self.leaves, k, <object>self.call.leaves[k])  # takes over the reference
        return 0

    cdef int load(self) except -1:
        cdef Variant variant = <Variant>self.call.variant
        if is_empty(self.launch):
            return 0
        if variant.executable is None:
            variant.load()
        self.executable = variant.executable
        return ready_for(self.executable, self.launch)

    cdef Prepared updated(self, tuple names, PyObject** arguments):
        cdef PreparedCall fresh = start_prepared(self.signature, self.kernel, self.options)
        cdef PyObject* leaf
        cdef size_t k
        for k in range(self.signature.slot_count):
            leaf = fresh.call.leaves[k] = self.call.leaves[k]
            Py_INCREF(<object>leaf)
        for k in range(<size_t>len(names)):
            self.signature.replace(fresh.call.leaves, <object>PyTuple_GET_ITEM(names, k), <object>arguments[k])
        fresh.complete(False)
        if self.call.arrays.needs:
            keep_clearing(fresh.call, self.call, self.signature)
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
    prepared.signature, prepared.kernel, prepared.options, prepared.call = signature, kernel, options, call
    prepared.launch, prepared.arrays = &call.launch, &call.arrays
    return prepared
