"""A cluster's addresses. include/cubepack/ptx/clusters.h has the functions that these call."""

from ..operation import Op, handles


def _cluster_address(op: Op) -> tuple[str, bool]:
    """Of the second operand, and whether that is generic."""
    if op.take("shared::cluster"):
        return op.get(op.args[1], "u32"), False
    return f"to_cluster_address(t, {op.get(op.args[1], 'u64')})", True


@handles("mapa", "u32 u64")
def _map_address(op: Op) -> str:
    rank, (address, is_generic) = op.get(op.operands(3)[2], "u32"), _cluster_address(op)
    mapped = f"mapped_to(t, {address}, {rank})"
    return op.result(f"from_cluster_address(t, {mapped})" if is_generic else mapped)


@handles("getctarank", "u32 u64")
def _rank_of(op: Op) -> str:
    op.operands(2)
    return op.result(f"rank_of(t, {_cluster_address(op)[0]})", "u32")
