"""A call that needs the same variant as the one before, read, checked and packed in one pass.

It remembers no size, and judges no array: whatever is not plainly right is left to the general path.
"""

cimport cython
from cpython.mem cimport PyMem_Free
from cpython.object cimport Py_TPFLAGS_HEAPTYPE
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libcpp.vector cimport vector

from .arguments cimport read_constant, read_scalar
from ..arrays.group cimport allocate
from .call cimport FORCE_U64
from ..values.dtypes cimport GROUP_COUNT, dtype_of, size_shift
from ..launch.executable cimport is_empty, submit
from ..launch.expression cimport Value
from ..arrays.fields cimport Fields, read_cupy_fields, read_numpy_fields, type_number
from ..arrays.overlap cimport has_many_pairs, plainly_apart
from ..values.packer cimport Packer, pack_buffer, start_packing
from ..arrays.readers cimport Reader
from .signature cimport CONST_ENUM, DIVISOR, Plan, Slot, Variant
from .steps cimport check_requirements, is_small, pack_numbers, pairs_agree, set_geometry, shared_bytes, work_of
from ..arrays.view cimport HOST, Role, View, is_written, measure_ordinary

# What fits in a fixed frame on the stack. A larger call borrows from the heap.
cdef enum:
    FRAME_SLOTS = 64
    FRAME_WORDS = 256

cdef struct Storage:
    Value* values  # one for each slot, as is the next
    View* views
    void** params  # and one more, for Info
    int64_t* words  # shapes and strides
    uint64_t* info

cdef struct ExpectedArray:
    int slot, rank, type_number, shift
    Role role

cdef struct ExpectedKey:
    const Slot* slot
    size_t at
    uint64_t word


@cython.final
@cython.internal
cdef class Shortcut:
    cdef PyObject* plan  # borrowed from the signature, as is the next
    cdef PyObject* variant
    cdef PyObject* reader
    cdef PyObject* cls
    cdef int device
    cdef size_t words  # of Info, which holds each extent and stride in half a word
    cdef bint fits_frame
    cdef vector[ExpectedArray] arrays
    cdef vector[ExpectedKey] others


cdef int remember_shortcut(const Call* call, Signature signature) except -1:
    cdef Variant variant = <Variant>call.variant
    if variant.shortcut is None and could_be_shorter(call, signature):
        variant.shortcut = shortcut_for(call, signature)
    signature.shortcut = NULL
    if variant.shortcut is not None and (<Shortcut>variant.shortcut).reader == call.arrays.reader:
        signature.shortcut = <PyObject*>variant.shortcut
    return 0


cdef bint could_be_shorter(const Call* call, Signature signature) noexcept:
    cdef Variant variant = <Variant>call.variant
    cdef Plan plan = <Plan>call.plan
    return (
        call.arrays.reader != NULL and (<Reader>call.arrays.reader).native_class is not None and not call.arrays.mixed
        and plan.has_pairs and not plan.allocates and <size_t>call.arrays.count == signature.array_count
        and variant.executable is not None and not variant.layout.wide and not has_many_pairs(&call.arrays)
    )


cdef Shortcut shortcut_for(const Call* call, Signature signature):
    cdef Shortcut shortcut = Shortcut.__new__(Shortcut)
    cdef const View* view
    cdef size_t k
    shortcut.plan, shortcut.variant, shortcut.device = call.plan, call.variant, call.arrays.device
    shortcut.words = (<Variant>call.variant).layout.size // 8
    shortcut.fits_frame = signature.slot_count <= FRAME_SLOTS and shortcut.words <= FRAME_WORDS
    shortcut.reader = call.arrays.reader
    shortcut.cls = <PyObject*>(<Reader>shortcut.reader).native_class
    for k in range(signature.slot_count):
        view = call.values[k].view
        if view == NULL:
            shortcut.others.push_back(ExpectedKey(&signature.slots[k], k, call.key[k]))
        else:
            shortcut.arrays.push_back(
                ExpectedArray(k, view.rank, dtype_of(view.code).num, size_shift(view.code), view.role)
            )
    return shortcut


cdef inline bint read_fields(Fields* fields, PyObject* array, bint on_host) noexcept:
    if not on_host:
        return read_cupy_fields(fields, array)
    read_numpy_fields(fields, array)
    return True


cdef bint take_shortcut(Signature signature, const Options* options, PyObject** leaves) except -1:
    cdef Value values[FRAME_SLOTS]
    cdef View views[FRAME_SLOTS]
    cdef void* params[FRAME_SLOTS + 1]
    cdef int64_t words[2 * FRAME_WORDS]
    cdef uint64_t info[FRAME_WORDS]
    if options.checked or options.address == FORCE_U64:
        return False
    if not (<Shortcut>signature.shortcut).fits_frame:
        return take_on_heap(signature, options, leaves)
    return take(signature, options, leaves, Storage(&values[0], &views[0], &params[0], &words[0], &info[0]))


cdef bint take_on_heap(Signature signature, const Options* options, PyObject** leaves) except -1:
    cdef size_t slots = signature.slot_count, words = (<Shortcut>signature.shortcut).words
    cdef Storage storage
    storage.values = <Value*>allocate(slots * (sizeof(Value) + sizeof(View)) + 8 * (slots + 1 + 3 * words))
    storage.views = <View*>(storage.values + slots)
    storage.params = <void**>(storage.views + slots)
    storage.words = <int64_t*>(storage.params + slots + 1)
    storage.info = <uint64_t*>(storage.words + 2 * words)
    try:
        return take(signature, options, leaves, storage)
    finally:
        PyMem_Free(storage.values)


cdef inline bint take(Signature signature, const Options* options, PyObject** leaves, Storage storage) except -1:
    cdef PyObject* shortcut = signature.shortcut
    cdef PyObject* plan = (<Shortcut>shortcut).plan
    cdef PyObject* variant = (<Shortcut>shortcut).variant
    cdef Call call
    cdef Packer packer
    cdef uint32_t cursors[GROUP_COUNT]
    call.leaves, call.values, call.plan, call.launch.params = leaves, storage.values, plan, storage.params
    call.scope.values, call.scope.axes = storage.values, (<Plan>plan).axes.data()
    call.arrays.views, call.arrays.reader = storage.views, (<Shortcut>shortcut).reader
    call.arrays.mixed = call.arrays.unstable = False
    start_packing(&packer, &(<Variant>variant).layout, <char*>storage.info, cursors)
    if not (
        pack_arrays(&packer, &call, <Shortcut>shortcut, storage.words)
        and pairs_agree(storage.words, <Plan>plan)
        and plainly_apart(&call.arrays)
        and keys_agree(&call, <Shortcut>shortcut)
    ):
        return False
    if signature.has_requirements:
        check_requirements(&call, signature)
    cdef int64_t work = work_of(&call, signature)
    set_geometry(&call, signature, options, work)
    call.launch.shared_bytes = shared_bytes(&call, <Plan>plan) if (<Plan>plan).has_shared else 0
    if not is_small(&call, work):
        return False
    pack_numbers(&packer, &call, signature)
    if not is_empty(&call.launch):
        submit((<Variant>variant).executable, &call.launch, &call.arrays)
    return True


cdef inline bint pack_arrays(Packer* packer, Call* call, Shortcut shortcut, int64_t* words) noexcept:
    cdef const ExpectedArray* expected = shortcut.arrays.data()
    cdef const ExpectedArray* end = expected + shortcut.arrays.size()
    cdef View* view = call.arrays.views
    cdef void** params = call.launch.params
    cdef PyObject* array
    cdef Fields fields
    cdef bint packed
    while expected != end:
        array = call.leaves[expected.slot]
        if <PyObject*>array.ob_type != shortcut.cls or not read_fields(&fields, array, shortcut.device == HOST):
            return False
        if (
            fields.device != shortcut.device or fields.rank != expected.rank
            or type_number(fields.dtype) != expected.type_number
        ):
            return False
        view.pointer, view.shape, view.rank, view.role = fields.pointer, words, fields.rank, expected.role
        if is_written(view) and not fields.writable:
            return False
        # The commonest ranks get code with no loop.
        if fields.rank == 2:
            packed = pack_array(packer, view, &fields, 2, expected.shift)
        elif fields.rank == 1:
            packed = pack_array(packer, view, &fields, 1, expected.shift)
        else:
            packed = pack_array(packer, view, &fields, fields.rank, expected.shift)
        if not packed:
            return False
        call.values[expected.slot].view, params[0] = view, &view.pointer
        expected, view, params, words = expected + 1, view + 1, params + 1, words + 2 * fields.rank
    params[0] = packer.out
    call.arrays.count, call.arrays.magnitude = shortcut.arrays.size(), 0  # each is small
    return True


cdef inline bint pack_array(Packer* packer, View* view, const Fields* fields, int rank, int shift) noexcept:
    if not measure_ordinary(view, rank, fields.shape, fields.strides, shift, shift):
        return False
    pack_buffer(packer, False, view.span, view.size, rank, view.shape, view.strides)
    return True


cdef inline bint keys_agree(Call* call, Shortcut shortcut) except -1:
    cdef const ExpectedKey* expected = shortcut.others.data()
    cdef const ExpectedKey* end = expected + shortcut.others.size()
    cdef Value* value
    cdef PyObject* leaf
    cdef uint64_t word = 0
    while expected != end:
        value = &call.values[expected.at]
        value.view = NULL
        leaf = call.leaves[expected.at]
        # Reading an instance of a Python class may run any code, and must not happen twice.
        if leaf.ob_type.tp_flags & Py_TPFLAGS_HEAPTYPE and expected.slot.kind != CONST_ENUM:
            return False
        if expected.slot.kind <= DIVISOR:
            word = read_scalar(expected.slot, value, leaf)
        else:
            read_constant(expected.slot, value, <object>leaf, &word)
        if word != expected.word:
            return False
        expected += 1
    return True
