"""The video instructions, on whole words or on their halves or bytes, with no selectors."""

from ..operation import Op, handles
from ..syntax import UnsupportedError
from .comparison import ORDERS
from .integer import clamped

_STEPS = {
    "vadd": "{0} + {1}",
    "vsub": "{0} - {1}",
    "vavrg": "({0} + {1} + ({0} + {1} >= 0)) >> 1",
    "vabsdiff": "MAX({0}, {1}) - MIN({0}, {1})",
    "vmin": "MIN({0}, {1})",
    "vmax": "MAX({0}, {1})",
    "vshl": "(s128){0} << {1}",
    "vshr": "{0} >> {1}",
    "vset": "",
}
_SECOND_STEPS = {"add": "{0} + {1}", "min": "MIN({0}, {1})", "max": "MAX({0}, {1})"}


@handles(" ".join(name + lanes for name in _STEPS for lanes in ("", "2", "4")), "s32 u32")
def _video(op: Op) -> str:
    name = op.name.rstrip("24")
    lanes = int(op.name[len(name) :] or 1)
    types, bits = ["u32"] * (name == "vset") + op.types, 32 // lanes
    if len(types) != 3 or not {"s32", "u32"}.issuperset(types):
        raise UnsupportedError
    step = _STEPS[name] or ORDERS[op.need(ORDERS)]
    saturates, second = op.take("sat"), op.take(_SECOND_STEPS)
    a, b, *c = op.sources(3 if second or lanes > 1 else 2, "u32")
    if name in ("vshl", "vshr"):
        b = f"MIN({b}, 32)" if op.need("clamp wrap") == "clamp" else f"({b} & 31)"
    code = f"s64 total = {f'({types[0]}){c[0]}' if second else 0}, value;"
    for shift in range(0, 32, bits):
        value = step.format(
            f"(s64)({types[1][0]}{bits})({a} >> {shift})", f"(s64)({types[2][0]}{bits})({b} >> {shift})"
        )
        joined = _SECOND_STEPS[second].format("total", "value") if second else f"total | (u64)(u{bits})value << {shift}"
        code += f"value = {clamped(value, bits, types[0] == 's32') if saturates else value}; total = {joined};"
    return code + op.result("total", "u32")
