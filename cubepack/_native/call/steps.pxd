# The steps of a call that its general path and its shortcut share.
from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint64_t

from .call cimport Call, Options
from ..values.dtypes cimport U64
from ..launch.executable cimport Launch
from ..launch.geometry cimport bounded_thread_count, evaluate_extents, set_block, set_cluster, set_grid
from ..values.layout_values cimport LayoutValues, pack_layout
from ..values.numbers cimport Number, divisor_of, encode_number
from ..values.packer cimport Packer, pack_divisor, pack_scalar
from .signature cimport DIVISOR, LAYOUT, Plan, Signature, SlotKind, WordPair
from ..arrays.view cimport SMALL


cdef int check_requirements(const Call* call, Signature signature) except -1
cdef int64_t count_over(const Call* call, Signature signature) except -1
cdef int64_t shared_bytes(const Call* call, Plan plan) except -1
cdef int refuse_no_geometry(Signature signature) except -1


cdef inline bint pairs_agree(const int64_t* words, Plan plan) noexcept:
    cdef const WordPair* pair = plan.pairs.data()
    cdef const WordPair* end = pair + plan.pairs.size()
    cdef int64_t differences = 0
    while pair != end:
        differences |= words[pair.first] ^ words[pair.second]
        pair += 1
    return differences == 0


cdef inline int64_t work_of(const Call* call, Signature signature) except -1:
    """The elements that over= covers, or 0 without it."""
    if signature.over_slot >= 0 and call.values[signature.over_slot].view != NULL:
        return call.values[signature.over_slot].view.size
    return 0 if signature.over is None else count_over(call, signature)


cdef inline bint is_small(const Call* call, int64_t work) noexcept:
    """If so, the call surely fits the address type U32."""
    return (call.arrays.magnitude | work | bounded_thread_count(&call.launch)) < SMALL


cdef inline int set_geometry(Call* call, Signature signature, const Options* options, int64_t work) except -1:
    cdef Launch* launch = &call.launch
    cdef int64_t extents[3]
    cdef int64_t cluster[3]
    cdef uint64_t threads
    cdef PyObject* name = <PyObject*>signature.name  # Cython lends a local without counting a reference
    evaluate_extents(&options.block, &call.scope, extents)
    set_block(launch, extents, <object>name)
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
    set_grid(launch, extents, <object>name)
    if options.has_cluster:
        set_cluster(launch, cluster, <object>name)
    if work == 0 and (signature.elementwise or signature.over is not None):
        launch.grid[0] = 0
    return 0


cdef inline int pack_numbers(Packer* packer, const Call* call, Signature signature) except -1:
    cdef const int* at = (<Plan>call.plan).number_slots.data()
    cdef const int* end = at + (<Plan>call.plan).number_slots.size()
    cdef const Number* number
    cdef PyObject* label
    cdef SlotKind kind
    cdef uint64_t bits[2]
    cdef int code
    while at != end:
        kind, label = signature.slots[at[0]].kind, signature.slots[at[0]].label
        number, code = &call.values[at[0]].number, (<Plan>call.plan).codes[at[0]]
        if kind == DIVISOR:
            pack_divisor(packer, divisor_of(number, code, <object>label), code == U64)
        elif kind == LAYOUT:
            pack_layout(packer, <LayoutValues>call.leaves[at[0]])
        else:
            encode_number(number, code, bits, <object>label)
            pack_scalar(packer, code, bits)
        at += 1
    return 0
