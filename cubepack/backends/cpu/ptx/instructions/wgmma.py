"""`wgmma`. include/cubepack/ptx/wgmma.h has the functions that it calls."""

import re

from ..accumulators import carried_by, is_product
from ..flow import registers_in, result_count
from ..operation import Op, handles, items_of
from ..syntax import Group, Operand, UnsupportedError

# For the type of the factors: the types of the sums, the depth, and how many constants end the instruction.
_FORMS = {
    "f16": ("f16 f32", 16, 4),
    "bf16": ("f32", 16, 4),
    "tf32": ("f32", 8, 2),
    **dict.fromkeys(("e4m3", "e5m2"), ("f16 f32", 32, 2)),
    **dict.fromkeys(("s8", "u8"), ("s32", 32, 0)),
}


@handles("wgmma")
def _wgmma(op: Op) -> str:
    action, registers = op.need("fence commit_group wait_group mma_async"), op.function.accumulators
    op.need("sync")
    op.need("aligned")
    op.function.needs.use_backlog()
    if action == "fence":
        return "t.has_fenced_products = true;"
    if action == "commit_group":
        return "++t.product_groups;"
    if action == "wait_group":
        return f"wait_for_products(t, {registers.in_flight}, {op.get(op.operands(1)[0], 'u32')}, {op.site});"
    return _multiply(op)


def _multiply(op: Op) -> str:
    types = [word for word in op.instruction.opcode.split(".") if word in (*_FORMS, "f32", "s32")]
    op.ignore("e4m3|e5m2")
    if len(types) != 3 or types[1] not in _FORMS or _FORMS.get(types[2]) != _FORMS[types[1]] or op.take("sp"):
        raise UnsupportedError
    sums, depth, constant_count = _FORMS[types[1]]
    shape = op.need([f"m64n{columns}k{depth}" for columns in range(8, 257, 8)])
    columns, registers = int(re.findall(r"\d+", shape)[1]), op.function.accumulators
    if types[0] not in sums.split():
        raise UnsupportedError
    in_registers = isinstance(op.operands(4, 8)[1], Group)
    d, a, b, adds, *rest = op.operands(4 + constant_count - (in_registers and constant_count == 4))
    constants = [*map(op.number, rest), *[1, 1, 0, 0][len(rest) :]]
    (a_sign, b_sign), transposed = constants[:2], [0, constants[2]] if in_registers else constants[2:]
    if len(items_of(d)) != columns // (4 if types[0] == "f16" else 2) or len(items_of(a)) != (4 if in_registers else 1):
        raise UnsupportedError("a fragment has the wrong number of registers")
    descriptors = [
        f"{{{op.get(each, 'u64')}, {bool(flag):d}}}"
        for each, flag in zip((0 if in_registers else a, b), transposed, strict=True)
    ]
    flags = [f"!!{op.get(adds, 'pred')}", f"{a_sign != b_sign:d}", f"{bool(op.take('satfinite')):d}"]
    given = f"{{{', '.join([*descriptors, 'false', *flags])}}}"
    code = f"static const u16 which[] = {{{', '.join(str(registers.number_of(each)) for each in items_of(d))}}};"
    if in_registers:
        code += f"const u32 a[] = {{{', '.join(op.get(each, 'b32') for each in items_of(a))}}};"
        readers = (registers.factors[each] for each in registers_in(a) if each in registers.factors)
        code += "".join(f"readers[{k}] = {{t.product_groups + 1, {op.site}}};" for k in readers)
    product = f"WideProduct<{columns}, {', '.join(f'of_{each}' for each in types)}>"
    code += (
        f"start_product<{product}>(t, pipeline, {given}, {'a' if in_registers else 'nullptr'}, sums, which, {op.site});"
    )
    return code + registers.after_start


def with_accumulators_followed(op: Op, code: str) -> str:
    """Adds to any other instruction's code what it must do about the registers that a `wgmma` may have in flight."""
    numbers, factors = op.function.accumulators.numbers, op.function.accumulators.factors
    if not numbers or is_product(op.instruction):
        return code

    def sums_in(*operands: Operand) -> list[str]:
        return [f"sums[{numbers[each]}]" for each in registers_in(*operands) if each in numbers]

    results, carried = result_count(op.instruction), carried_by(op.instruction)
    written = sums_in(*op.args[:results])
    if carried and written:
        first, *second = (next((f"{own}.sum" for own in sums_in(each)), "0") for each in carried)
        chosen = f"{op.get(op.args[3], 'pred')} ? {first} : {second[0]}" if second else first
        return f"{code} {written[0]}.sum = {chosen};"
    checks = [f"pipeline.check_use({each}, {op.site});" for each in sums_in(*op.args[results:]) if op.function.checked]
    if not carried:  # a move may only be the compiler's, to take a value round a loop
        overwritten = (factors[each] for each in registers_in(*op.args[:results]) if each in factors)
        checks += [f"readers[{k}].check_write(t, {op.site});" for k in overwritten]
    return "".join([*checks, code, *(f"{each}.sum = 0;" for each in written)])
