"""The cases of scalar.cu."""

import itertools

import ml_dtypes
import numpy as np

from .cases import BF16, E4M3, E5M2, WORD, Random, cast, make, out

COUNT = 1024
EDGE_WORDS = [0, 1, 2, 0x7F, 0x80, 0xFF, 0x8000, 0x7FFFFFFF, 0x80000000, WORD]
EDGE_FLOATS = [0, 2.0**-149, 2.0**-127, 2.0**-126, 2.0**-25, 2.0**-17, 2.0**-10, 0.5, 1, 1.5, 2.5, 127.5, 255.5, 448]
EDGE_FLOATS += [464, 480, 32767.5, 57344, 61440, 65504, 65520, 2.0**31, 2.0**32, 2.0**63, 2.0**127]
EDGE_FLOATS += [np.finfo(np.float32).max, np.inf, np.nan]


def words(random):
    """Every triple of edges that fits in the first half, then random words of every length."""
    values = random.integers(0, WORD, (3, COUNT))
    values[2, 768:] >>= random.integers(0, 31, COUNT - 768)
    values[:, :512] = np.transpose(list(itertools.product(EDGE_WORDS[:2] + EDGE_WORDS[4:], repeat=3)))
    values[:, 512:576] = random.choice(EDGE_WORDS, (3, 64))
    return values.astype(np.uint32)


def random_words(random):
    return random.bits((3, COUNT), np.uint32)


def sparse_words(random):
    """In some warps few bits are set, and in others few are clear."""
    values = random_words(random)
    values[0, :512] = 1 << random.integers(0, 31, 512)
    values[0, :256] ^= WORD
    return values


def fields(random):
    values = random_words(random)
    values[1:] = random.choice([*range(35), 63, 64, 255], (2, COUNT))
    return values


def small_words(random):
    values = words(random)
    values[:2, 512:] = random.integers(-300, 300, (2, 512), np.uint32)
    return values


def floats(random):
    """Edges, values of every size, and values with few bits, which make ties."""
    values = cast(random.spread(-6, 4, (3, COUNT)), np.float32)
    values[:, 128:256] = random.spread(-126, 126, (3, 128))
    values[:, 256:512] = random.spread(-20, 34, (3, 256))
    bits = values.view(np.uint32)
    bits[:, 384:640] &= (WORD << random.choice([12, 15, 19, 20], (3, 256))).astype(np.uint32)
    edges = np.array(EDGE_FLOATS, np.float32).view(np.uint32)
    edges = np.concatenate([edges, edges | 0x80000000])
    bits[0, : len(edges)] = bits[1, len(edges) : 2 * len(edges)] = edges
    return bits


def pairs_of(dtype):
    def inputs(random):
        values = cast(random.spread(-8, 3, (3, 2 * COUNT)), dtype).view(np.uint16)
        values[0, :256] = np.arange(256) << 8
        values[0, 256:768] = random.bits(512, np.uint16)
        values[0, 768:772] = [0x7C00, 0xFC00, 0x7F80, 0xFF80]
        return values.view(np.uint32)

    return inputs


def every_byte(random):
    values = random_words(random)
    values[0, :256] = np.arange(256) * 0x0101
    return values


def signed(x, bits=32):
    x &= (1 << bits) - 1
    return x - (x >> bits - 1 << bits)


def each(function):
    """Lifts a function of three Python integers, which gives None where the result is not specified."""

    def reference(*arrays):
        results = [function(*row) for row in zip(*(array.tolist() for array in arrays), strict=True)]
        return np.ma.array([(x or 0) & WORD for x in results], np.uint32, mask=[x is None for x in results])

    return reference


def lop3(table):
    return each(
        lambda a, b, c: sum(
            (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
            for row in range(8)
            if table >> row & 1
        )
    )


def prmt(selector):
    def permute(a, b, c):
        result = 0
        for i in range(4):
            choice = selector(c, i)
            byte = (b << 32 | a) >> 8 * (choice & 7) & 255
            result |= ((byte >> 7) * 255 if choice & 8 else byte) << 8 * i
        return result

    return each(permute)


def dp4a(first):
    return each(lambda a, b, c: c + sum(first(a >> i & 255) * signed(b >> i, 8) for i in (0, 8, 16, 24)))


def clamp(x, low, high):
    return max(low, min(high, x))


def pack(low, high):
    return each(lambda a, b, c: c << 16 | (clamp(signed(a), low, high) & 255) << 8 | clamp(signed(b), low, high) & 255)


def quotient(x, y):
    return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)


def divide_signed(bits, result):
    def divide(a, b, c):
        x, y = signed(b << 32 | a, bits), signed(c)
        return None if y == 0 or (y == -1 and x == -(2 ** (bits - 1))) else result(x, y)

    return each(divide)


def narrow(dtype, finite=False, relu=False, from_halves=False):
    """Two values rounded to nearest and packed, the first one high."""

    def reference(a, b, c):
        x = a.view(np.float16).reshape(-1, 2).T[::-1] if from_halves else np.stack([a, b]).view(np.float32)
        x, largest, size = x.astype(np.float32), float(ml_dtypes.finfo(dtype).max), np.dtype(dtype).itemsize
        unknown = np.isnan(x) | (relu & (x == 0) & np.signbit(x))
        x = np.where(x < 0, np.float32(0), x) if relu else x
        x = np.clip(x, -largest, largest) if finite else x
        high, low = x.astype(dtype).view(f"u{size}").astype(np.uint32)
        return np.ma.array(high << 8 * size | low, mask=unknown.any(0))

    return reference


def widen(dtype):
    return lambda a, b, c: cast(a.astype(np.uint16).view(dtype), np.float16).reshape(-1, 2)


def of_float(function):
    """Lifts a function of a's bits and value, and of b's bits. What a NaN gives is left open."""

    def apply(a, b, c):
        x, y = np.array([a, b], np.uint32).view(np.float32).tolist()
        return None if np.isnan(x) or np.isnan(y) else function(a, x, b)

    return each(apply)


def to_integer(rounding, low, high, shift=0):
    return of_float(lambda a, x, b: clamp(int(rounding(clamp(x, -1e30, 1e30))), low, high) >> shift)


def redux(function, dtype=np.uint32):
    return lambda a, b, c: function.reduce(a.view(dtype).reshape(-1, 32), 1, dtype).repeat(32).view(np.uint32)


def approximate(function, dtype, operands=1, domain=2.0**100):
    """The true value, for ordinary operands and results of at most 2, where an absolute tolerance makes sense."""

    def reference(*arrays):
        x = np.stack(arrays[:operands]).view(dtype).astype(np.float64)
        y = function(*x)
        ordinary = ((abs(x) > 2.0**-100) & (abs(x) < domain)).all(0) & (abs(y) <= 2)
        return np.ma.array(cast(y, dtype), mask=~ordinary)

    return reference


def scalar():
    s32 = -(2**31), 2**31 - 1
    exact = {
        **{f"lop3_{table:x}": (random_words, lop3(table)) for table in (0xEA, 0x96, 0x1B)},
        "prmt": (random_words, prmt(lambda c, i: c >> 4 * i & 15)),
        "prmt_f4e": (random_words, prmt(lambda c, i: c % 4 + i)),
        "prmt_b4e": (random_words, prmt(lambda c, i: (c % 4 - i) % 8)),
        "prmt_rc8": (random_words, prmt(lambda c, i: c % 4)),
        "prmt_ecl": (random_words, prmt(lambda c, i: max(c % 4, i))),
        "prmt_ecr": (random_words, prmt(lambda c, i: min(c % 4, i))),
        "prmt_rc16": (random_words, prmt(lambda c, i: c % 2 * 2 + i % 2)),
        "dp4a_s32": (words, dp4a(lambda x: signed(x, 8))),
        "dp4a_u32_s32": (words, dp4a(int)),
        "bfe_u32": (fields, each(lambda a, b, c: a >> b & 2**c - 1)),
        "bfe_s32": (fields, each(lambda a, b, c: signed(signed(a) >> b, c) if c else 0)),
        "bfi": (fields, each(lambda a, b, c: ~a & ~(2**c - 1 << b) | (a & 2**c - 1) << b)),
        "shl": (fields, each(lambda a, b, c: a << b)),
        "shr_s32": (fields, each(lambda a, b, c: signed(a) >> b)),
        "bf16x2": (floats, narrow(BF16)),
        "bf16x2_rz": (floats, of_float(lambda a, x, b: a & 0xFFFF0000 | b >> 16)),
        "bf16x2_relu": (floats, narrow(BF16, relu=True)),
        "bf16x2_satfinite": (floats, narrow(BF16, finite=True)),
        "f16x2": (floats, narrow(np.float16)),
        "f16x2_relu_satfinite": (floats, narrow(np.float16, finite=True, relu=True)),
        "tf32_rna": (floats, of_float(lambda a, x, b: a + 0x1000 & ~0x1FFF)),
        "tf32_rna_satfinite": (
            floats,
            of_float(lambda a, x, b: a & 2**31 | min(a % 2**31 + 0x1000, 0x7F7FFFFF) & ~0x1FFF),
        ),
        "tf32_rn": (floats, of_float(lambda a, x, b: a + 0xFFF + (a >> 13 & 1) & ~0x1FFF)),
        "tf32_rz_relu": (floats, of_float(lambda a, x, b: None if a == 2**31 else (x > 0) * (a & ~0x1FFF))),
        "s32_rni": (floats, to_integer(np.rint, *s32)),
        "s32_rzi": (floats, to_integer(np.trunc, *s32)),
        "s32_rmi": (floats, to_integer(np.floor, *s32)),
        "u32_rzi": (floats, to_integer(np.trunc, 0, WORD)),
        "s16_rni": (floats, to_integer(np.rint, -32768, 32767)),
        "s8_rni": (floats, to_integer(np.rint, -128, 127)),
        "u8_rni": (floats, to_integer(np.rint, 0, 255)),
        "s64_rzi_high": (floats, to_integer(np.trunc, -(2**63), 2**63 - 1, 32)),
        "s32_rzi_from_f64": (floats, to_integer(np.trunc, *s32)),
        "f32_sat": (floats, of_float(lambda a, x, b: None if a == 2**31 else (x > 0) * min(a, 0x3F800000))),
        "s8_from_s32": (small_words, each(lambda a, b, c: clamp(signed(a), -128, 127))),
        "pack_s8": (small_words, pack(-128, 127)),
        "pack_u8": (small_words, pack(0, 255)),
        "redux_add": (random_words, redux(np.add)),
        "redux_min_s32": (random_words, redux(np.minimum, np.int32)),
        "redux_max_u32": (random_words, redux(np.maximum)),
        "redux_and": (sparse_words, redux(np.bitwise_and)),
        "redux_or": (sparse_words, redux(np.bitwise_or)),
        "redux_xor": (random_words, redux(np.bitwise_xor)),
        "div_s32": (words, divide_signed(32, quotient)),
        "div_u32": (words, each(lambda a, b, c: a // c if c else None)),
        "rem_s32": (words, divide_signed(32, lambda x, y: x - y * quotient(x, y))),
        "rem_u32": (words, each(lambda a, b, c: a % c if c else None)),
        "div_s64_low": (words, divide_signed(64, quotient)),
        "div_s64_high": (words, divide_signed(64, lambda x, y: quotient(x, y) >> 32)),
        "rem_u64_low": (words, each(lambda a, b, c: (b << 32 | a) % c if c else None)),
        "rem_u64_high": (words, each(lambda a, b, c: 0 if c else None)),
    }

    def case(kernel, inputs, reference, result, tolerance=0.0):
        name = f"scalar.{kernel}"
        a, b, c = inputs(Random(name))
        args = {"a": a, "b": b, "c": c, "out": result}
        launch = {"tolerance": tolerance, "grid": (COUNT // 128, 1, 1), "block": (128, 1, 1)}
        return make(name, kernel, args, lambda: {"out": reference(a, b, c)}, **launch)

    for label, dtype in ("e4m3x2", E4M3), ("e5m2x2", E5M2):
        exact[label] = floats, narrow(dtype, finite=True)
        exact[f"{label}_relu"] = floats, narrow(dtype, finite=True, relu=True)
        exact[f"{label}_from_f16x2"] = pairs_of(np.float16), narrow(dtype, finite=True, from_halves=True)
        yield case(f"f16x2_from_{label}", every_byte, widen(dtype), out((COUNT, 2), np.float16))
    for kernel, (inputs, reference) in exact.items():
        yield case(kernel, inputs, reference, out(COUNT, np.uint32))
    for kernel, function, tolerance, options in [
        ("ex2", np.exp2, 1e-6, {}),
        ("ex2_ftz", np.exp2, 1e-6, {}),
        ("tanh_f32", np.tanh, 1e-3, {}),
        ("lg2", np.log2, 1e-6, {}),
        ("rcp", np.reciprocal, 1e-6, {}),
        ("rsqrt_f32", lambda x: x**-0.5, 1e-6, {}),
        ("sin_f32", np.sin, 2e-6, {"domain": np.pi}),
        ("div_approx", np.divide, 1e-6, {"operands": 2}),
        ("div_full", np.divide, 1e-6, {"operands": 2}),
    ]:
        yield case(kernel, floats, approximate(function, np.float32, **options), out(COUNT, np.float32), tolerance)
    for label, dtype, tolerance in ("f16x2", np.float16, 2**-8), ("bf16x2", BF16, 2**-5):
        for kernel, function in (f"ex2_{label}", np.exp2), (f"tanh_{label}", np.tanh):
            yield case(kernel, pairs_of(dtype), approximate(function, dtype), out(2 * COUNT, dtype), tolerance)
