"""Barriers and warp operations. include/cubepack/ptx/warps.h has the functions that they call."""

from ..operation import Op, handles

_VOTES = {"ballot": "yes", "all": "yes == vote.present", "any": "yes != 0", "uni": "vote.same == vote.present"}


@handles("bar barrier")
def _barrier(op: Op) -> str:
    op.function.needs.fibers = True
    op.ignore("cta|aligned")
    if op.take("cluster"):
        op.ignore("release|acquire|relaxed")
        op.function.needs.barrier = True
        return f"{'arrive_in' if op.need('arrive wait') == 'arrive' else 'wait_for'}_cluster(t, {op.site});"
    if op.take("warp"):
        op.need("sync")
        return f"sync_warp(t, {op.get(op.operands(1)[0], 'u32')}, {op.site});"
    action, op.function.needs.barrier = op.need("sync arrive red"), True
    if action == "red":
        _, name, *threads, vote = op.operands(3, 4)
    else:
        name, *threads = op.operands(2 if action == "arrive" else 1, 2)
    which = f"t, {op.get(name, 'u32')}, {op.get(threads[0] if threads else 0, 'u32')}"
    if action != "red":
        return f"barrier({which}, {int(action == 'sync')}, false, {op.site});"
    reduction, predicate = op.need("popc and or"), op.get(vote, "pred")
    count = f"barrier({which}, true, {'!' * (reduction == 'and')}{predicate}, {op.site})"
    return f"u32 votes = {count};" + op.result({"popc": "votes", "and": "!votes", "or": "!!votes"}[reduction], "u32")


def _members(op: Op, count: int) -> str:
    """The first arguments of a warp operation, whose last operand is its mask."""
    op.need("sync")
    op.function.needs.fibers = True
    return f"t, {op.get(op.operands(count)[-1], 'u32')}, {op.site}"


@handles("shfl", "b32")
def _shuffle(op: Op) -> str:
    members, (value, lane, limits, _) = _members(op, 5), op.sources(4)
    call = f"shuffle({members}, Shuffle::{op.need('up down bfly idx')}, {value}, {lane}, {limits})"
    return f"Shuffled shuffled = {call};" + op.results("shuffled.value", "shuffled.in_range")


@handles("vote", "pred b32")
def _vote(op: Op) -> str:
    members = _members(op, 3)
    code = f"bool own = {op.get(op.args[1], 'pred')}; Match vote = ballot({members}, own);"
    return code + "u32 yes = own ? vote.same : vote.present & ~vote.same;" + op.result(_VOTES[op.need(_VOTES)])


@handles("match", "b32 b64")
def _match(op: Op) -> str:
    code = f"Match found = match({_members(op, 3)}, {op.get(op.args[1])}); bool all = found.same == found.present;"
    return code + op.results("found.same" if op.need("any all") == "any" else "all ? found.same : 0", "all", "b32")


@handles("redux", "s32 u32 b32")
def _reduce(op: Op) -> str:
    members, action = _members(op, 3), op.need("add min max and or xor")
    kind = "s32" if op.type == "s32" else "u32"
    return f"u32 total = reduce<{kind}, lanes_{action}>({members}, {op.get(op.args[1])});" + op.result("total")


@handles("elect")
def _elect(op: Op) -> str:
    code = f"u32 leader = __builtin_ctz(ballot({_members(op, 2)}, true).present);"
    return code + op.results("leader", "leader == t.lane", "b32")


@handles("activemask", "b32")
def _active_mask(op: Op) -> str:
    return f"u32 lanes = {op.function.step(op.index)}" + op.put(op.operands(1)[0], "lanes")


@handles("nanosleep", "u32")
def _sleep(op: Op) -> str:
    op.function.needs.fibers = True
    return "yield(t);"
