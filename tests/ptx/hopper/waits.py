"""The cases of cp_async.cu and barriers.cu."""

import numpy as np

from .cases import Random, make, marked, out


def cp_async():
    source = Random("cp_async").integers(1, 200, (96, 16), np.uint8)
    for kernel in "ca_4", "ca_8", "ca_16", "cg_16":
        size = int(kernel[3:])
        sizes, expected = np.arange(32, dtype=np.int32) % (size + 1), marked((32, 16), np.uint8)
        expected[:, :size] = np.where(np.arange(size) < sizes[:, None], source[:32, :size], 0)
        args = {"from": source, "sizes": sizes, "out": out((32, 16), np.uint8)}
        yield make(f"cp_async.{kernel}", kernel, args, {"out": expected})
    yield make("cp_async.groups", "groups", {"from": source, "out": out(source.shape, np.uint8)}, {"out": source})


def barriers():
    random = Random("barriers")
    values = random.bits((8, 32), np.int32)
    args = {"from": values, "out": out((8, 32), np.int32)}
    yield make("barriers.named", "named", args, {"out": values[:, ::-1]}, block=(128, 1, 1))
    for label, first in ("all", 7), ("none", 0):
        flags = np.stack([np.full(64, first), random.integers(0, 1, 64)]).astype(np.int32)
        expected = np.stack([(flags != 0).sum(1), flags.all(1), flags.any(1)], 1).repeat(64, 0).astype(np.int32)
        args = {"flags": flags, "out": out((128, 3), np.int32)}
        yield make(f"barriers.reduce_{label}", "reduce", args, {"out": expected}, block=(128, 1, 1))
