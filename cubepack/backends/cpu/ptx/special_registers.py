"""C++ for each special register."""

_BY_AXIS = {
    "tid": "t.index[{}]",
    "ntid": "t.host->block[{}]",
    "ctaid": "t.block->index[{}]",
    "nctaid": "t.host->grid[{}]",
    "clusterid": "(t.block->index[{0}] / cluster_extent(t, {0}))",
    "nclusterid": "(t.host->grid[{0}] / cluster_extent(t, {0}))",
    "cluster_ctaid": "place_in_cluster(t, {})",
    "cluster_nctaid": "cluster_extent(t, {})",
}

SPECIAL_REGISTERS = {
    **{f"%{name}.{axis}": value.format(k) for name, value in _BY_AXIS.items() for k, axis in enumerate("xyz")},
    **{f"%envreg{k}": "0" for k in range(32)},
    **{f"%pm{k}": "0" for k in range(8)},
    **dict.fromkeys(("%smid", "%gridid", "%current_graph_exec"), "0"),
    **dict.fromkeys(("%clock", "%clock64", "%globaltimer", "%globaltimer_lo"), "nanoseconds()"),
    **dict.fromkeys(("%clock_hi", "%globaltimer_hi"), "(nanoseconds() >> 32)"),
    **dict.fromkeys(("%total_smem_size", "%aggr_smem_size"), "(t.block->kernel.static_bytes + t.host->shared_bytes)"),
    "WARP_SZ": "32",
    "%laneid": "t.lane",
    "%warpid": "t.warp",
    "%nwarpid": "64",
    "%nsmid": "132",
    "%cluster_ctarank": "own_rank(t)",
    "%cluster_nctarank": "cluster_size(t)",
    "%is_explicit_cluster": "!!t.host->cluster[0]",
    "%envreg1": "((u64)t.host->grid_workspace >> 32)",  # where cooperative groups look for a grid's barrier
    "%envreg2": "(u64)t.host->grid_workspace",
    "%dynamic_smem_size": "t.host->shared_bytes",
    "%lanemask_eq": "(1u << t.lane)",
    "%lanemask_lt": "((1u << t.lane) - 1)",
    "%lanemask_le": "((2u << t.lane) - 1)",
    "%lanemask_ge": "(-(1u << t.lane))",
    "%lanemask_gt": "(-(2u << t.lane))",
}

# Cooperative groups keep the state of tiles wider than a warp here.
RESERVED_SHARED = "%reserved_smem_offset_1"
