from cpython.object cimport PyObject
from cpython.ref cimport Py_XDECREF
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from ..arrays.group cimport Arrays, release_arrays, start_arrays, storage_for
from .broadcast cimport Space
from ..launch.executable cimport Launch
from ..launch.expression cimport Scope, Value
from ..launch.geometry cimport Extents
from ..values.limits cimport MAX_RANK
from .signature cimport Signature, Variant


cdef enum Address:
    AUTOMATIC
    FORCE_U32
    FORCE_U64

# What `using` can change.
cdef struct Options:
    Extents grid, block, cluster
    bint has_grid, has_cluster, cooperative, checked
    Address address

# One call on its way to the driver.
cdef struct Call:
    PyObject** leaves  # by slot
    Value* values
    uint64_t* key
    Arrays arrays
    Scope scope
    Space space
    Launch launch
    PyObject* plan  # borrowed from the signature, as is the next
    PyObject* variant

# Reads and checks the leaves and finds the variant. `ahead` generates CUDA code whatever the arrays' device.
cdef int resolve(Call* call, Signature signature, const Options* options, bint ahead) except -1
cdef int pack(Call* call, Signature signature, void* storage) except -1
cdef outputs_of(const Call* call, Signature signature)


cdef inline size_t call_storage(Signature signature) noexcept:
    cdef size_t merged = MAX_RANK * sizeof(int64_t) if signature.elementwise else 0
    return (
        signature.slot_count * (sizeof(PyObject*) + sizeof(Value)) + (signature.slot_count + 1) * 8
        + signature.array_count * merged + storage_for(signature.array_count)
    )


cdef inline void start_call(Call* call, Signature signature, void* storage, PyObject** borrowed) noexcept:
    """With `borrowed` leaves, end the call with `release_arrays` instead of `finish_call`."""
    cdef size_t slots = signature.slot_count
    call.leaves = <PyObject**>storage
    call.key = <uint64_t*>(call.leaves + slots)
    call.values = <Value*>(call.key + slots + 1)
    call.space.strides = <int64_t*>(call.values + slots)
    storage = call.space.strides + (signature.array_count * MAX_RANK if signature.elementwise else 0)
    start_arrays(&call.arrays, storage, signature.array_count)
    if borrowed != NULL:
        call.leaves = borrowed
    else:
        memset(call.leaves, 0, slots * sizeof(PyObject*))


cdef inline void finish_call(Call* call, Signature signature) noexcept:
    cdef size_t k
    release_arrays(&call.arrays)
    for k in range(signature.slot_count):
        Py_XDECREF(call.leaves[k])


cdef inline size_t packed_storage(const Call* call) noexcept:
    """Info, then a pointer to each parameter."""
    return (<Variant>call.variant).layout.size + (call.arrays.count + 1) * sizeof(void*)
