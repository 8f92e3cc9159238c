"""Integer and bit instructions. include/cubepack/ptx/integers.h has the functions that they call."""

from ..operation import INTEGERS, WORDS, Op, c_type, handles
from ..syntax import BITS, UnsupportedError

# The number of operands, and the expression.
_SIMPLE = {
    "and": (2, "{0} & {1}"),
    "or": (2, "{0} | {1}"),
    "xor": (2, "{0} ^ {1}"),
    "not": (1, "{complement}{0}"),
    "cnot": (1, "!{0}"),
    "neg": (1, "-{0}"),
    "abs": (1, "{0} < 0 ? -{0} : {0}"),
    "sad": (3, "{2} + ({0} < {1} ? {1} - {0} : {0} - {1})"),
    "popc": (1, "__builtin_popcountl({0})"),
    "clz": (1, "{width} - 1 - top_bit({0})"),
    "brev": (1, "reverse_bits({0}, {width})"),
    "bfi": (4, "insert_bits({0}, {1}, {2}, {3})"),
    "bfe": (3, "extract_bits({0}, {1}, {2}, {width}, {is_signed})"),
    "fns": (3, "nth_set_bit({0}, {1}, {2})"),
}
# For each value of the low two bits of the selector, the selector that it stands for.
_PERMUTATIONS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


def clamped(value: str, bits: int, is_signed: bool) -> str:
    top = f"((s128)1 << {bits - is_signed})"
    return f"clamp({value}, {'-' + top if is_signed else 0}, {top} - 1)"


@handles(" ".join(_SIMPLE), f"{INTEGERS} {WORDS} pred")
def _simple(op: Op) -> str:
    count, template = _SIMPLE[op.name]
    words = {"width": BITS[op.type], "is_signed": int(op.type[0] == "s"), "complement": "~!"[op.type == "pred"]}
    return op.result(template.format(*op.sources(count), **words))


@handles("lop3", "b32")
def _logic(op: Op) -> str:
    joiner = op.take("and or")
    a, b, c, table, *extra = op.sources(5 if joiner else 4)
    predicate = f"value {'&&' if joiner == 'and' else '||'} {extra[0]}" if joiner else "0"
    return f"u32 value = logic3({a}, {b}, {c}, {table});" + op.results("value", predicate)


@handles("prmt", "b32")
def _permute(op: Op) -> str:
    a, b, selector = op.sources(3)
    if mode := op.take(_PERMUTATIONS):
        table = sum(each << 16 * k for k, each in enumerate(_PERMUTATIONS[mode]))
        selector = f"{table:#x}ul >> 16 * ({selector} & 3)"
    return op.result(f"permute({a}, {b}, {selector})")


@handles("min max", INTEGERS)
def _extreme(op: Op) -> str:
    value = "{}({}, {})".format(op.name.upper(), *op.sources(2))
    return op.result(f"MAX({value}, 0)" if op.take("relu") else value)


@handles("add min max", "s16x2 u16x2")
def _in_pairs(op: Op) -> str:
    (a, b), half, relu = op.sources(2), op.type[:3], op.take("relu")
    parts = []
    for shift in (0, 16):
        x, y = f"({half})({a} >> {shift})", f"({half})({b} >> {shift})"
        value = f"{x} + {y}" if op.name == "add" else f"{op.name.upper()}({x}, {y})"
        parts.append(f"(u32)(u16)({f'MAX({value}, 0)' if relu else value}) << {shift}")
    return op.result(" | ".join(parts))


def _sum(op: Op, a: str, sign: str, b: str, kind: str) -> str:
    """a + b or a - b, with what the instruction says about carries and saturation."""
    carries_in, carries_out, bits = op.name.endswith("c"), op.take("cc"), BITS[kind]
    if op.take("sat"):
        return op.result(clamped(f"(s128){a} {sign} {b}", bits, kind[0] == "s"), kind)
    if not carries_in and not carries_out:
        return op.result(f"{a} {sign} {b}", kind)
    code = f"u128 sum = (u128)(u{bits}){a} {sign} (u{bits}){b} {sign} {'t.carry' if carries_in else 0};"
    return code + op.result("sum", kind) + f"t.carry = sum >> {bits} & 1;" * bool(carries_out)


@handles("add sub addc subc", INTEGERS)
def _add(op: Op) -> str:
    a, b = op.sources(2)
    return _sum(op, a, "+" if op.name.startswith("add") else "-", b, op.type)


@handles("mul mad madc mul24 mad24", INTEGERS)
def _multiply(op: Op) -> str:
    adds, bits = op.name.startswith("mad"), BITS[op.type]
    part, double = op.need("lo hi wide" if bits < 64 else "lo hi"), f"{op.type[0]}{2 * bits}"
    a, b = map(op.get, op.operands(3 + adds)[1:3])
    if op.name.endswith("24"):
        a, b, bits = f"({a} << 8 >> 8)", f"({b} << 8 >> 8)", 16
    kind = double if part == "wide" else op.type
    value = {"lo": f"{a} * {b}", "wide": f"({double}){a} * {b}", "hi": f"({double}){a} * {b} >> {bits}"}[part]
    if not adds:
        return op.result(value, kind)
    return _sum(op, f"({c_type(kind)})({value})", "+", op.get(op.args[3], kind), kind)


@handles("div rem", INTEGERS)
def _divide(op: Op) -> str:
    a, b = op.sources(2)
    value = f"{a} {'/' if op.name == 'div' else '%'} b"
    if op.type[0] == "s":  # the host traps on the least integer over -1
        value = f"b == -1 ? {'-' + a if op.name == 'div' else 0} : {value}"
    return f"{c_type(op.type)} b = {b};" + op.result(f"b == 0 ? divided_by_zero({op.site}) : {value}")


@handles("shl shr", f"{INTEGERS} {WORDS}")
def _shift(op: Op) -> str:
    _, value, amount = op.operands(3)
    a, n, bits = op.get(value), op.get(amount, "u32"), BITS[op.type]
    if op.name == "shr" and op.type[0] == "s":
        return op.result(f"{a} >> MIN({n}, {bits - 1})")
    return op.result(f"{n} < {bits} ? {a} {'<<' if op.name == 'shl' else '>>'} {n} : 0")


def _limiter(op: Op) -> str:
    return {"clamp": "MIN({0}, 32)", "wrap": "({0} & 31)"}[op.need("clamp wrap")]


@handles("shf", "b32")
def _funnel_shift(op: Op) -> str:
    a, b, n = op.sources(3)
    pair, n = f"((u64){b} << 32 | {a})", _limiter(op).format(n)
    return op.result(f"{pair} << {n} >> 32" if op.need("l r") == "l" else f"{pair} >> {n}")


@handles("bmsk", "b32")
def _bit_mask(op: Op) -> str:
    start, length = map(_limiter(op).format, op.sources(2))
    return op.result(f"low_bits({length}) << {start}")


@handles("szext", "s32 u32")
def _extend(op: Op) -> str:
    a, n = op.sources(2, "u32")
    return op.result(f"extract_bits({a}, 0, {_limiter(op).format(n)}, 32, {int(op.type[0] == 's')})")


@handles("bfind", INTEGERS)
def _find_bit(op: Op) -> str:
    (a,) = op.sources(1)
    value = f"at < 0 ? at : {BITS[op.type] - 1} - at" if op.take("shiftamt") else "at"
    return f"int at = top_bit({a} < 0 ? ~{a} : {a});" + op.result(value, "u32")


@handles("dp4a dp2a", "s32 u32")
def _dot_product(op: Op) -> str:
    (a, b, c), (left, right), count = op.sources(3, "u32"), op.two_types(), int(op.name[2])
    if right not in ("s32", "u32"):
        raise UnsupportedError
    first, bits = 2 * (count == 2 and op.need("lo hi") == "hi"), 32 // count
    terms = [f"({left[0]}{bits})({a} >> {bits * i}) * ({right[0]}8)({b} >> {8 * (first + i)})" for i in range(count)]
    return op.result(" + ".join([c, *terms]), "u32")
