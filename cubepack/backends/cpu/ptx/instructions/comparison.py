"""Comparisons and selections."""

from ..operation import FLOATS, INTEGERS, WORDS, Op, handles
from ..syntax import UnsupportedError
from .floating import packed, values_of

ORDERS = {
    "eq": "{0} == {1}",
    "ne": "{0} != {1}",
    **dict.fromkeys(("lt", "lo"), "{0} < {1}"),
    **dict.fromkeys(("le", "ls"), "{0} <= {1}"),
    **dict.fromkeys(("gt", "hi"), "{0} > {1}"),
    **dict.fromkeys(("ge", "hs"), "{0} >= {1}"),
}
_FLOAT_ORDERS = {
    **ORDERS,
    "ne": "__builtin_islessgreater({0}, {1})",
    "equ": "!__builtin_islessgreater({0}, {1})",
    "neu": "{0} != {1}",
    "ltu": "!({0} >= {1})",
    "leu": "!({0} > {1})",
    "gtu": "!({0} <= {1})",
    "geu": "!({0} < {1})",
    "num": "!__builtin_isunordered({0}, {1})",
    "nan": "__builtin_isunordered({0}, {1})",
}
_LOGIC = {"and": "&", "or": "|", "xor": "^"}
_TYPES = f"{INTEGERS} {WORDS} {FLOATS}"


@handles("setp set", _TYPES)
def _compare(op: Op) -> str:
    kind, logic = op.types[-1], op.take(_LOGIC)
    _, a, b, *extra = op.operands(4 if logic else 3)
    if kind in FLOATS.split():
        template, flush = _FLOAT_ORDERS[op.need(_FLOAT_ORDERS)], bool(op.take("ftz"))
        lanes = list(zip(values_of(op, a, kind, flush), values_of(op, b, kind, flush), strict=True))
    else:
        template, lanes = ORDERS[op.need(ORDERS)], [(op.get(a, kind), op.get(b, kind))]
    tests = [f"({template.format(*lane)})" for lane in lanes]
    if op.name == "setp" and len(tests) == 1:
        tests.append(f"!{tests[0]}")
    if logic:
        tests = [f"({test} {_LOGIC[logic]} {op.get(extra[0], 'pred')})" for test in tests]
    if op.name == "setp":
        if logic:  # the first destination may be that operand
            return f"bool p = {tests[0]}, q = {tests[1]};" + op.results("p", "q", "pred")
        return op.results(tests[0], tests[1], "pred")
    if op.type not in FLOATS.split():
        return op.result(f"-{tests[0]}" if len(tests) == 1 else f"{tests[0]} * 0xffffu | {tests[1]} * 0xffff0000u")
    if len(tests) != 1 + op.type.endswith("x2"):
        raise UnsupportedError
    return op.result(packed(tests, op.type))


@handles("selp", _TYPES)
def _select(op: Op) -> str:
    _, a, b, condition = op.operands(4)
    return op.result(f"{op.get(condition, 'pred')} ? {op.get(a)} : {op.get(b)}")


@handles("slct", _TYPES)
def _select_by_sign(op: Op) -> str:
    (_, a, b, c), (_, kind) = op.operands(4), op.two_types()
    sign = values_of(op, c, kind, bool(op.take("ftz")))[0] if kind == "f32" else op.get(c, "s32")
    return op.result(f"{sign} >= 0 ? {op.get(a)} : {op.get(b)}")
