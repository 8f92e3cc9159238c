"""The hot path: arguments -> key -> plan -> checks -> geometry -> variant -> packed parameters.

Dtypes and ranks are never checked here: they are in the key, and a key gets a plan only if it is valid.
"""

from libc.stdint cimport INT64_MAX, uint32_t
from libc.string cimport memcpy

from .arguments cimport allocate_outputs, facts_of, read_arguments
from .arithmetic cimport add_overflows, mul_overflows
from .broadcast cimport broadcast, merge_axes
from .dtypes cimport GROUP_COUNT, U64
from .expression cimport Expression
from .geometry cimport evaluate_extents, set_block, set_cluster, set_grid, thread_count, threads_fit_u32
from .layout_values cimport LayoutValues, pack_layout
from .numbers cimport divisor_of, encode_number
from .overlap cimport check_overlap
from .packer cimport Packer, pack_buffer, pack_divisor, pack_scalar, start_packing
from .signature cimport DIVISOR, ELEMENT, LAYOUT, TENSOR, ExtentCheck, Plan, Slot, WordPair
from .table cimport same_words
from .view cimport AHEAD, HOST, NO_DEVICE, View, words_of


cdef int resolve(Call* call, Signature signature, const Options* options, bint ahead) except -1:
    cdef size_t slots = signature.slot_count
    cdef int64_t longest = read_arguments(call, signature)
    cdef int device = AHEAD if ahead else HOST if call.arrays.device == NO_DEVICE else call.arrays.device
    call.key[slots] = device
    call.plan = signature.last_plan
    if call.plan == NULL or not same_words(call.key, signature.last_key.data(), slots + 1):
        find_plan(call, signature, device)
    cdef Plan plan = <Plan>call.plan
    call.scope.values, call.scope.axes = call.values, plan.axes.data()
    if not (pairs_agree(call, plan) if plan.has_pairs else plan.checks.empty()):
        check_extents(call, plan)
    if signature.elementwise:
        broadcast(&call.space, &call.arrays)
    if plan.allocates:
        allocate_outputs(call, signature, plan)
    call.arrays.device = device
    if signature.has_requirements:
        check_requirements(call, signature)

    cdef int64_t work = 0
    cdef size_t form = 0
    if signature.elementwise:
        merge_axes(&call.space, &call.arrays, plan.lanes)
        work = call.space.size
        if call.space.vectorized and device != HOST:
            work = (work + plan.lanes - 1) // plan.lanes
        form = 8 * (call.space.rank - 1) + 4 * call.space.vectorized
    elif signature.over_slot >= 0 and call.values[signature.over_slot].view != NULL:
        work = call.values[signature.over_slot].view.size
    elif signature.over is not None:
        work = product_of(call, signature.over)
    if call.arrays.written:
        check_overlap(&call.arrays)
    set_geometry(call, signature, options, work)
    call.launch.shared_bytes = shared_bytes(call, plan) if plan.has_shared else 0
    form += 2 * options.checked + needs_u64(call, signature, options, max(longest, work))
    if form >= plan.by_form.size() or plan.by_form[form] == NULL:
        add_variant(plan, form)
    call.variant = plan.by_form[form]
    return 0


cdef int find_plan(Call* call, Signature signature, int device) except -1:
    cdef size_t length = signature.slot_count + 1
    call.plan = signature.plans.find(call.key, length)
    if call.plan == NULL:
        plan = <Plan?>signature.plan(device, facts_of(call, signature))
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


cdef inline bint pairs_agree(const Call* call, Plan plan) noexcept:
    cdef const WordPair* pair = plan.pairs.data()
    cdef const WordPair* end = pair + plan.pairs.size()
    cdef int64_t differences = 0
    while pair != end:
        differences |= call.arrays.views.shape[pair.first] ^ call.arrays.views.shape[pair.second]
        pair += 1
    return differences == 0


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


cdef int check_requirements(const Call* call, Signature signature) except -1:
    cdef Expression requirement
    for requirement in signature.requirements:
        if not requirement.evaluate(&call.scope):
            raise ValueError(f"{requirement.label} does not hold, with {requirement.shown_values(&call.scope)}")
    return 0


cdef inline int64_t extent_of(const Call* call, Expression expression) except -1:
    cdef int64_t extent = expression.evaluate(&call.scope)
    return extent if extent >= 0 else refuse_negative(call, expression, extent)


cdef int refuse_negative(const Call* call, Expression expression, int64_t extent) except -1:
    raise ValueError(
        f"{expression.label} is {extent}, but cannot be negative; {expression.shown_values(&call.scope)}"
    )


cdef int64_t product_of(const Call* call, tuple expressions) except -1:
    cdef int64_t product = 1
    cdef Py_ssize_t k
    for k in range(len(expressions)):
        if mul_overflows(product, extent_of(call, <Expression>expressions[k]), &product):
            raise OverflowError(f"{(<Expression>expressions[k]).label} takes the element count past 64 bits")
    return product


cdef inline int set_geometry(Call* call, Signature signature, const Options* options, int64_t work) except -1:
    cdef Launch* launch = &call.launch
    cdef int64_t extents[3]
    cdef int64_t cluster[3]
    cdef uint64_t threads
    evaluate_extents(&options.block, &call.scope, extents)
    set_block(launch, extents, signature.name)
    launch.cooperative = options.cooperative
    launch.cluster[0] = 0
    if options.has_cluster:
        evaluate_extents(&options.cluster, &call.scope, cluster)
    if options.has_grid:
        evaluate_extents(&options.grid, &call.scope, extents)
    elif signature.elementwise or signature.over is not None:
        threads = extents[0] * extents[1] * extents[2]
        extents[0] = extents[1] = extents[2] = 1
        if <uint64_t>work > threads:
            extents[0] = (work + threads - 1) // threads
        if options.has_cluster and cluster[0] > 0:
            extents[0] += (cluster[0] - extents[0] % cluster[0]) % cluster[0]
    else:
        refuse_no_geometry(signature)
    set_grid(launch, extents, signature.name)
    if options.has_cluster:
        set_cluster(launch, cluster, signature.name)
    if work == 0 and (signature.elementwise or signature.over is not None):
        launch.grid[0] = 0
    return 0


cdef int refuse_no_geometry(Signature signature) except -1:
    raise TypeError(f"{signature.name}() has no geometry: give it over= or grid=, or call it as k[grid, block]")


cdef int64_t shared_bytes(const Call* call, Plan plan) except -1:
    cdef int64_t total = 0, size = 0, row_bytes, alignment
    for rows, row_bytes, alignment in plan.shared:
        if (
            add_overflows(total, (alignment - total % alignment) % alignment, &total)
            or mul_overflows(extent_of(call, <Expression>rows), row_bytes, &size)
            or add_overflows(total, size, &total)
        ):
            return INT64_MAX
    return total


cdef inline bint needs_u64(const Call* call, Signature signature, const Options* options, int64_t longest) except -1:
    cdef uint64_t magnitude = 0
    cdef size_t k
    cdef const View* view = call.arrays.views
    cdef const View* end = view + call.arrays.count
    while view != end:
        magnitude |= view.magnitude
        longest = max(longest, view.size)
        view += 1
    if signature.has_layouts:
        for k in range(signature.slot_count):
            if signature.slots[k].kind == LAYOUT:
                magnitude |= (<LayoutValues>call.leaves[k]).magnitude
    if magnitude >> 31 == 0 and threads_fit_u32(&call.launch, longest):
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
    cdef const Slot* slot
    cdef const Value* value
    cdef const View* view
    cdef const int* codes = (<Plan>call.plan).codes.data()
    cdef uint64_t bits[2]
    cdef size_t k
    cdef int d
    start_packing(&packer, &(<Variant>call.variant).layout, <char*>storage, cursors)
    cdef void** params = <void**>(packer.out + packer.layout.size)
    call.launch.params = params
    cdef const Slot* slots = signature.slots.data()
    cdef const Value* values = call.values
    for k in range(signature.slot_count):
        slot, value = &slots[k], &values[k]
        view = value.view
        if view != NULL:
            params[0] = <void*>&view.pointer
            params += 1
            if slot.kind == ELEMENT:
                pack_buffer(
                    &packer, view.span, call.space.size, call.space.rank, call.space.shape,
                    call.space.strides + (view - call.arrays.views) * MAX_RANK,
                )
            elif slot.width == 1:
                pack_buffer(&packer, view.span, view.size, view.rank, view.shape, view.strides)
            else:
                pack_buffer(
                    &packer, view.span // slot.width, view.size // slot.width,
                    view.rank, view.shape, view.strides,
                )
        elif slot.kind == DIVISOR:
            pack_divisor(&packer, divisor_of(&value.number, codes[k], <object>slot.label), codes[k] == U64)
        elif slot.kind == LAYOUT:
            pack_layout(&packer, <LayoutValues>call.leaves[k])
        elif slot.kind != TENSOR and codes[k] >= 0:
            encode_number(&value.number, codes[k], bits, <object>slot.label)
            pack_scalar(&packer, codes[k], bits)
    if signature.elementwise:
        for d in range(1, call.space.rank):
            pack_divisor(&packer, call.space.shape[d], packer.layout.wide)
    params[0] = storage
    return 0


cdef outputs_of(const Call* call, Signature signature):
    if len(signature.returned) == 1:
        return <object>call.leaves[<int>signature.returned[0]]
    return tuple([<object>call.leaves[<int>k] for k in signature.returned]) or None
