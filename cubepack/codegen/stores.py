"""Where compiled code writes, read from its PTX. Casts, aliases, templates and inline assembly all show there."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_INSTRUCTION = r"(?m)(?:^|[;{}:])\s*(?:@!?%?\w+\s+)?([a-z][\w.]*(?:::[\w.]+)*)\s+([^;]*)(?=;)"
_NAME = r"(?<![\w%$])[%$A-Za-z_][\w$]*"
_READS = r"(ldu?|ldmatrix|prefetchu?|tex|tld4|wmma\.load)\."
_SPACE = r"\.(global|shared|local|param)\b"


class _Assignment(NamedTuple):
    register: str
    sources: list[list[str]]  # it points into safe memory if each of these lists has a name that does


def writes_only_outputs(ptx: str, outputs: int) -> bool:
    """Whether each write to global memory surely goes to a variable, or through a parameter with a bit in `outputs`."""
    pieces = re.split(r"\.(entry|func)\b", re.sub(r"//.*", "", ptx))
    functions = zip(pieces[1::2], pieces[2::2], strict=True)
    return all(_writes_safely(code, outputs if kind == "entry" else 0) for kind, code in functions)


def only_reads(ptx: str, symbol: str, position: int) -> bool:
    """Whether this kernel of a module surely writes nothing through one of its parameters."""
    pieces = re.split(r"\.(entry|func)\b", re.sub(r"//.*", "", ptx))
    functions = [*zip(pieces[1::2], pieces[2::2], strict=True)]
    own = [code for kind, code in functions if kind == "entry" and re.match(rf"\s*{re.escape(symbol)}\s*\(", code)]
    if not own or not all(_writes_safely(code, ~(1 << position)) for code in own):
        return False
    has_calls = any(re.search(r"\bcall\b", code) for code in own)
    return not has_calls or all(_writes_safely(code, 0) for kind, code in functions if kind == "func")


def _writes_safely(function: str, outputs: int) -> bool:
    instructions = re.findall(_INSTRUCTION, function)
    assignments = [each for opcode, operands in instructions for each in _assignments(opcode, operands)]
    registers = {each.register for each in assignments}

    def starts_safe(name: str) -> bool:
        if parameter := re.search(r"_param_(\d+)$", name):
            return bool(outputs >> int(parameter[1]) & 1)
        return name in registers or not name.startswith("%")

    # Every register is safe until one of its assignments shows otherwise, so that a pointer that a loop advances is.
    safe = set(filter(starts_safe, re.findall(_NAME, function)))
    while doubted := safe & {
        each.register for each in assignments if any(safe.isdisjoint(names) for names in each.sources)
    }:
        safe -= doubted
    for opcode, operands in instructions:
        space = re.search(_SPACE, opcode)
        may_write = not re.match(_READS, opcode) and (not space or space[1] == "global")
        if may_write and (address := re.search(r"\[\s*([\w%$]*)", operands)) and address[1] not in safe:
            return False
    return True


def _assignments(opcode: str, operands: str) -> Iterator[_Assignment]:
    first, *others = (re.findall(_NAME, each) for each in re.findall(r"(?:\{[^}]*\}|[^,])+", operands) or [""])
    sources: list[list[str]] = [[]]
    match opcode.split("."):
        case ["mov" | "cvta", *_] | ["ld", "param" | "param::entry", *_] if "{" not in operands:
            is_parameter = any("_param_" in name for name in others[0])
            sources = others[:1] if is_parameter == opcode.startswith("ld") else sources
        case ["add", *_]:
            sources = [[name for names in others for name in names]]
        case ["mad", *_]:
            sources = others[2:3]
        case ["selp", *_]:
            sources = others[:2]
    return (_Assignment(register, sources) for register in first if not operands.startswith("["))
