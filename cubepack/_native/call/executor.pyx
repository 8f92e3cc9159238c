"""The one path of every generated kernel's call: read, find the recipe, check, pick the variant, pack.

Dtypes and ranks are never checked here: they are in the key, and only a valid key gets a recipe.
Each argument is read once, since reading may run the user's code. Uncommon work is a call out of the loop.
"""

from cpython.object cimport PyObject
from libc.stdint cimport INT64_MAX, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from ..arrays.group cimport allocate
from ..arrays.overlap cimport check_overlap
from ..arrays.view cimport AHEAD, HOST, NO_DEVICE, SMALL, View
from ..launch.executable cimport Launch, is_empty
from ..launch.expression cimport Expression, Value, axis_value, extent_of
from ..launch.geometry cimport (
    BOUND_STEP,
    bounded_thread_count,
    evaluate_extents,
    launch_bound,
    set_block,
    set_cluster,
    set_grid,
    threads_fit_u32,
)
from ..launch.observer cimport observer
from ..launch.tensor_maps cimport MapSpec, MapWriter, PackedMap, write_map
from ..values.arithmetic cimport add_overflows, alloca, divisor_shift, likely, mul_overflows, unlikely
from ..values.dtypes cimport F32, U64
from ..values.layout_values cimport LayoutValues, write_layout
from ..values.limits cimport MAX_RANK
from ..values.numbers cimport divisor_of, encode_any_number, encode_plain_float
from ..values.packer cimport fill_buffer, word_t, write_divisor, write_scalar
from .arguments cimport facts_of, read_arguments
from .existing cimport ExistingVariant, pack_arguments
from .frame cimport EXACT_BOUND, FORCE_U32, FORCE_U64, ROUNDED_BOUND, Block
from .outputs cimport allocate_outputs
from .recipe cimport (
    AS_ARGUMENTS,
    AS_DIVISOR,
    AS_IT_IS,
    AS_LAYOUT,
    AS_MAPS,
    AS_SCALAR,
    AS_WALKED,
    BOUND_SHIFT,
    CHECKED,
    ONE_AXIS,
    PDL,
    SHORT_INFO,
    WALK_SHIFT,
    WARP_BITS,
    WIDE,
    BufferStep,
    ComputedAxis,
    ExtentRun,
    MapStep,
    NumberStep,
    Recipe,
    SharedArray,
    Substitute,
    Variant,
    view_at,
)
from .refusals cimport refuse_extent, refuse_no_geometry, refuse_requirement, refuse_u32
from .signature cimport LAYOUT
from .steering cimport CallObserver, Steering
from .walks cimport Walk

cdef enum:
    WARP = BOUND_STEP >> WARP_BITS  # threads


cdef int execute(Call* call, Signature signature, const Options* options, bint ahead) except -1:
    if unlikely(observer != NULL):
        tell_observer(call, signature, options)
    read_arguments(call, signature)
    cdef int device = call.arrays.device
    if unlikely(ahead or device == NO_DEVICE):
        device = AHEAD if ahead else HOST
    if unlikely(options.steering != NULL):
        return (<Steering>options.steering).steer(call, signature, options, device)
    return plan(call, signature, options, device)


cdef int plan_call(Call* call, Signature signature, const Options* options, int device) except -1:
    return plan(call, signature, options, device)


cdef inline int plan(Call* call, Signature signature, const Options* options, int device) except -1:
    cdef PyObject* recipe = signature.latest  # Cython lends a local without counting a reference
    if unlikely(recipe == NULL or not has_key(call, <Recipe>recipe, signature.slot_count, device)):
        recipe = signature.latest = recipe_for(call, signature, device)
    call.recipe, call.scope.axes = recipe, (<Recipe>recipe).axes.data()

    check_extents(call, <Recipe>recipe)
    if unlikely(not (<Recipe>recipe).outputs.empty()):
        allocate_outputs(call, signature, <Recipe>recipe)
    call.arrays.device = device
    if unlikely(signature.has_requirements):
        check_requirements(call, signature)
    cdef PyObject* walk = <PyObject*>signature.walk
    cdef int64_t work = (<Walk>walk).measure(call, (<Recipe>recipe).lanes)
    check_overlap(&call.arrays)
    cdef Block varying
    cdef const Block* block = &options.known_block
    if unlikely(not block.threads):
        block = find_block(call, signature, options, &varying)
    cdef size_t form = set_geometry(call, signature, options, block, work, (<Walk>walk).covers_work)
    call.launch.shared_bytes = 0 if likely((<Recipe>recipe).shared.empty()) else shared_bytes(call, <Recipe>recipe)

    form |= block.form | call.walk_form << WALK_SHIFT
    if unlikely(options.bound == EXACT_BOUND):
        form = with_exact_bound(form, (block.threads - 1) // WARP)
    cdef PyObject* variant
    if unlikely(form >= (<Recipe>recipe).by_form.size()) or unlikely((<Recipe>recipe).by_form[form] == NULL):
        variant = new_or_substitute(call, <Recipe>recipe, <Walk>walk, form, options.bound == EXACT_BOUND)
    else:
        variant = (<Recipe>recipe).by_form[form]
    call.variant = variant
    return pack(call, signature, <Variant>variant)


cdef int tell_observer(const Call* call, Signature signature, const Options* options) except -1:
    cdef CallObserver held = <CallObserver?>observer  # another thread may end the export meanwhile
    return held.see(call, signature, options)


cdef PyObject* recipe_for(const Call* call, Signature signature, int64_t device) except NULL:
    cdef size_t k, length = signature.slot_count + 1
    cdef uint64_t* key = <uint64_t*>alloca(8 * length)
    for k in range(signature.slot_count):
        key[k] = call.values[k].key
    key[length - 1] = device
    cdef PyObject* known = signature.recipes.find(key, length)
    if known != NULL:
        return known
    recipe = <Recipe?>signature.recipe(None if device == AHEAD else device, facts_of(call, signature))
    recipe.key.assign(key, key + length)
    return signature.recipes.add(key, length, recipe)


cdef inline size_t with_exact_bound(size_t form, size_t last_warp) noexcept:
    return (form | last_warp >> WARP_BITS << BOUND_SHIFT) << WARP_BITS | last_warp & ((1 << WARP_BITS) - 1)


cdef PyObject* new_or_substitute(Call* call, Recipe recipe, Walk walk, size_t form, bint exact_bound) except NULL:
    if form >= recipe.substitutes.size() or recipe.substitutes[form].variant == NULL:
        add_variant(recipe, form, exact_bound)
    if recipe.by_form[form] != NULL:
        return recipe.by_form[form]
    walk.refit(call, recipe.substitutes[form].walk_form, recipe.lanes)
    return recipe.substitutes[form].variant


cdef int add_variant(Recipe recipe, size_t form, bint exact_bound) except -1:
    cdef size_t walk_form, bits = form >> WARP_BITS if exact_bound else form
    cdef size_t steps = (bits & ((1 << WALK_SHIFT) - 1)) >> BOUND_SHIFT
    cdef Variant variant
    if exact_bound:
        threads = steps * BOUND_STEP + ((form & ((1 << WARP_BITS) - 1)) + 1) * WARP
    else:
        threads = (steps + 1) * BOUND_STEP if steps else None
    variant, walk_form = recipe.choose(
        bits & WIDE != 0, bits & CHECKED != 0, threads, bits & ONE_AXIS != 0, bits >> WALK_SHIFT, bits & PDL != 0
    )
    recipe.kept.append(variant)
    recipe.by_form.resize(max(recipe.by_form.size(), form + 1))
    if walk_form != bits >> WALK_SHIFT:
        recipe.substitutes.resize(recipe.by_form.size())
        recipe.substitutes[form] = Substitute(<PyObject*>variant, walk_form)
    elif recipe.by_form[form] == NULL:  # another thread may be using the one already here
        recipe.by_form[form] = <PyObject*>variant
    return 0


cdef inline int check_extents(const Call* call, Recipe recipe) except -1:
    cdef const ExtentRun* run = recipe.runs.data()
    cdef const ExtentRun* end = run + recipe.runs.size()
    cdef const int64_t* got
    cdef const int64_t* expected
    while run != end:
        got = view_at(call.values, run.got_value).shape + run.got_axis
        if likely(run.expected_value >= 0):
            expected = view_at(call.values, run.expected_value).shape + run.expected_axis
        else:
            expected = &run.expected_axis
        if unlikely(got[0] != expected[0] or got[run.more] != expected[run.more]):
            return refuse_extent(call, recipe)
        run += 1
    return 0


cdef int check_requirements(const Call* call, Signature signature) except -1:
    cdef ComputedAxis computed
    cdef int64_t expected
    for computed in (<Recipe>call.recipe).computed:
        expected = extent_of(<Expression>computed.expression, &call.scope)
        if computed.axis >= 0 and axis_value(&call.scope, computed.axis) != expected:
            raise (<Recipe>call.recipe).miscomputed(computed.axis, axis_value(&call.scope, computed.axis), expected)
    for requirement in signature.requirements:
        if not (<Expression>requirement).evaluate(&call.scope):
            refuse_requirement(call, <Expression>requirement)
    return 0


cdef const Block* find_block(Call* call, Signature signature, const Options* options, Block* block) except NULL:
    """Checks the block. It is kept in the options for later calls, unless it varies."""
    cdef int64_t extents[3]
    cdef PyObject* name = <PyObject*>signature.name
    evaluate_extents(&options.block, &call.scope, extents)
    set_block(&call.launch, extents, <object>name)
    if not options.block.varies:
        block = <Block*>&options.known_block
    block.extents[0], block.extents[1], block.extents[2] = extents[0], extents[1], extents[2]
    block.threads = extents[0] * extents[1] * extents[2]
    block.shift = -1 if block.threads & (block.threads - 1) else <int>divisor_shift(block.threads)
    block.one_axis = ONE_AXIS * (extents[1] | extents[2] == 1)
    block.form = options.form | WIDE * (options.address == FORCE_U64)
    if options.bound == ROUNDED_BOUND:
        block.form |= (launch_bound(block.threads) // BOUND_STEP - 1) << BOUND_SHIFT
    return block


cdef inline int64_t set_geometry(
    Call* call, Signature signature, const Options* options, const Block* block, int64_t work, bint covers_work
) except -1:
    """Returns the bits of the variant's form that the grid and the arrays' sizes decide."""
    cdef Launch* launch = &call.launch
    cdef int64_t grid[3]
    cdef int64_t cluster[3]
    cdef uint64_t threads  # exact or more, while it is small
    cdef int64_t form = 0
    cdef PyObject* name = <PyObject*>signature.name
    memcpy(launch.block, block.extents, sizeof(launch.block))
    launch.cooperative, launch.pdl = options.cooperative, options.pdl
    launch.cluster[0] = 0
    if likely(covers_work and not options.has_grid | options.has_cluster):
        threads = <uint64_t>work + block.threads - 1
        grid[0] = threads >> block.shift if likely(block.shift >= 0) else threads // block.threads
        grid[1] = grid[2] = 1
        set_grid(launch, grid, <object>name)
        form = block.one_axis if call.arrays.device != HOST else 0
    else:
        if unlikely(options.has_cluster):
            evaluate_extents(&options.cluster, &call.scope, cluster)
        if likely(options.has_grid):
            evaluate_extents(&options.grid, &call.scope, grid)
        elif covers_work:
            grid[0], grid[1], grid[2] = (<uint64_t>work + block.threads - 1) // block.threads, 1, 1
            if cluster[0] > 0:
                grid[0] += (cluster[0] - grid[0] % cluster[0]) % cluster[0]
        else:
            return refuse_no_geometry(signature)
        set_grid(launch, grid, <object>name)
        if unlikely(options.has_cluster):
            set_cluster(launch, cluster, <object>name)
        if covers_work:
            launch.grid[0] *= work != 0
            form = block.one_axis if call.arrays.device != HOST and grid[1] | grid[2] == 1 else 0
        threads = bounded_thread_count(launch) | work
    if likely((call.arrays.magnitude | threads) < SMALL):
        return form
    return form | WIDE * needs_u64(call, signature, options, work)


cdef int64_t shared_bytes(const Call* call, Recipe recipe) except -1:
    cdef int64_t total = 0, size = 0
    cdef SharedArray array
    for array in recipe.shared:
        if (
            add_overflows(total, (array.alignment - total % array.alignment) % array.alignment, &total)
            or mul_overflows(extent_of(<Expression>array.rows, &call.scope), array.row_bytes, &size)
            or add_overflows(total, size, &total)
        ):
            return INT64_MAX
    return total


cdef bint needs_u64(const Call* call, Signature signature, const Options* options, int64_t work) except -1:
    cdef int64_t longest = work
    cdef size_t k
    for k in range(signature.slot_count):
        if call.values[k].view != NULL:
            longest = max(longest, call.values[k].view.size)
        elif signature.slots[k].kind == LAYOUT:
            longest = max(longest, (<LayoutValues>call.leaves[k]).length)
    if call.arrays.magnitude >> 31 == 0 and threads_fit_u32(&call.launch, longest):
        return False
    if options.address == FORCE_U32:
        refuse_u32(call, signature, longest)
    return True


cdef inline int pack(Call* call, Signature signature, Variant variant) except -1:
    cdef char* info = <char*>call.room
    if likely(variant.size <= SHORT_INFO):  # a fixed size needs no call
        memcpy(info, variant.blank.data(), SHORT_INFO)
    else:
        if unlikely(variant.size > sizeof(call.room)):
            call.spill = allocate(variant.size)
            info = <char*>call.spill
        memcpy(info, variant.blank.data(), variant.size)
    call.info = info
    if unlikely(variant.wide):
        pack_buffers(call, variant, <uint64_t*>info)
    else:
        pack_buffers(call, variant, <uint32_t*>info)
    return pack_numbers(call, signature, variant, info)


cdef inline void pack_buffers(Call* call, Variant variant, word_t* info) noexcept:
    cdef const BufferStep* step = variant.buffers.data()
    cdef const BufferStep* end = step + variant.buffers.size()
    cdef void** param = call.launch.params
    param[variant.buffer_count] = info
    cdef const Value* values = call.values
    cdef const View* view
    while step != end:
        view = view_at(values, step.value)
        param[0] = <void*>&view.pointer
        if likely(step.form == AS_IT_IS):
            fill_buffer(info, &step.place, view.span, view.size, view.rank, view.shape, view.strides)
        elif step.form == AS_WALKED:
            fill_buffer(
                info, &step.place, view.span, call.space.size, call.space.rank, call.space.shape,
                call.space.strides + (view - call.arrays.views) * MAX_RANK,
            )
        else:
            fill_buffer(
                info, &step.place, view.span >> step.width_shift, view.size >> step.width_shift,
                view.rank, view.shape, view.strides,
            )
        step, param = step + 1, param + 1


cdef inline int pack_scalar(
    const Call* call, Signature signature, const NumberStep* step, int code, char* info
) except -1:
    cdef uint64_t bits[2]
    if unlikely(not encode_plain_float(&call.values[step.slot].number, code, bits)):
        encode_any_number(&call.values[step.slot].number, code, bits, <object>signature.slots[step.slot].label)
    write_scalar(info + step.at, code, bits)
    return 0


cdef int pack_maps(Call* call, Signature signature, Variant variant) except -1:
    cdef PackedMap* packed = <PackedMap*>(<char*>call + signature.frame.maps)
    cdef const MapStep* step
    cdef const View* view
    cdef size_t k
    for k in range(variant.maps.size()):
        step = &variant.maps[k]
        view = call.values[step.slot].view
        call.launch.params[step.position] = packed + k
        if unlikely(view.size == 0) and is_empty(&call.launch):  # no map can be empty, but nothing will read this one
            memset(packed + k, 0, sizeof(PackedMap))
        else:
            write_map(<MapWriter>step.writer, <MapSpec>step.spec, view, call.arrays.device, packed + k)
    return 0


cdef inline int pack_numbers(Call* call, Signature signature, Variant variant, char* info) except -1:
    cdef const NumberStep* step = variant.numbers.data()
    cdef const NumberStep* end = step + variant.numbers.size()
    cdef PyObject* label
    cdef uint64_t bits[2]
    while step != end:
        if likely(step.form == AS_SCALAR):
            if likely(step.code == F32):  # the same, with the type's cases folded away
                pack_scalar(call, signature, step, F32, info)
            else:
                pack_scalar(call, signature, step, step.code, info)
        elif step.form == AS_LAYOUT:
            write_layout(info + step.at, info + step.shift_at, <LayoutValues>call.leaves[step.slot], variant.wide)
        elif step.form == AS_ARGUMENTS:
            pack_arguments(call, <ExistingVariant>variant, info)
        elif step.form == AS_MAPS:
            pack_maps(call, signature, variant)
        else:
            if step.form == AS_DIVISOR:
                label = signature.slots[step.slot].label
                bits[0] = divisor_of(&call.values[step.slot].number, step.code, <object>label)
            else:
                bits[0] = call.space.shape[step.slot]
            write_divisor(info + step.at, info + step.shift_at, bits[0], step.code == U64)
        step += 1
    return 0
