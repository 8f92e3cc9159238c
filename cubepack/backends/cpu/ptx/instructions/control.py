"""Branches and calls. include/cubepack/ptx/system.h has the functions that the driver would supply."""

import re

from ..operation import Op, handles
from ..syntax import Function, Group, Label, Name, Operand, UnsupportedError, Variable
from ..tokens import shown

_ATOMIC_FUNCTION = r"_ZL?\d+atomic(Add|Sub|Exch|Min|Max|Inc|Dec|CAS|And|Or|Xor)"
# By name: our function, and the sizes of the results and of the parameters.
_SUPPLIED = {
    "vprintf": ("print", [4], [8, 8]),
    "__assertfail": ("fail_assertion", [], [8, 8, 4, 8, 8]),
    "malloc": ("allocate", [8], [8]),
    "free": ("release", [], [8]),
    "cubepack_note_return": ("note_return", [], []),
    "cubepack_declare_shared": ("declare_shared", [], [8, 8, 8, 8]),
    "cubepack_bad_index": ("bad_index", [], [4, 8, 4, 8, 8]),
}


def _label(operand: Operand) -> Label:
    if not isinstance(operand, Name) or not isinstance(operand.target, Label):
        raise UnsupportedError("it names no label")
    return operand.target


@handles("bra")
def _branch(op: Op) -> str:
    op.take("uni")
    return op.function.jump(op.index, _label(op.operands(1)[0]))


@handles("brx")
def _indexed_branch(op: Op) -> str:
    op.ignore("idx|uni")
    index, table = op.operands(2)
    cases = "".join(
        f"case {k}: {op.function.jump(op.index, _label(each))}" for k, each in enumerate(_label(table).targets)
    )
    return f'switch ({op.get(index, "u32")}) {{{cases}}} fail(t, "an indexed branch has no such target");'


@handles("ret")
def _return(op: Op) -> str:
    op.take("uni")
    leaves = op.function.checked and op.function.function.is_kernel
    return f"leave_kernel({op.site}); goto done;" if leaves else "goto done;"


@handles("exit")
def _exit(op: Op) -> str:
    return f"note_return(t, {op.site}); leave_kernel({op.site}); t.exited = true; goto done;"


@handles("trap brkpt")
def _trap(op: Op) -> str:
    return 'fail(t, "__trap() was called");'


@handles("griddepcontrol")
def _dependent_launch(op: Op) -> str:
    """A launch on the CPU starts after the last has ended, so only the sanitizer cares."""
    return "await_previous_launch();" if op.take("wait launch_dependents") == "wait" else ""


@handles("setmaxnreg pmevent")
def _no_effect(op: Op) -> str:
    """The CPU has no registers to share out."""
    op.ignore("inc|dec|sync|aligned|mask")
    return ""


@handles("call")
def _call(op: Op) -> str:
    op.take("uni")
    rest = list(op.operands(1, 4))
    results = _arguments(rest.pop(0)) if isinstance(rest[0], Group) else ()
    if not rest or not isinstance(callee := rest.pop(0), Name) or len(results) > 1:
        raise UnsupportedError("it has the wrong form")
    given = _arguments(rest[0]) if rest and isinstance(rest[0], Group) else ()
    function = op.function

    def calling(name: str, result_sizes: list[int], sizes: list[int]) -> str | None:
        """None if the function takes something else."""
        if not _fit(results, result_sizes) or not _fit(given, sizes):
            return None
        call = f"{name}{''.join(f', {_argument(op, *each)}' for each in zip(given, sizes, strict=True))})"
        if not results:
            return f"{call};"
        if variable := _parameter(results[0]):
            return f"{function.storage_of(variable)} = {call};"
        return op.put(results[0], call, f"b{8 * result_sizes[0]}")

    def calling_own(target: Function) -> str | None:
        sizes = ([each.size for each in listed] for listed in (target.results, target.parameters))
        code = None if target.is_kernel else calling(f"{function.module.function_name(target)}(t", *sizes)
        if code:
            function.needs.calls.append(target)
        return code

    if isinstance(callee.target, Variable):
        cases = {function.module.function_address(each): calling_own(each) for each in function.module.traits.addressed}
        listed = "".join(f"case {address}: {code} break;" for address, code in cases.items() if code)
        fallback = 'default: fail(t, "a call through a pointer that leads to no such function");'
        return function.around_call(op.index, f"switch ({op.get(callee, 'u64')}) {{{listed} {fallback}}}")
    if isinstance(callee.target, Function) and callee.target.body is not None:
        code = calling_own(callee.target)
        if code and function.checked and _drops_atomics_result(op, callee, results):
            code = f"t.drops_result = true; {code} t.drops_result = false;"
        code = code and function.around_call(op.index, code)
    elif callee.text in _SUPPLIED:
        name, *sizes = _SUPPLIED[callee.text]
        code = calling(f"{name}(t, {op.site}", *sizes)
    else:
        raise UnsupportedError(f"{shown(callee.text)} is not defined")
    if not code:
        raise UnsupportedError(f"its arguments do not fit {shown(callee.text)}")
    return code


def _drops_atomics_result(op: Op, callee: Name, results: tuple[Operand, ...]) -> bool:
    """With `-G`, `atomicAdd` and its kin are calls, inside which the result always looks used."""
    result = _parameter(results[0]) if results and re.match(_ATOMIC_FUNCTION, callee.text) else None
    return result is not None and not op.function.flow.is_result_used(result)


def _arguments(operand: Operand) -> tuple[Operand, ...]:
    if not isinstance(operand, Group) or operand.bracket != "(":
        raise UnsupportedError("it has the wrong form")
    return operand.items


def _parameter(operand: Operand) -> Variable | None:
    variable = operand.target if isinstance(operand, Name) else None
    return variable if isinstance(variable, Variable) and variable.space == "param" else None


def _fit(operands: tuple[Operand, ...], sizes: list[int]) -> bool:
    return len(operands) == len(sizes) and all(
        variable.size == size if (variable := _parameter(operand)) else size in (1, 2, 4, 8)
        for operand, size in zip(operands, sizes, strict=True)
    )


def _argument(op: Op, operand: Operand, size: int) -> str:
    variable = _parameter(operand)
    return op.function.storage_of(variable) if variable else op.get(operand, f"b{8 * size}")
