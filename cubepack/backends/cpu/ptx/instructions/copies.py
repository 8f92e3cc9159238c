"""`cp.async` and its groups. The runtime makes each copy at the wait that covers it."""

from ..operation import Op, handles
from ..syntax import Name, UnsupportedError, Variable
from .memory import CACHE_HINTS, host_address, take_space


@handles("cp.async.mbarrier.arrive", "b64")
def _arrive_after_copies(op: Op) -> str:
    op.function.needs.use_backlog()
    address = host_address(op, op.operands(1)[0], take_space(op))
    return f"arrive_after_copies(t, {address}, {int(not op.take('noinc'))}, {op.site});"


@handles("cp.async")
def _copy(op: Op) -> str:
    op.function.needs.fibers = True
    if op.take("commit_group"):
        return f"commit_copies(t, {op.site});"
    if op.take("wait_all"):
        return f"commit_copies(t, {op.site}); wait_for_copies(t, 0, {op.site});"
    if op.take("wait_group"):
        return f"wait_for_copies(t, {op.get(op.operands(1)[0], 'u32')}, {op.site});"
    hinted = "L2::cache_hint" in op.modifiers
    to, source, amount, *limit = op.operands(3 + hinted, 4 + hinted)[: len(op.args) - hinted]
    sizes, size = (4, 8, 16) if op.need("ca cg") == "ca" else (16,), op.number(amount)
    if (take_space(op), take_space(op)) != ("shared", "global"):
        raise UnsupportedError
    if size not in sizes:
        raise UnsupportedError(f"it cannot copy {size} bytes")
    op.ignore(CACHE_HINTS)
    read = op.get(limit[0] if limit else size, "u32")
    if (
        limit
        and isinstance(limit[0], Name)
        and isinstance(limit[0].target, Variable)
        and limit[0].target.type == "pred"
    ):
        read = f"{read} ? 0 : {size}"  # it says to ignore the source
    addresses = f"{host_address(op, to, 'shared')}, {host_address(op, source, 'global')}"
    return f"copy_async(t, {addresses}, {size}, {read}, {op.site});"
