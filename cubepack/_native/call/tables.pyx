"""Sharing launches among the members of a `foreach` call. Such a launch has one parameter, a table of u64:

    [rows]  [row 0] [row 1] ...  [Info] [Info] ...  [zeros]
    row:    [its first block | where its Info starts << 32]  [its length]  [a pointer for each buffer]

Members with one plan share an Info, whose lengths the kernel does not read. include/cubepack/foreach.h reads it.
"""

from cpython.tuple cimport PyTuple_GET_ITEM
from libc.stdint cimport uint64_t
from libc.string cimport memcmp, memcpy, memset
from libcpp.vector cimport vector

from ..arrays.group cimport Arrays, announce_writes
from ..arrays.view cimport View
from ..launch.executable cimport Executable, Launch, block_size, ready_for, submit
from ..values.arithmetic cimport alloca, likely
from ..values.limits cimport MAX_GRID_X
from .members cimport Member, MemberPlan, arrays_of
from .recipe cimport Variant

cdef enum:
    ELEMENTS_PER_THREAD = 16  # as in foreach.h

# The members of one launch.
cdef struct Group:
    int first, last, count
    int plan  # that of its last member
    size_t words, capacity  # the words that its table has so far, and the most that it may have
    uint64_t blocks, share  # a block has `share` elements
    bint scattered  # its members are not neighbours, so neither are their views


cdef int launch_members(Members members) except -1:
    cdef vector[Group] groups
    cdef size_t k
    form_groups(members, groups)
    loaded = [load(members, &groups[k]) for k in range(groups.size())]
    for k in range(groups.size()):
        if is_alone(members, &groups[k]):
            launch_alone(members, &members.members[groups[k].first], <Executable>loaded[k])
        else:
            launch_table(members, &groups[k], <Executable>loaded[k])
    return 0


cdef int form_groups(Members members, vector[Group]& groups) except -1:
    """Members may change places only within a stage, which ends where one must wait for another in it."""
    cdef vector[size_t] growing  # at most one group of each kind
    cdef Member* member = members.members.data()
    cdef const MemberPlan* plan
    cdef int k, stage = 0
    cdef size_t at
    for k in range(<int>members.members.size()):
        if member[k].after >= stage:
            stage = k
            growing.clear()
        plan, at = &members.plans[member[k].plan], 0
        while at < growing.size() and not go_together(&members.plans[groups[growing[at]].plan], plan):
            at += 1
        if likely(at < growing.size() and join(&groups[growing[at]], member, k, plan)):
            continue
        groups.push_back(Group(k, k, 0, -1, 1, 0, 0, block_size(&plan.launch) * ELEMENTS_PER_THREAD, False))
        if plan.tables == NULL:
            groups.back().count, groups.back().plan = 1, member[k].plan
            continue
        groups.back().capacity = (<Variant>PyTuple_GET_ITEM(<object>plan.tables, 1)).size // 8
        join(&groups.back(), member, k, plan)
        growing.resize(max(growing.size(), at + 1))
        growing[at] = groups.size() - 1
    return 0


cdef inline bint go_together(const MemberPlan* a, const MemberPlan* b) noexcept:
    """The same code, on the same stream, in the same blocks."""
    return a == b or (
        a.tables == b.tables and a.arrays.reader == b.arrays.reader and a.arrays.mixed == b.arrays.mixed
        and memcmp(a.launch.block, b.launch.block, sizeof(a.launch.block)) == 0
    )


cdef inline uint64_t blocks_of(const Member* member, uint64_t share) noexcept:
    return 1 if <uint64_t>member.length <= share else (member.length + share - 1) // share


cdef inline bint join(Group* group, Member* members, int k, const MemberPlan* plan) noexcept:
    """False if it is full. An empty one never is: the member would fit a launch of its own."""
    cdef size_t words = group.words + 2 + plan.buffers + (plan.info_words if members[k].plan != group.plan else 0)
    cdef uint64_t blocks = group.blocks + blocks_of(members + k, group.share)
    if group.count:
        if words > group.capacity or blocks > MAX_GRID_X:
            return False
        members[group.last].next = k
        group.scattered |= k != group.last + 1
    group.last, group.plan, group.words, group.blocks = k, members[k].plan, words, blocks
    group.count += 1
    return True


cdef inline bint is_alone(Members members, const Group* group) noexcept:
    return group.count == 1 and members.members[group.first].own_plan


cdef Variant table_of(Members members, const Group* group):
    cdef tuple tables = <tuple>members.plans[group.plan].tables
    return <Variant>tables[8 * group.words > (<Variant>tables[0]).size]


cdef Executable load(Members members, const Group* group):
    cdef const MemberPlan* plan = &members.plans[group.plan]
    cdef Variant variant = <Variant>plan.variant if is_alone(members, group) else table_of(members, group)
    if variant.executable is None:
        variant.load()
    executable = variant.executable
    ready_for(executable, &plan.launch)
    return executable


cdef int launch_alone(Members members, const Member* member, Executable executable) except -1:
    cdef const MemberPlan* plan = &members.plans[member.plan]
    cdef Launch launch = plan.launch
    cdef size_t k
    launch.params = <void**>alloca((plan.buffers + 1) * sizeof(void*))
    for k in range(plan.buffers + 1):
        launch.params[k] = &members.words[plan.start + k]
    return submit(executable, &launch, &plan.arrays)


cdef int launch_table(Members members, const Group* group, Executable executable) except -1:
    cdef size_t size = table_of(members, group).size
    cdef void* table = alloca(size)
    cdef Launch launch = members.plans[group.plan].launch
    cdef Arrays arrays = arrays_of(members, &members.members[group.first])
    cdef vector[View] gathered
    write_table(members, group, <uint64_t*>table)
    memset(<uint64_t*>table + group.words, 0, size - 8 * group.words)
    launch.params = &table
    launch.grid[0], launch.grid[1], launch.grid[2] = group.blocks, 1, 1
    arrays.count, arrays.written = arrays.count * group.count, arrays.written * group.count
    if group.scattered or arrays.mixed:
        gather_views(members, group, gathered, &arrays)
    if arrays.unstable:
        announce_members(members, group)
        arrays.unstable = False
    return submit(executable, &launch, &arrays)


cdef int announce_members(Members members, const Group* group) except -1:
    """One by one, since autograd must not take one member's outputs to depend on another's inputs."""
    cdef Arrays arrays
    cdef int k = group.first
    while k >= 0:
        arrays = arrays_of(members, &members.members[k])
        announce_writes(&arrays)
        k = members.members[k].next
    return 0


cdef int gather_views(Members members, const Group* group, vector[View]& gathered, Arrays* arrays) except -1:
    cdef const Member* member
    cdef int k = group.first
    while k >= 0:
        member = &members.members[k]
        gathered.insert(gathered.end(), member.views, member.views + members.plans[member.plan].arrays.count)
        arrays.unstable |= members.plans[member.plan].arrays.unstable
        k = member.next
    arrays.views = gathered.data()
    return 0


cdef void write_table(Members members, const Group* group, uint64_t* table) noexcept:
    cdef const MemberPlan* plan = &members.plans[group.plan]
    cdef const Member* member
    cdef const uint64_t* packed = NULL
    cdef size_t b, buffers = plan.buffers, info = 0, free = 1 + group.count * (2 + buffers)
    cdef uint64_t* row = table + 1
    cdef uint64_t block = 0
    cdef int k = group.first, last_plan = -1
    table[0] = group.count
    while k >= 0:
        member = &members.members[k]
        if member.plan != last_plan:
            last_plan, packed = member.plan, &members.words[members.plans[member.plan].start]
            memcpy(table + free, packed + buffers, 8 * plan.info_words)
            info, free = free, free + plan.info_words
        row[0], row[1] = block | <uint64_t>info << 32, member.length
        if member.own_plan:
            memcpy(row + 2, packed, 8 * buffers)
        else:
            for b in range(buffers):
                row[2 + b] = <size_t>member.views[b].pointer
        block += blocks_of(member, group.share)
        row, k = row + 2 + buffers, member.next
