"""The cases of gemm_mma.cu and gemm_wgmma.cu."""

import numpy as np

from .cases import BF16, SPARE, Random, TensorMap, cast, make, out
from .matrices import factors


def gemm_case(file, data, m, n, k):
    name = f"{file}.{data}_{m}x{n}x{k}"
    random = Random(name)
    a = factors(random, data, "bf16", (m, k))
    if file == "gemm_mma":
        b = right = factors(random, data, "bf16", (k, n))
        dtype, tolerance = np.float32, 1e-3
        args = {"a": a, "b": b, "c": out((m, n), dtype), "n": n, "k": k}
        launch = {"grid": (n // 64, m // 64, 1), "block": (128, 1, 1)}
    else:
        b = factors(random, data, "bf16", (n, k))
        right, dtype, tolerance = b.T, BF16, 0.5
        args = {
            "a": TensorMap(a, "bf16", (k, m), (2 * k,), (64, 128), swizzle=128),
            "b": TensorMap(b, "bf16", (k, n), (2 * k,), (64, 256), swizzle=128),
        }
        args |= {"c": out((m, n), dtype), "m": m, "n": n, "k": k}
        launch = {"grid": (-(-n // 256), -(-m // 128), 1), "block": (384, 1, 1), "shared": 4 * 384 * 128 + SPARE}

    def reference():
        return {"c": cast(a.astype(np.float64) @ right.astype(np.float64), dtype)}

    return make(name, "gemm", args, reference, tolerance=0.0 if data == "exact" else tolerance, **launch)


def gemm_mma():
    yield gemm_case("gemm_mma", "exact", 64, 64, 32)
    for data in "exact", "random":
        yield gemm_case("gemm_mma", data, 128, 128, 256)


def gemm_wgmma():
    yield gemm_case("gemm_wgmma", "exact", 128, 256, 64)
    yield gemm_case("gemm_wgmma", "exact", 136, 264, 584)
    yield gemm_case("gemm_wgmma", "random", 128, 256, 640)
