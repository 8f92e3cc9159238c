"""The hot path: arguments -> key -> plan -> checks -> geometry -> variant -> packed parameters.

Dtypes and ranks are never checked here: they are in the key, and a key gets a plan only if it is valid.
"""

from libc.stdint cimport uint32_t
from libc.string cimport memcpy

from .arguments cimport allocate_outputs, facts_of, read_arguments
from .broadcast cimport broadcast, merge_axes
from ..values.dtypes cimport GROUP_COUNT
from ..launch.geometry cimport thread_count, threads_fit_u32
from ..values.layout_values cimport LayoutValues
from ..arrays.overlap cimport check_overlap
from ..values.packer cimport Packer, pack_buffer, pack_divisor, start_packing
from .signature cimport ELEMENT, LAYOUT, TENSOR, ExtentCheck, Plan, Slot, SlotKind, WordPair
from .steps cimport check_requirements, is_small, pack_numbers, pairs_agree, set_geometry, shared_bytes, work_of
from ..values.table cimport same_words
from ..arrays.view cimport AHEAD, HOST, NO_DEVICE, View, words_of


cdef int resolve(Call* call, Signature signature, const Options* options, bint ahead) except -1:
    cdef size_t slots = signature.slot_count
    read_arguments(call, signature)
    cdef int device = AHEAD if ahead else HOST if call.arrays.device == NO_DEVICE else call.arrays.device
    call.key[slots] = device
    call.plan = signature.last_plan
    if call.plan == NULL or not same_words(call.key, signature.last_key.data(), slots + 1):
        find_plan(call, signature, device)
    cdef Plan plan = <Plan>call.plan
    call.scope.values, call.scope.axes = call.values, plan.axes.data()
    if not plan.checks.empty() and not (plan.has_pairs and pairs_agree(call.arrays.views.shape, plan)):
        check_extents(call, plan)
    if signature.elementwise:
        broadcast(&call.space, &call.arrays)
    if plan.allocates:
        allocate_outputs(call, signature, plan)
    call.arrays.device = device
    if signature.has_requirements:
        check_requirements(call, signature)

    cdef int64_t work
    cdef size_t form = 0
    if signature.elementwise:
        merge_axes(&call.space, &call.arrays, plan.lanes)
        work = call.space.size
        if call.space.vectorized and device != HOST:
            work = (work + plan.lanes - 1) // plan.lanes
        form = 8 * (call.space.rank - 1) + 4 * call.space.vectorized
    else:
        work = work_of(call, signature)
    if call.arrays.written:
        check_overlap(&call.arrays)
    set_geometry(call, signature, options, work)
    call.launch.shared_bytes = shared_bytes(call, plan) if plan.has_shared else 0
    form += 2 * options.checked + needs_u64(call, signature, options, work)
    if form >= plan.by_form.size() or plan.by_form[form] == NULL:
        add_variant(plan, form)
    call.variant = plan.by_form[form]
    return 0


cdef int find_plan(Call* call, Signature signature, int device) except -1:
    cdef size_t length = signature.slot_count + 1
    call.plan = signature.plans.find(call.key, length)
    if call.plan == NULL:
        plan = <Plan?>signature.plan(None if device == AHEAD else device, facts_of(call, signature))
        sort_slots(call, signature, plan)
        if not signature.elementwise:
            pair_extents(call, plan)
        call.plan = signature.plans.add(call.key, length, plan)
    memcpy(signature.last_key.data(), call.key, length * sizeof(uint64_t))
    signature.last_plan = call.plan
    return 0


cdef int add_variant(Plan plan, size_t form) except -1:
    cdef Variant variant = <Variant?>plan.variant(form & 1 != 0, form & 2 != 0, form & 4 != 0, form // 8 + 1)
    plan.by_form.resize(max(plan.by_form.size(), form + 1))
    if plan.by_form[form] == NULL:  # another thread may be using the one already here
        plan.variants.append(variant)
        plan.by_form[form] = <PyObject*>variant
    return 0


cdef int sort_slots(const Call* call, Signature signature, Plan plan) except -1:
    cdef SlotKind kind
    cdef int k
    allocated = {slot for slot, _ in plan.allocations}
    for k in range(<int>signature.slot_count):
        kind = signature.slots[k].kind
        if call.values[k].view != NULL or k in allocated:
            plan.array_slots.push_back(k)
        elif kind == LAYOUT or (kind != TENSOR and plan.codes[k] >= 0):
            plan.number_slots.push_back(k)
    return 0


cdef int pair_extents(const Call* call, Plan plan) except -1:
    """Where the key fixes every rank, each extent is at the same place in every call."""
    cdef ExtentCheck check
    for check in plan.checks:
        if check.other_slot < 0:
            return 0
        plan.pairs.push_back(WordPair(
            call.values[check.slot].view.shape + check.axis - call.arrays.views.shape,
            call.values[check.other_slot].view.shape + check.other_axis - call.arrays.views.shape,
        ))
    plan.has_pairs = True
    return 0


cdef int check_extents(const Call* call, Plan plan) except -1:
    cdef const ExtentCheck* check
    cdef int64_t got, expected
    cdef size_t k
    for k in range(plan.checks.size()):
        check = &plan.checks[k]
        got = call.values[check.slot].view.shape[check.axis]
        expected = check.other_axis
        if check.other_slot >= 0:
            expected = call.values[check.other_slot].view.shape[expected]
        if got != expected:
            refuse_extent(plan, k, got, expected)
    return 0


cdef int refuse_extent(Plan plan, size_t check, int64_t got, int64_t expected) except -1:
    raise plan.mismatch(check, got, expected)


cdef inline bint needs_u64(const Call* call, Signature signature, const Options* options, int64_t work) except -1:
    if is_small(call, work):
        return options.address == FORCE_U64
    return large_needs_u64(call, signature, options, work)


cdef bint large_needs_u64(const Call* call, Signature signature, const Options* options, int64_t work) except -1:
    cdef int64_t longest = work
    cdef size_t k
    for k in range(signature.slot_count):
        if call.values[k].view != NULL:
            longest = max(longest, call.values[k].view.size)
        elif signature.slots[k].kind == LAYOUT:
            longest = max(longest, (<LayoutValues>call.leaves[k]).length)
    if call.arrays.magnitude >> 31 == 0 and threads_fit_u32(&call.launch, longest):
        return options.address == FORCE_U64
    if options.address == FORCE_U32:
        refuse_u32(call, signature, longest)
    return True


cdef int refuse_u32(const Call* call, Signature signature, int64_t longest) except -1:
    cdef const View* view
    cdef size_t k
    cause = f"{signature.name}(): a length of {longest} plus {thread_count(&call.launch)} threads"
    for k in range(signature.slot_count):
        view = call.values[k].view
        if view != NULL and view.magnitude >> 31:
            cause = (
                f"{<object>view.label}, with shape {words_of(view.shape, view.rank)} "
                f"and strides {words_of(view.strides, view.rank)},"
            )
        elif signature.slots[k].kind == LAYOUT and (<LayoutValues>call.leaves[k]).magnitude >> 31:
            cause = <object>signature.slots[k].label
    raise OverflowError(f"{cause} does not fit the address type U32, whose limit is 2^31 - 1")


cdef int pack(Call* call, Signature signature, void* storage) except -1:
    cdef Packer packer
    cdef uint32_t cursors[GROUP_COUNT]
    cdef int d
    start_packing(&packer, &(<Variant>call.variant).layout, <char*>storage, cursors)
    if packer.layout.wide:
        pack_arrays(&packer, call, signature, True)
    else:
        pack_arrays(&packer, call, signature, False)
    pack_numbers(&packer, call, signature)
    if signature.elementwise:
        for d in range(1, call.space.rank):
            pack_divisor(&packer, call.space.shape[d], packer.layout.wide)
    return 0


cdef inline void pack_arrays(Packer* packer, Call* call, Signature signature, bint wide) noexcept:
    cdef const int* at = (<Plan>call.plan).array_slots.data()
    cdef void** params = <void**>(packer.out + packer.layout.size)
    cdef const View* view
    cdef const Slot* slot
    cdef int k
    call.launch.params = params
    for k in range(call.arrays.count):
        slot, view = &signature.slots[at[k]], call.values[at[k]].view
        params[k] = <void*>&view.pointer
        if slot.kind == ELEMENT:
            pack_buffer(
                packer, wide, view.span, call.space.size, call.space.rank, call.space.shape,
                call.space.strides + (view - call.arrays.views) * MAX_RANK,
            )
        elif slot.width == 1:
            pack_buffer(packer, wide, view.span, view.size, view.rank, view.shape, view.strides)
        else:
            pack_buffer(
                packer, wide, view.span // slot.width, view.size // slot.width, view.rank, view.shape, view.strides
            )
    params[call.arrays.count] = packer.out


cdef outputs_of(const Call* call, Signature signature):
    if len(signature.returned) == 1:
        return <object>call.leaves[<int>signature.returned[0]]
    return tuple([<object>call.leaves[<int>k] for k in signature.returned]) or None
