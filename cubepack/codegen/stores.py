"""Where compiled code writes, read from its PTX. Casts, aliases, templates and inline assembly all show there."""

import re
from collections import defaultdict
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
    return all(_writes_safely(code, outputs if kind == "entry" else 0) for kind, code in _functions(ptx))


def only_reads(ptx: str, symbol: str, position: int) -> bool:
    """Whether this kernel of a module surely writes nothing through one of its parameters."""
    functions = _functions(ptx)
    own = [code for kind, code in functions if kind == "entry" and re.match(rf"\s*{re.escape(symbol)}\s*\(", code)]
    if not own or not all(_writes_safely(code, ~(1 << position)) for code in own):
        return False
    has_calls = any(re.search(r"\bcall\b", code) for code in own)
    return not has_calls or all(_writes_safely(code, 0) for kind, code in functions if kind == "func")


def written_pointers(ptx: str, symbol: str) -> list[tuple[int, int]]:
    """The pointers that this kernel is seen to write through, each as its parameter's position and its offset in that.

    Unlike `only_reads` it errs towards none: a pointer is not followed into memory, or into a function that is called.
    """
    code = "".join(each for _, each in _functions(ptx) if re.match(rf"\s*{re.escape(symbol)}\s*\(", each))
    name = rf"{re.escape(symbol)}_param_(\d+)"
    structs = dict(re.findall(rf"\bmov\.[bu]64\s+(%rd\d+), {name};", code))
    loaded: dict[str, tuple[int, int]] = {}
    sources, addresses, subtracted = defaultdict[str, list[str]](list), list[str](), list[str]()
    for opcode, operands in re.findall(_INSTRUCTION, code):
        first, *others = (re.findall(r"%rd\d+", each) for each in _operands(operands))
        match opcode.split("."):
            case ["ld", "param" | "param::entry", *_]:
                place = re.search(rf"\[(?:{name}|(%rd\d+))(?:\+(\d+))?\]", operands)
                if place and (position := place[1] or structs.get(place[2])):
                    loaded |= {each: (int(position), int(place[3] or 0) + 8 * k) for k, each in enumerate(first)}
            case ["st" | "atom" | "red", *_]:
                addresses += re.findall(r"\[\s*(%rd\d+)", operands)
            case ["mov" | "cvta" | "add" | "selp", *_] if first:
                sources[first[0]] += (each for names in others for each in names)
            case ["mad", *_] if first:
                sources[first[0]] += others[2]
            case ["sub" | "neg" | "not", *_]:  # `out + (p - x)` does not point into x
                subtracted += others[-1]

    def origins(pending: list[str]) -> set[tuple[int, int]]:
        seen = set[str]()
        while pending:
            if (register := pending.pop()) not in seen:
                seen.add(register)
                pending += sources[register]
        return {loaded[register] for register in seen & loaded.keys()}

    return sorted(origins(addresses) - origins(subtracted))


def _operands(text: str) -> list[str]:
    return re.findall(r"(?:\{[^}]*\}|[^,])+", text) or [""]


def _functions(ptx: str) -> list[tuple[str, str]]:
    """Each one's kind, "entry" or "func", and its text without comments."""
    pieces = re.split(r"\.(entry|func)\b", re.sub(r"//.*", "", ptx))
    return [*zip(pieces[1::2], pieces[2::2], strict=True)]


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
    first, *others = (re.findall(_NAME, each) for each in _operands(operands))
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
