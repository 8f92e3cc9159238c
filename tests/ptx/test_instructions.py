"""Scalar instructions that the hopper cases leave out. Each takes three words of 64 bits, and gives one."""

import math
import os
import random
from fractions import Fraction

import numpy as np
import pytest

from cubepack import RawKernel, RawModule, bf16, f16, f32, f64, u64

ALL = 2**64 - 1
EDGES = [0, 1, 2**15, 2**31 - 1, 2**31, 2**32 - 1, 2**53 + 1, 2**63 - 1, 2**63, ALL, 2**62 + 2**54 + 1]


def signed(value, bits):
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def lanes(function, bits, is_signed=False):
    def apply(a, b, c):
        parts = [
            [signed(x >> at, bits) if is_signed else (x >> at) % 2**bits for x in (a, b)] for at in range(0, 32, bits)
        ]
        return sum(function(*part) % 2**bits << bits * k for k, part in enumerate(parts))

    return apply


def value_of(bits, dtype):
    size = np.dtype(dtype).itemsize
    return float(np.array(bits % 256**size, f"u{size}").view(dtype))


def rounded(exact, dtype, mode):
    """The bits of a fraction, by a search among the format's values. None if it is zero or too large."""
    size, low = np.dtype(dtype).itemsize, 0
    high = int(np.array(np.inf, dtype).view(f"u{size}")) - 1
    if not 0 < abs(exact) < value_of(high, dtype):
        return None
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if value_of(middle, dtype) <= abs(exact) else (low, middle)
    below, above = abs(exact) - Fraction(value_of(low, dtype)), Fraction(value_of(high, dtype)) - abs(exact)
    up = {"rn": (below, low % 2) > (above, 0), "rz": False, "rm": exact < 0, "rp": exact > 0}[mode] and below > 0
    return low + up + (exact < 0) * 2 ** (8 * size - 1)


def arithmetic(function, dtype, mode):
    def apply(*words):
        values = [value_of(word, dtype) for word in words]
        return rounded(function(*map(Fraction, values)), dtype, mode) if all(map(math.isfinite, values)) else None

    return apply


# Of a, b and c there are also the low halves a32 and a16, and so on. The result is d, d32 or d16.
CASES = {
    "mul.hi.s64 d, a, b": lambda a, b, c: signed(a, 64) * signed(b, 64) >> 64,
    "mad.hi.u64 d, a, b, c": lambda a, b, c: (a * b >> 64) + c,
    "mad.wide.s32 d, a32, b32, c": lambda a, b, c: signed(a, 32) * signed(b, 32) + c,
    "mul.wide.u16 d32, a16, b16": lambda a, b, c: a % 2**16 * (b % 2**16),
    "mul24.hi.s32 d32, a32, b32": lambda a, b, c: signed(a, 24) * signed(b, 24) >> 16,
    "add.cc.u64 d, a, b; addc.u64 d, c, 0": lambda a, b, c: c + (a + b >> 64),
    "sub.cc.u32 d32, a32, b32; subc.u32 d32, c32, 0": lambda a, b, c: c - (a % 2**32 < b % 2**32),
    "add.sat.s32 d32, a32, b32": lambda a, b, c: max(-(2**31), min(2**31 - 1, signed(a, 32) + signed(b, 32))),
    "shf.l.wrap.b32 d32, a32, b32, c32": lambda a, b, c: (b << 32 | a % 2**32) << c % 32 >> 32,
    "shr.u64 d, a, b32": lambda a, b, c: a >> min(b % 2**32, 64),
    "bfind.s64 d32, a": lambda a, b, c: max(signed(a, 64), ~signed(a, 64)).bit_length() - 1,
    "clz.b64 d32, a": lambda a, b, c: 64 - a.bit_length(),
    "brev.b64 d, a": lambda a, b, c: int(f"{a:064b}"[::-1], 2),
    "fns.b32 d32, a32, 3, 2": lambda a, b, c: [*(k for k in range(3, 32) if a >> k & 1), -1, -1][1],
    "dp2a.hi.s32.u32 d32, a32, b32, c32": lambda a, b, c: (
        c + signed(a, 16) * (b >> 16 & 255) + signed(a >> 16, 16) * (b >> 24 & 255)
    ),
    "max.relu.s16x2 d32, a32, b32": lanes(lambda x, y: max(x, y, 0), 16, is_signed=True),
    "vadd4.s32.s32.s32.sat d32, a32, b32, c32": lanes(lambda x, y: max(-128, min(127, x + y)), 8, is_signed=True),
    "vabsdiff2.u32.u32.u32 d32, a32, b32, c32": lanes(lambda x, y: abs(x - y), 16),
    "vset4.u32.u32.lt d32, a32, b32, c32": lanes(lambda x, y: x < y, 8),
    "vshr.u32.u32.u32.clamp.add d32, a32, b32, c32": lambda a, b, c: (a % 2**32 >> min(b % 2**32, 32)) + c,
    "cvt.rn.bf16.s64 d16, a": lambda a, b, c: rounded(signed(a, 64), bf16, "rn"),
    "cvt.rp.f32.u64 d32, a": lambda a, b, c: rounded(a, f32, "rp"),
    "cvt.rm.f64.s64 d, a": lambda a, b, c: rounded(signed(a, 64), f64, "rm"),
    "cvt.rz.f32.s32 d32, a32": lambda a, b, c: rounded(signed(a, 32), f32, "rz"),
    "fma.rn.bf16 d16, a16, b16, c16": arithmetic(lambda x, y, z: x * y + z, bf16, "rn"),
    "fma.rn.f16 d16, a16, b16, c16": arithmetic(lambda x, y, z: x * y + z, f16, "rn"),
    "fma.rm.f32 d32, a32, b32, c32": arithmetic(lambda x, y, z: x * y + z, f32, "rm"),
    "add.rp.f64 d, a, b": arithmetic(lambda x, y, z: x + y, f64, "rp"),
    "div.rz.f32 d32, a32, b32": arithmetic(lambda x, y, z: y and x / y, f32, "rz"),
    "cvt.rm.f16.f32 d16, a32": lambda a, b, c: (
        rounded(Fraction(value), f16, "rm") if math.isfinite(value := value_of(a, f32)) else None
    ),
}


def result_of(text):
    return text.split(";")[-1].split()[1].rstrip(",")


def kernel_for(number, text):
    halves = "".join(
        f"mov.b64 {x}, %{k}; cvt.u32.u64 {x}32, {x}; cvt.u16.u64 {x}16, {x};" for k, x in enumerate("abc", 1)
    )
    result = result_of(text)
    return f"""__global__ void case{number}(const unsigned long long (*given)[3], unsigned long long* out) {{
        auto& own = given[threadIdx.x];
        asm("{{ .reg .b64 a, b, c, d; .reg .b32 a32, b32, c32, d32; .reg .b16 a16, b16, c16, d16; {halves} {text};"
            "cvt.u64.u{result[1:] or 64} %0, {result}; }}"
            : "=l"(out[threadIdx.x]) : "l"(own[0]), "l"(own[1]), "l"(own[2]));
    }}"""


@pytest.fixture(scope="module")
def kernels():
    return RawModule(code="\n".join(kernel_for(*each) for each in enumerate(CASES))).get_function


@pytest.mark.parametrize("text", CASES)
def test_the_instruction_matches_exact_arithmetic(backend, run, kernels, text):
    if backend.name == "cuda" and "GPUSIM" in os.environ and ".rn.bf16" in text:
        pytest.skip("this driver only stands in for a card, and rounds to bf16 twice, through f64")
    rng = random.Random(text)
    rows = [
        [rng.choice([*EDGES, *(rng.getrandbits(bits) for bits in [5, 64, 64, 64] * 6)]) for _ in "abc"]
        for _ in range(200)
    ]
    rows.append([0x3F81, 0x3FC0, 0x8001])  # in bf16 the product is a tie, which the tiny addend decides
    out, size = np.zeros(len(rows), u64), 2 ** int(result_of(text)[1:] or 64)
    run(kernels(f"case{list(CASES).index(text)}"), (1,), (len(rows),), (np.array(rows, u64), out))
    expected = {at: value % size for at, row in enumerate(rows) if (value := CASES[text](*row)) is not None}
    assert len(expected) > 20 and {at: int(out[at]) for at in expected} == expected


@pytest.mark.cpu
def test_an_angle_in_turns():
    source = '__global__ void turn(float* x) { asm("sin.approx.2pi.ftz.f32 %0, %0;" : "+f"(x[threadIdx.x])); }'
    RawKernel(source, "turn")((1,), (3,), (x := f32([0.25, -1 / 12, 1000.75]),))
    np.testing.assert_allclose(x, [1, -0.5, -1], atol=1e-6)
