"""Bulk and tensor copies, `st.async` and `red.async`. include/cubepack/ptx/bulk.h has the functions that they call."""

from ..operation import Op, handles, items_of
from ..syntax import BITS, Group, Operand, UnsupportedError
from .memory import host_address, take_space, take_vector

_ON_BARRIER = "mbarrier::complete_tx::bytes"
_REDUCTIONS = {name: name for name in ("add", "min", "max", "inc", "dec")}
_REDUCTIONS |= {name: f"bit_{name}" for name in ("and", "or", "xor")}
_MAP_TYPES = {"b32": "u32", "b64": "u64", "s32": "i32", "s64": "i64"}
_MAP_TYPES |= {name: name for name in ("u32", "u64", "f16", "bf16", "f32", "f64")}


def _reduction(op: Op, reduces: bool) -> str:
    op.take("noftz")
    return f"Reduction::{_REDUCTIONS[op.need(_REDUCTIONS)] if reduces else 'none'}"


def _item_type(op: Op, reduces: bool) -> str:
    if reduces and op.type not in _MAP_TYPES:
        raise UnsupportedError
    return f"MapType::{_MAP_TYPES[op.type] if reduces else 'u8'}"


@handles("cp.async.bulk cp.reduce.async.bulk")
def _bulk(op: Op) -> str:
    if op.take("prefetch"):
        op.ignore(r"tensor|[1-5]d|L2|global|tile|L2::cache_hint")
        return ""
    op.function.needs.use_backlog()
    if op.take("commit_group"):
        return "++t.bulk_groups;"
    if op.take("wait_group"):
        return f"wait_for_bulk_groups(t, {op.get(op.operands(1)[0], 'u32')}, {int(bool(op.take('read')))});"
    is_tensor, reduces, (to, source) = op.take("tensor"), "reduce" in op.name, (take_space(op), take_space(op))
    in_group, multicasts = op.need([_ON_BARRIER, "bulk_group"]) == "bulk_group", bool(op.take("multicast::cluster"))
    loads = source == "global" and to in ("shared", "cluster")
    if not ((to, source) == ("global", "shared") if in_group else loads or (to, source) == ("cluster", "shared")):
        raise UnsupportedError
    if (multicasts or (is_tensor and not in_group)) and (reduces or not loads):
        raise UnsupportedError
    own = 2 if is_tensor else 3
    operands = op.operands(own + (not in_group) + multicasts + bool(op.take("L2::cache_hint")))
    if is_tensor:
        shared = host_address(op, operands[in_group], source if in_group else to)
        form = f"Transfer::tensor_{'store' if in_group else 'load'}"
        transfer = f"of_box(t, {form}, {shared}, {_box(op, operands[not in_group])}, {_reduction(op, reduces)}"
    else:
        addresses = f"{host_address(op, operands[0], to)}, {host_address(op, operands[1], source)}"
        size = op.get(operands[2], "u32")
        transfer = f"of_bytes(t, {addresses}, {size}, {_reduction(op, reduces)}, {_item_type(op, reduces)}"
    transfer += f", {op.site})"
    if in_group:
        return f"start_in_group(t, {transfer}, {op.site});"
    barrier = host_address(op, operands[own], to)
    if multicasts:
        return f"start_multicast(t, {transfer}, {barrier}, {op.get(operands[own + 1], 'u16')}, {op.site});"
    return f"start_on_barrier(t, {transfer}, {barrier}, {op.site});"


def _box(op: Op, operand: Operand) -> str:
    """The address of the map, and the coordinates."""
    rank = int(op.need("1d 2d 3d 4d 5d")[0])
    op.take("tile")
    if not isinstance(operand, Group) or len(operand.items) != 2 or len(corner := items_of(operand.items[1])) != rank:
        raise UnsupportedError(f"it needs a map and {rank} coordinates")
    return f"{op.get(operand.items[0], 'u64')}, {{{', '.join(op.get(each, 's32') for each in corner)}}}"


@handles("st.async red.async", "b32 b64 u32 u64 s32 s64 f32 f64")
def _store_remotely(op: Op) -> str:
    op.function.needs.use_backlog()
    op.need([_ON_BARRIER])
    op.ignore("weak|relaxed|cluster")
    (to, values, barrier), space, reduces = op.operands(3), take_space(op), op.name == "red.async"
    words = [
        f"(u32)({op.get(part)} >> {shift})" for part in take_vector(op, values) for shift in range(0, BITS[op.type], 32)
    ]
    if len(words) > 4:
        raise UnsupportedError
    how = f"{_reduction(op, reduces)}, {_item_type(op, reduces)}"
    transfer = f"of_value(t, {host_address(op, to, space)}, {{{', '.join(words)}}}, {how}, {op.site})"
    return f"start_on_barrier(t, {transfer}, {host_address(op, barrier, space)}, {op.site});"
