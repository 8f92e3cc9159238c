"""`atom`, `red` and fences. Every scope is the whole process."""

from ..operation import FLOATS, INTEGERS, WORDS, Op, c_type, handles, items_of
from ..syntax import BITS, Name, UnsupportedError
from .floating import packed, unpacked
from .memory import host_address, take_fence, take_hints, take_space, take_vector

_UPDATES = {
    "add": "old + {0}",
    "and": "old & {0}",
    "or": "old | {0}",
    "xor": "old ^ {0}",
    "min": "MIN(old, {0})",
    "max": "MAX(old, {0})",
    "inc": "old >= {0} ? 0 : old + 1",
    "dec": "old == 0 || old > {0} ? {0} : old - 1",
    "exch": "{0}",
}
_FLOAT_UPDATES = {"add": "{0} + {1}", "min": "extreme(false, false, {0}, {1})", "max": "extreme(true, false, {0}, {1})"}


@handles("atom red", f"{INTEGERS} {WORDS} b128 {FLOATS}")
def _atomic(op: Op) -> str:
    is_float, returns = op.type in FLOATS.split(), op.name == "atom"
    action = op.need(_FLOAT_UPDATES if is_float else [*_UPDATES, "cas"])
    operands = take_hints(op, 2 + returns + (action == "cas"))
    result, address, values, *swapped_in = operands if returns else (Name("_"), *operands)
    space, parts, kind, step = take_space(op), take_vector(op, values), c_type(op.type), BITS[op.type] // 8
    results = items_of(result) if returns else [result] * len(parts)
    if len(results) != len(parts):
        raise UnsupportedError("its operands do not match")
    op.take("noftz")
    is_used = op.function.flow.is_used(result)
    op.function.needs.fibers |= is_used  # the thread may be waiting for another
    code = f"u64 at = {host_address(op, address, space)}; {kind} old;"
    code += take_fence(op, op.take("relaxed acquire release acq_rel"))
    if len(parts) > 1:
        code += f"check_alignment(at, {step * len(parts)}, {op.site});"
    for part, to in zip(parts, results, strict=True):
        if action == "cas":
            code += f"old = compare_and_swap<{kind}>(at, {op.get(part)}, {op.get(swapped_in[0])}, {op.site});"
        else:
            if is_float:
                flush = op.type == "f32" and space not in ("shared", "cluster")
                lanes = zip(unpacked("old", op.type, flush), unpacked(op.get(part), op.type, flush), strict=True)
                value = packed([_FLOAT_UPDATES[action].format(*lane) for lane in lanes], op.type, flush)
            else:
                value = _UPDATES[action].format(op.get(part))
            code += f"before_atomic(at, {step}, {op.site}, Atomic::{'exchange' if action == 'exch' else 'update'});"
            code += f"old = load_atomically<{kind}>(at); while (!swap_if<{kind}>(at, old, {value})) {{}}"
        code += op.put(to, "old") + f"after_poll(t, at, {step});" * is_used + f"at += {step};"
    return code


@handles("membar fence")
def _fence(op: Op) -> str:
    if op.take("proxy"):
        is_async = op.need("async alias tensormap::generic async::generic").startswith("async")
        op.ignore(r"global|shared::\w+|acquire|release|cta|cluster|gpu|sys|sync_restrict::.*")
        return "proxy_fence(t);" if is_async else ""
    op.ignore("mbarrier_init|sync_restrict::.*")
    acquires_only = op.take("sc acq_rel release acquire") == "acquire"
    whole_device = op.need("cta cluster gl gpu sys") != "cta"
    return "acquire_fence();" if acquires_only else f"fence(t, {int(whole_device)});"
