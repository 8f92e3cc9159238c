"""Floating-point arithmetic. include/cubepack/ptx/floats.h has the functions that it calls."""

import math

from ..operation import FLOATS, HALVES, Op, handles
from ..syntax import BITS, Operand

# The number of operands and the expression, where f ends the name of a function on floats.
# An approximate instruction gives the correctly rounded result.
_ARITHMETIC = {
    "add": (2, "{0} + {1}"),
    "sub": (2, "{0} - {1}"),
    "mul": (2, "{0} * {1}"),
    "div": (2, "{0} / {1}"),
    "rcp": (1, "1 / {0}"),
    "fma": (3, "__builtin_fma{f}({0}, {1}, {2})"),
    "mad": (3, "__builtin_fma{f}({0}, {1}, {2})"),
    "sqrt": (1, "__builtin_sqrt{f}({0})"),
    "rsqrt": (1, "1 / __builtin_sqrt({0})"),
    "sin": (1, "__builtin_sin({0})"),
    "cos": (1, "__builtin_cos({0})"),
    "tanh": (1, "__builtin_tanh({0})"),
    "ex2": (1, "__builtin_exp2({0})"),
    "lg2": (1, "__builtin_log2({0})"),
    "abs": (1, "__builtin_fabs{f}({0})"),
    "neg": (1, "-{0}"),
    "min": (2, "extreme(false, {keeps_nan}, {0}, {1})"),
    "max": (2, "extreme(true, {keeps_nan}, {0}, {1})"),
}
_PROPERTIES = {
    "finite": "__builtin_isfinite(x)",
    "infinite": "!!__builtin_isinf(x)",
    "number": "x == x",
    "notanumber": "x != x",
    "normal": "__builtin_isnormal(x) || x == 0",
    "subnormal": "__builtin_isfinite(x) && !__builtin_isnormal(x) && x != 0",
}


def unpacked(bits: str, kind: str, flush: bool = False) -> list[str]:
    """The one or two values in these bits, the lower first."""
    if kind in ("f32", "f64"):
        return [f"F{BITS[kind]}({f'flush<f32>({bits})' if flush and kind == 'f32' else bits})"]
    scalar = kind.removesuffix("x2")
    parts = [f"{bits} >> {shift}" for shift in (0, BITS[kind] // 2)] if kind != scalar else [bits]
    return [f"widen<{scalar}>({f'flush<{scalar}>({part})' if flush else part})" for part in parts]


def packed(values: list[str], kind: str, flush: bool = False, rounding: str = "rn", finite: bool = False) -> str:
    scalar = kind.removesuffix("x2")
    if kind == "f64":
        return f"BITS64({values[0]})"
    if kind == "f32" and rounding == "rn":
        parts = [f"BITS32({values[0]})"]
    else:
        parts = [f"narrow<{scalar}>({value}, {rounding}, {int(finite)})" for value in values]
    parts = [f"flush<{scalar}>({part})" for part in parts] if flush else parts
    return f"({parts[0]} | {parts[1]} << {BITS[kind] // 2})" if kind != scalar else parts[0]


def values_of(op: Op, operand: Operand, kind: str, flush: bool = False) -> list[str]:
    if kind == "f64" or (kind == "f32" and not flush):
        return [op.get_float(operand, kind)]
    return unpacked(op.get(operand, kind), kind, flush)


def put_values(op: Op, values: list[str], flush: bool = False, rounding: str = "rn", finite: bool = False) -> str:
    if limit := op.take("sat relu"):
        values = [f"{'saturate' if limit == 'sat' else 'relu'}({value})" for value in values]
    if op.type == "f64" or (op.type == "f32" and rounding == "rn" and not flush):
        return op.put_float(op.args[0], values[0], op.type)
    return op.result(packed(values, op.type, flush, rounding, finite))


@handles(" ".join(_ARITHMETIC), FLOATS)
def _arithmetic(op: Op) -> str:
    count, template = _ARITHMETIC[op.name]
    flush, rounding, is_narrow = bool(op.take("ftz")), op.take("rn rz rm rp") or "rn", op.type in HALVES.split()
    op.take("approx full")
    words = {"f": "f" * (op.type == "f32"), "keeps_nan": int(bool(op.take("NaN")))}
    if op.name in ("sin", "cos") and op.take("2pi"):  # the angle is in turns
        template = template.format(f"{math.tau} * __builtin_fmod({{0}}, 1)")
    elif count == 3 and is_narrow:
        template = "fused_for_narrowing({0}, {1}, {2})"
    elif op.name in ("min", "max") and op.take("xorsign") and op.need("abs"):
        magnitude = template.replace("{0}, {1}", "__builtin_fabs({0}), __builtin_fabs({1})")
        template = f"__builtin_copysign({magnitude}, __builtin_copysign(1, {{0}}) * __builtin_copysign(1, {{1}}))"
    lanes = list(zip(*(values_of(op, each, op.type, flush) for each in op.operands(count + 1)[1:]), strict=True))
    if rounding == "rn" or is_narrow:
        return put_values(op, [template.format(*lane, **words) for lane in lanes], flush, rounding)
    # Volatile variables pin the arithmetic between the two changes of mode.
    given = ", ".join(f"{name} = {value}" for name, value in zip("abc", lanes[0], strict=False))
    code = f"volatile {'float' if op.type == 'f32' else 'double'} {given}, value; round_towards({rounding});"
    return f"{code} value = {template.format(*'abc', **words)}; round_towards(rn);" + put_values(op, ["value"], flush)


@handles("copysign", "f32 f64")
def _copy_sign(op: Op) -> str:
    (a, b), sign = op.sources(2), f"(1ul << {BITS[op.type] - 1})"
    return op.result(f"({a} & {sign}) | ({b} & ~{sign})")


@handles("testp", "f32 f64")
def _test_property(op: Op) -> str:
    return f"auto x = {op.get_float(op.operands(2)[1], op.type)};" + op.result(
        _PROPERTIES[op.need(_PROPERTIES)], "pred"
    )
