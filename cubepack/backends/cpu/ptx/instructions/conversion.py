"""`cvt`."""

from ..operation import FLOATS, INTEGERS, Op, c_type, handles
from ..syntax import BITS, UnsupportedError
from .floating import put_values, values_of
from .integer import clamped

_INTEGERS = f"s8 u8 {INTEGERS}".split()
_FLOATS = f"{FLOATS} e4m3x2 e5m2x2".split()
_WHOLE = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}


@handles("cvt")
def _convert(op: Op) -> str:
    if op.take("pack"):
        return _pack(op)
    to, source = op.two_types()
    if to not in (*_INTEGERS, *_FLOATS, "tf32") or source not in (*_INTEGERS, *_FLOATS):
        raise UnsupportedError
    if to in _INTEGERS and source in _INTEGERS:
        (value,) = op.sources(1, source)
        return op.result(clamped(value, BITS[to], to[0] == "s") if op.take("sat") else value)
    flush, rounding = bool(op.take("ftz")), op.take("rn rz rm rp rna") or "rn"
    if source in _INTEGERS:
        values = [_from_integer(each, source, to, rounding) for each in op.sources(1, source)]
    else:
        given = reversed(op.operands(2, 3)[1:])
        values = [value for each in given for value in values_of(op, each, source, flush and source == "f32")]
        if whole := op.take(_WHOLE):
            values = [f"__builtin_{_WHOLE[whole]}({value})" for value in values]
    if len(values) != 1 + to.endswith("x2"):
        raise UnsupportedError
    if to in _INTEGERS:
        op.take("sat")  # it always does
        nan = f"1ul << {BITS[to] - 1}" if source == "f64" or BITS[to] == 64 else "0"
        return op.result(f"to_integer<{c_type(to)}>({values[0]}, {nan})")
    return put_values(op, values, flush and to == "f32", rounding, bool(op.take("satfinite")))


def _from_integer(value: str, source: str, to: str, rounding: str) -> str:
    """A value that then rounds to `to` as the integer itself would."""
    if rounding == "rn" and to in ("f32", "f64"):
        return f"({'float' if to == 'f32' else 'double'}){value}"
    if BITS[source] < 64:
        return f"(double){value}"
    return f"integer_to_double({value}, {rounding if to == 'f64' else 'to_odd'})"


def _pack(op: Op) -> str:
    op.need("sat")
    to = op.take("s4 u4 s2 u2") or op.type
    if to not in ("s16", "u16", "s8", "u8", "s4", "u4", "s2", "u2"):
        raise UnsupportedError
    bits = int(to[1:])
    a, b, *rest = op.sources(2 if bits == 16 else 3, "s32")
    high, low = (f"((u32){clamped(each, bits, to[0] == 's')} & {2**bits - 1})" for each in (a, b))
    return op.result(" | ".join([f"{high} << {bits}", low, *(f"(u32){c} << {2 * bits}" for c in rest)]), "u32")
