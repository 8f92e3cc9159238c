"""`mbarrier`. include/cubepack/ptx/mbarriers.h has the functions that it calls."""

from ..operation import Op, handles
from .memory import host_address, take_space

_UPDATES = {
    "init": "initialize_barrier({0}, {1}, {2});",
    "inval": "invalidate_barrier({0}, {2});",
    "expect_tx": "count_bytes({0}, {1}, 0, {2});",
    "complete_tx": "count_bytes({0}, 0, {1}, {2});",
}


@handles("mbarrier", "b64")
def _mbarrier(op: Op) -> str:
    action = op.need([*_UPDATES, "arrive", "arrive_drop", "test_wait", "try_wait", "pending_count"])
    if action == "pending_count":
        return op.result(op.sources(1)[0], "u32")
    op.function.needs.use_backlog()
    op.ignore("release|acquire|relaxed|cta|cluster")
    space = take_space(op)
    if action in _UPDATES:
        address, *amount = op.operands(1 if action == "inval" else 2)
        count = op.get(amount[0], "u32") if amount else ""
        return _UPDATES[action].format(f"t, {host_address(op, address, space)}", count, op.site)
    if action.startswith("arrive"):
        expects = op.take("expect_tx")
        op.take("noComplete")
        _, address, *amount = op.operands(3) if expects else op.operands(2, 3)
        given = op.get(amount[0], "u32") if amount else "1"
        counts = f"1, {given}" if expects else f"{given}, 0"
        call = f"arrive(t, {host_address(op, address, space)}, {counts}, {int(action != 'arrive')}, {op.site})"
        return f"u64 token = {call};" + op.result("token")
    _, address, phase, *_ = op.operands(3, 4 if action == "try_wait" else 3)  # the last is a hint of how long to wait
    parity = op.get(phase, "u32") if op.take("parity") else f"{op.get(phase)} >> 32"
    return op.result(f"test_barrier(t, {host_address(op, address, space)}, {parity}, {op.site})", "pred")
