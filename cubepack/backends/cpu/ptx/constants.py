"""The bits of a constant."""

import math
import struct

from .syntax import BITS, Real


def constant_bits(value: int | Real, kind: str) -> int:
    """Of a constant that is used as this type."""
    if isinstance(value, Real) and (kind not in ("f32", "f64") or value.size == BITS[kind]):
        return value.bits
    if isinstance(value, int) and kind not in ("f32", "f64"):
        return int(value != 0) if kind == "pred" else value % 2**64
    if isinstance(value, Real):
        (real,) = struct.unpack("<f" if value.size == 32 else "<d", value.bits.to_bytes(value.size // 8, "little"))
    else:
        real = float(value)
    if kind == "f32" and abs(real) >= 2.0**128 - 2.0**103:
        real = math.copysign(math.inf, real)
    return int.from_bytes(struct.pack("<f" if kind == "f32" else "<d", real), "little")
