"""Guessing a raw source's kernels, so that the compile that builds them can also describe them.

A kernel that is missed costs a second compile, and so does a name that is no kernel.
"""

import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from ..errors import CompileError
from .raw_source import OUR_FILE, RawSource
from .text import tokens

_Result = TypeVar("_Result")


def kernels_to_describe(source: RawSource) -> list[str]:
    named = (each.strip().removeprefix("&") for each in source.name_expressions)
    return list(dict.fromkeys([*named, *([] if source.wanted else likely_kernels(source.code))]))


def likely_kernels(code: str) -> list[str]:
    """The qualified names of those that are not templates, not overloaded, and not under an `#if`."""
    words = tokens("\n".join(_unconditional_lines(code)))
    scopes: list[str] = []  # for each open brace, the namespace that it opens, if any
    statement: list[str] = []
    found = []
    for word in words:
        if word == "{":
            if "__global__" in statement and "template" not in statement:
                calls = re.findall(r"\b(?!__)(\w+) \(", " ".join(statement))
                found += ["::".join([*filter(None, scopes), name]) for name in calls[:1]]
            scopes.append("".join(statement[1:]) if statement[:1] == ["namespace"] else "")
        elif word == "}":
            scopes = scopes[:-1]
        statement = [] if word in ("{", "}", ";") else [*statement[-255:], word]
    return [name for name in found if found.count(name) == 1]


def _unconditional_lines(code: str) -> list[str]:
    lines, depth = [], 0
    for line in code.replace("\\\n", "").split("\n"):
        if directive := re.match(r"\s*#\s*(if|endif)?", line):
            depth += (directive[1] == "if") - (directive[1] == "endif")
        elif not depth:
            lines.append(line)
    return lines


def with_those_that_compile(
    source: RawSource, compile: Callable[[Sequence[str]], _Result], names: Sequence[str] | None = None
) -> _Result:
    """`compile` adds one line for each name to the source. A name whose line the compiler blames is left out."""
    names = kernels_to_describe(source) if names is None else names
    while True:
        try:
            return compile(names)
        except CompileError as error:
            blamed = {int(line) for line in re.findall(rf"{OUR_FILE}[:(](\d+)", error.log)}
            blamed.update(int(line) for line in re.findall(rf"at line (\d+) of {OUR_FILE}", error.log))
            kept = [name for line, name in enumerate(names, 1) if line not in blamed]
            if len(kept) == len(names) or not {*kept} >= {*source.wanted} & {*names}:
                raise
            names = kept
