"""`mma`, `wmma` and the moves of matrices. include/cubepack/ptx/matrices.h has the functions that they call."""

import re

from ..operation import Op, handles, items_of
from ..syntax import BITS, Operand, UnsupportedError
from .memory import host_address, take_space

_ELEMENT_BITS = {"e4m3": 8, "e5m2": 8, "s4": 4, "u4": 4}
_ELEMENT_BITS |= {kind: BITS[kind] for kind in ("f16", "bf16", "tf32", "f32", "f64", "s8", "u8", "s32")}
# For the type of the factors: the types of the sums, and the shapes of mma and of wmma.
_USUAL_WMMA = "m16n16k16 m8n32k16 m32n8k16"
_FORMS = {
    "f16": ("f16 f32", "m16n8k8 m16n8k16", _USUAL_WMMA),
    "bf16": ("f32", "m16n8k8 m16n8k16", _USUAL_WMMA),
    "tf32": ("f32", "m16n8k4 m16n8k8", "m16n16k8"),
    "f64": ("f64", "m8n8k4 m16n8k4 m16n8k8 m16n8k16", "m8n8k4"),
    **dict.fromkeys(("e4m3", "e5m2"), ("f16 f32", "m16n8k16 m16n8k32", "")),
    **dict.fromkeys(("s8", "u8"), ("s32", "m8n8k16 m16n8k16 m16n8k32", _USUAL_WMMA)),
    **dict.fromkeys(("s4", "u4"), ("s32", "m8n8k32 m16n8k32 m16n8k64", "")),
}
_WMMA_SHAPES = f"{_USUAL_WMMA} m16n16k8 m8n8k4"


def _begin(op: Op) -> list[str]:
    """Gives the types of the elements, in the order of the instruction's name."""
    op.need("sync")
    op.take("aligned")
    op.function.needs.fibers = True
    op.ignore("|".join(_ELEMENT_BITS))
    return [word for word in op.instruction.opcode.split(".") if word in _ELEMENT_BITS]


def _register_type(element: str) -> str:
    return "u64" if element == "f64" else "u32"


def _gathered(op: Op, name: str, operand: Operand, element: str, count: int) -> str:
    """Declares an array of a fragment's registers."""
    kind = "f64" if element == "f64" else "f32" if element in ("f32", "tf32") else "b32"
    values = ", ".join(op.get(each, kind) for each in _registers(operand, count))
    return f"{_register_type(element)} {name}[] = {{{values}}};"


def _scattered(op: Op, name: str, element: str, count: int, distinct: int = 0) -> str:
    registers, kind = _registers(op.args[0], count), _register_type(element)
    return "".join(op.put(each, f"{name}[{k % (distinct or count)}]", kind) for k, each in enumerate(registers))


def _registers(operand: Operand, count: int) -> tuple[Operand, ...]:
    if len(registers := items_of(operand)) != count:
        raise UnsupportedError(f"a fragment has {len(registers)} registers, where it needs {count}")
    return registers


def _register_count(element: str, elements: int) -> int:
    return elements * _ELEMENT_BITS[element] // 32 // BITS[_register_type(element)]


def _sizes(shape: str) -> list[int]:
    return [int(each) for each in re.findall(r"\d+", shape)]


def _multiply(op: Op, types: list[str], is_wmma: bool) -> str:
    if len(types) != 4 or types[1] not in _FORMS or _FORMS.get(types[2]) != _FORMS[types[1]]:
        raise UnsupportedError
    (d, a, b, c), (sums, *shapes) = types, _FORMS[types[1]]
    if not {c, d} <= set(sums.split()):
        raise UnsupportedError
    m, n, k = _sizes(op.need(shapes[is_wmma]))
    op.take("rn")
    code = ""
    for name, operand, element, size in zip("abc", op.operands(4)[1:], (a, b, c), (m * k, n * k, m * n), strict=True):
        repeats = is_wmma and element == "f16" and name != "c"
        code += _gathered(op, name, operand, element, 8 if repeats else _register_count(element, size))
    count, product = _register_count(d, m * n), f"Product<{m}, {n}, {k}, {', '.join(f'of_{each}' for each in types)}>"
    code += f"{_register_type(d)} d[{count}];"
    code += f"multiply<{product}>(t, {{a, b, c, d, {str(bool(op.take('satfinite'))).lower()}}}, {op.site});"
    return code + _scattered(op, "d", d, count)


@handles("mma")
def _mma(op: Op) -> str:
    types = _begin(op)
    if (op.need("row col"), op.need("row col")) != ("row", "col"):
        raise UnsupportedError
    return _multiply(op, types, is_wmma=False)


@handles("wmma")
def _wmma(op: Op) -> str:
    action, types = op.need("load store mma"), _begin(op)
    if action == "mma":
        op.ignore("row|col")  # the loads have dealt with them
        return _multiply(op, [types[0], "f16", "f16", types[1]] if len(types) == 2 else types, is_wmma=True)
    loads, (m, n, k) = action == "load", _sizes(op.need(_WMMA_SHAPES))
    matrix, by_rows = op.need("a b c" if loads else "d"), op.need("row col") == "row"
    outer, inner = {"a": (m, k), "b": (n, k)}.get(matrix, (m, n))
    if len(types) != 1 or _ELEMENT_BITS[element := types[0]] < 8:
        raise UnsupportedError
    is_factor, operands = matrix in "ab", op.operands(2, 3)
    if not (count := _register_count(element, outer * inner)):
        raise UnsupportedError
    inner_is_dense = by_rows != (matrix == "b")
    stride = op.get(operands[2] if operands[2:] else inner if inner_is_dense else outer, "u32")
    tile = f"{'Factor' if is_factor else 'Sums'}<{outer}, {inner}, of_{element}>"
    address = host_address(op, operands[loads], take_space(op))
    move = f"move_fragment<{tile}, {int(loads)}>(t, d, {address}, {stride}, {int(inner_is_dense)}, {op.site});"
    if not loads:
        return _gathered(op, "d", operands[1], element, count) + move
    # A factor of f16 has 8 registers whatever its shape, and repeats itself to fill them.
    total = 8 if is_factor and element == "f16" else count
    return f"{_register_type(element)} d[{count}];{move}{_scattered(op, 'd', element, total, count)}"


@handles("ldmatrix stmatrix", "b16")
def _move_matrices(op: Op) -> str:
    _begin(op)
    op.need("m8n8")
    loads, count, transposed = op.name == "ldmatrix", int(op.need("x1 x2 x4")[1]), int(bool(op.take("trans")))
    address = host_address(op, op.operands(2)[loads], take_space(op))
    arguments = f"<{count}, {transposed}>(t, d, {address}, {op.site});"
    if loads:
        return f"u32 d[{count}]; load_matrices{arguments}" + _scattered(op, "d", "f16", count)
    return _gathered(op, "d", op.args[1], "f16", count) + f"store_matrices{arguments}"


@handles("movmatrix", "b16")
def _transpose(op: Op) -> str:
    _begin(op)
    op.need("m8n8")
    op.need("trans")
    return f"u32 turned = transpose_matrix(t, {op.sources(1, 'b32')[0]}, {op.site});" + op.result("turned", "b32")
