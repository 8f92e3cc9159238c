"""The cases of cp_async.cu, barriers.cu, cluster.cu and grid.cu."""

import numpy as np

from .cases import SPARE, WORD, Out, Random, TensorMap, make, marked, out, swizzle


def cp_async():
    source = Random("cp_async").integers(1, 200, (96, 16), np.uint8)
    for kernel in "ca_4", "ca_8", "ca_16", "cg_16":
        size = int(kernel[3:])
        sizes, expected = np.arange(32, dtype=np.int32) % (size + 1), marked((32, 16), np.uint8)
        expected[:, :size] = np.where(np.arange(size) < sizes[:, None], source[:32, :size], 0)
        args = {"from": source, "sizes": sizes, "out": out((32, 16), np.uint8)}
        yield make(f"cp_async.{kernel}", kernel, args, {"out": expected})
    for kernel, expected in ("groups", source), ("on_mbarrier", source[31::-1]):
        args = {"from": source, "out": out(expected.shape, np.uint8)}
        yield make(f"cp_async.{kernel}", kernel, args, {"out": expected})


def barriers():
    random = Random("barriers")
    for kernel, threads in ("named", 128), ("ring", 64):
        values = random.bits((8, 32), np.int32)
        args = {"from": values, "out": out((8, 32), np.int32)}
        yield make(f"barriers.{kernel}", kernel, args, {"out": values[:, ::-1]}, block=(threads, 1, 1))
    for label, first in ("all", 7), ("none", 0):
        flags = np.stack([np.full(64, first), random.integers(0, 1, 64)]).astype(np.int32)
        expected = np.stack([(flags != 0).sum(1), flags.all(1), flags.any(1)], 1).repeat(64, 0).astype(np.int32)
        args = {"flags": flags, "out": out((128, 3), np.int32)}
        yield make(f"barriers.reduce_{label}", "reduce", args, {"out": expected}, block=(128, 1, 1))
    phase = np.array([0, 0, 1, 2, 2, 2, 2, 3, 3, 4, 5], np.uint32)
    args = {"tests": out((11, 2), np.uint32), "words": out(11, np.uint64)}
    yield make("barriers.phases", "phases", args, {"tests": np.stack([phase % 2, 1 - phase % 2], 1)}, block=(1, 1, 1))
    yield make(
        "barriers.tokens",
        "tokens",
        {"out": out(3, np.uint32)},
        {"out": np.array([5, 0, 1], np.uint32)},
        block=(1, 1, 1),
    )
    masks = np.array([WORD, 0xFFFFFFFE, 0xFFFF0000, 0x80000000, 0x00F00F00, 0xAAAAAAAA], np.uint32)
    yield make("barriers.elect", "elect", {"masks": masks, "out": out((6, 32, 2), np.int32)}, grid=(6, 1, 1))


def cluster():
    for label, kernel, blocks, shape in [
        ("none", "ids", (3, 2, 1), None),
        ("1x1x1", "ids", (3, 2, 1), (1, 1, 1)),
        ("4x1x1", "ids", (8, 2, 1), (4, 1, 1)),
        ("2x2x2", "ids", (4, 6, 2), (2, 2, 2)),
        ("fixed", "ids_fixed", (4, 2, 1), None),
    ]:
        size = np.array((2, 1, 1) if label == "fixed" else shape or (1, 1, 1))
        strides, rows = (1, size[0], size[0] * size[1]), []
        for z, y, x in np.ndindex(blocks[::-1]):
            outer, inner = np.divmod((x, y, z), size)
            rows.append([*outer, *(blocks // size), *inner, *size, inner @ strides, size.prod(), label != "none"])
        args, expected = {"out": out((len(rows), 15), np.uint32)}, {"out": np.array(rows, np.uint32)}
        yield make(f"cluster.ids_{label}", kernel, args, expected, grid=blocks, cluster=shape)

    ranks = np.ma.masked_all((8, 3), np.uint32)
    ranks[:, 2] = np.arange(1, 9) % 4
    launch = {"grid": (8, 1, 1), "cluster": (4, 1, 1), "shared": SPARE}
    yield make("cluster.addresses", "addresses", {"out": out((8, 3), np.uint32)}, {"out": ranks}, **launch)

    for size in 2, 4, 8:
        values = Random(f"cluster {size}").integers(-1000, 1000, (2, size, 32), np.int32)
        launch = {"grid": (2 * size, 1, 1), "cluster": (size, 1, 1)}
        following, preceding, sums = np.roll(values, -1, 1), np.roll(values, 1, 1), np.zeros_like(values)
        sums[:, 0] = values.sum(1)
        expected = {"loaded": following, "generic": following, "stored": preceding, "sums": sums}
        args = {"from": values} | {name: out(values.shape, np.int32) for name in expected}
        yield make(f"cluster.distributed_{size}", "distributed", args, expected, **launch)
        for kernel in "pass_by_arrive", "pass_by_st_async", "pass_by_bulk_copy":
            args = {"from": values, "out": out(values.shape, np.int32)}
            yield make(f"cluster.{kernel}_{size}", kernel, args, {"out": preceding}, **launch)

    for size, mask, span in (2, 0b11, 0), (4, 0b1111, 128), (4, 0b1011, 0), (4, 0b1100, 0):
        name = f"cluster.multicast_{mask:0{size}b}"
        tensor, expected = Random(name).bits((2, 2048), np.uint8), marked((2, size, 2048), np.uint8)
        expected[:, mask >> np.arange(size) & 1 == 1] = tensor[:, None, swizzle(np.arange(2048), span)]
        spec = TensorMap(tensor, "u8", (128, 32), (128,), (128, 8), swizzle=span)
        args = {"map": spec, "mask": mask, "out": out(expected.shape, np.uint8)}
        launch = {"grid": (2 * size, 1, 1), "cluster": (size, 1, 1), "shared": 2048 + SPARE}
        yield make(name, "multicast", args, {"out": expected}, **launch)


def grid():
    for blocks in 1, 4, 100:
        expected = values = Random(f"grid {blocks}").integers(-1000, 1000, (blocks, 64), np.int32)
        for _ in range(5):
            expected = expected + np.roll(expected, -1, 0)
        launch = {"grid": (blocks, 1, 1), "block": (64, 1, 1), "cooperative": True}
        args = {"values": Out(values), "rounds": 5}
        yield make(f"grid.sync_{blocks}", "grid_sync", args, {"values": expected}, **launch)
