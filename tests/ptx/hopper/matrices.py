"""The cases of mma.cu."""

import itertools

import ml_dtypes
import numpy as np

from .cases import TYPES, WORD, Random, cast, make, marked, out

# Fragments. Each function gives the (row, column) of every element, as arrays of [thread][element].


def a_fragment(threads, per_register):
    thread, i = np.indices((threads, 4 * per_register))
    register = i // per_register
    row = thread // 32 * 16 + thread % 32 // 4 + register % 2 * 8
    return row, (thread % 4 + register // 2 * 4) * per_register + i % per_register


def b_fragment(per_register):
    lane, i = np.indices((32, 2 * per_register))
    return (lane % 4 + i // per_register * 4) * per_register + i % per_register, lane // 4


def c_fragment(threads, n):
    thread, i = np.indices((threads, n // 2))
    return thread // 32 * 16 + thread % 32 // 4 + i // 2 % 2 * 8, i // 4 * 8 + thread % 4 * 2 + i % 2


def assemble(fragments, where):
    """The matrices, as float64, that [...][thread][element] holds."""
    rows, columns = where
    matrices = np.zeros((*fragments.shape[:-2], rows.max() + 1, columns.max() + 1))
    matrices[..., rows, columns] = fragments.astype(np.float64)
    return matrices


def factors(random, data, kind, shape):
    """Elements of A or B.

    `exact` data shows layouts, since any order of addition gives the same sum. `random`, `spread` and `small_terms`
    show rounding. `subnormal` and `special` have underflow, infinities and NaNs.
    """
    dtype = TYPES[kind]
    if data == "exact":
        return cast(random.integers(-4, 4, shape), dtype)
    if kind == "s8":
        return random.bits(shape, dtype)
    if data == "random":
        return cast(random.uniform(shape) + random.uniform(shape), dtype)
    if data == "spread":
        return cast(random.spread(-6, 3, shape), dtype)
    if data == "small_terms":
        return cast(random.choice([0, 1, 1, 1.5], shape) / 2 ** random.integers(0, 4, shape), dtype)
    limits = ml_dtypes.finfo(dtype)
    tiny, largest = float(limits.smallest_normal), float(limits.max)
    if data == "subnormal":
        return cast(random.uniform(shape) * random.choice([0, tiny, tiny, tiny, 1], shape), dtype)
    odd = random.choice([np.nan, -0.0, largest, -largest, *([] if kind == "e4m3" else [np.inf, -np.inf])], shape)
    return cast(np.where(random.integers(0, 63, shape) == 0, odd, random.integers(-2, 2, shape)), dtype)


def addends(random, data, dtype, shape):
    """Elements of C."""
    if data == "exact":
        return random.integers(-50, 50, shape, dtype)
    if dtype == np.int32:
        return (random.choice([-1, 1], shape) * (2**31 - random.integers(1, 50000, shape))).astype(dtype)
    if data == "small_terms":
        exponents = random.integers(4, 14 if dtype == np.float16 else 26, shape)
        return cast(random.choice([-1, 1, 1.5], shape) * 2**exponents, dtype)
    if data == "subnormal":
        return cast(random.uniform(shape) * random.choice([0, float(np.finfo(dtype).smallest_normal)], shape), dtype)
    if data == "special":
        return cast(random.choice([0.0, -0.0, 1, 1, -1, -1, np.inf, np.nan], shape), dtype)
    return cast(random.spread(-6, 6, shape) if data == "spread" else random.uniform(shape), dtype)


def significant(values, kind):
    """Tensor cores ignore the low 13 bits of a tf32."""
    return (values.view(np.uint32) & 0xFFFFE000).view(np.float32) if kind == "tf32" else values


def product(a, b, c, where, data, kind, dtype, saturate=False):
    """The reference and tolerance for the fragments of a @ b + c."""
    d = (a @ b + c)[..., where[0], where[1]]
    if data in ("subnormal", "special"):  # a card may flush or overflow on the way, so only the plain places count
        sizes = (abs(a) @ abs(b) + abs(c))[..., where[0], where[1]]
        is_plain = sizes < 1000
        tolerance = float(2**-9 * sizes[is_plain].max() + 2**-14)
        return {"reference": {"d": np.ma.array(d.astype(dtype), mask=~is_plain & ~np.isnan(d))}, "tolerance": tolerance}
    if dtype == np.int32:
        return {"reference": {"d": (np.clip(d, -(2**31), 2**31 - 1) if saturate else d).astype(np.int64).astype(dtype)}}
    precision = 0 if data == "exact" else 2**-9 if dtype == np.float16 or kind == "e4m3" else 2**-20
    return {"reference": {"d": d.astype(dtype)}, "tolerance": float(precision * (abs(a) @ abs(b) + abs(c)).max())}


def data_for(kind):
    return ["exact", "random"] + ([] if kind == "s8" else ["spread", "small_terms", "subnormal", "special"])


def mma():
    for form in "f16", "bf16", "tf32", "e4m3", "s8", "s8_satfinite", "f16_half":
        kind = form.split("_")[0]
        dtype = np.int32 if kind == "s8" else np.float16 if form == "f16_half" else np.float32
        per_register = 4 // np.dtype(TYPES[kind]).itemsize
        for data in data_for(kind):
            name, blocks = f"mma.{form}_{data}", 2 if data == "exact" else 16
            random, where = Random(name), c_fragment(32, 8)
            a = factors(random, data, kind, (blocks, 32, 4 * per_register))
            b = factors(random, data, kind, (blocks, 32, 2 * per_register))
            c = addends(random, data, dtype, (blocks, 32, 4))
            x = assemble(significant(a, kind), a_fragment(32, per_register))
            y = assemble(significant(b, kind), b_fragment(per_register))
            expected = product(x, y, assemble(c, where), where, data, kind, dtype, "satfinite" in form)
            args = {"a": a, "b": b, "c": c, "d": out(c.shape, dtype)}
            yield make(name, f"mma_{form}", args, grid=(blocks, 1, 1), **expected)

    for count, transposed in itertools.product((1, 2, 4), (False, True)):
        form = f"x{count}" + "_trans" * transposed
        random = Random(form)
        rows = np.argsort(random.integers(0, WORD, 64), kind="stable")[:32].astype(np.int32)
        lane, register, half = np.indices((32, count, 2))
        row, column = (lane // 4, lane % 4 * 2 + half)[:: -1 if transposed else 1]
        where = rows[8 * register + row], column

        image, loaded = np.arange(512, dtype=np.uint16).reshape(64, 8), np.zeros((32, 4, 2), np.uint16)
        loaded[:, :count] = image[where]
        args = {"image": image, "rows": rows, "out": out(loaded.shape, np.uint16)}
        yield make(f"mma.ldmatrix_{form}", f"ldmatrix_{form}", args, {"out": loaded})

        values, stored = np.arange(256, dtype=np.uint16).reshape(32, 4, 2), marked((64, 8), np.uint16)
        stored[where] = values[:, :count]
        args = {"values": values, "rows": rows, "out": out(stored.shape, np.uint16)}
        yield make(f"mma.stmatrix_{form}", f"stmatrix_{form}", args, {"out": stored})

    values = np.arange(64, dtype=np.uint16).reshape(8, 8)
    yield make("mma.movmatrix", "movmatrix", {"values": values, "out": out((8, 8), np.uint16)}, {"out": values.T})
