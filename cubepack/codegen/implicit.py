"""Names that need no include, such as `uint32_t`, `FLT_MAX`, `CUBE_DIM` and `block_sum`.

Each is declared only for a source that uses it and does not define it, so other sources lose neither time nor a name.
"""

import functools
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from .headers import INCLUDE_DIR, with_headers_inlined
from .text import TAKEN, option_directives, option_folders, tokens

# Headers of one definition a line, from which single lines are taken.
_STANDARD_TABLES = ("std/integer_types.h", "std/integer_limits.h", "std/float_limits.h", "std/math_macros.h")
_GENERATED_TABLES = (*_STANDARD_TABLES, "launch_sizes.h")

# What NVRTC has built in, and few kernels need.
_CPU_HEADERS = {
    "special_math": r"(erfcx|cyl_bessel_i[01]|r?norm|rnorm4d|scalbln)f?|fdivide",
    "directed_rounding": r"__([fd](add|sub|mul|div|rcp|sqrt)|fmaf?|u?(int|ll)2(float|double))_r[duz]|__fmaf_ieee_r.",
    "packed_integers": r"__v[a-z]+[24]|__vi\w+_[su](32|16x2)(_relu)?|__dp2a_(lo|hi)|__fns|__nv_bswap\d\d",
    "machine": r"clock(64)?|__nanosleep|__isShared",
}
# What NVRTC finds ambiguous for integers, or for a float with a double.
_PROMOTED = {
    "CUBEPACK_PROMOTE_ONE": r"a?(sin|cos|tan)h?|r?sqrt|cbrt|exp(2|m1)?|log(2|10|1p)?|erfc?|[lt]gamma|fabs|floor|ceil"
    r"|round|trunc|rint",
    "CUBEPACK_PROMOTE_TWO": r"pow|atan2|hypot|fmod",
}
_COLLECTIVE = r"\b((?:warp|block)_(?:sum|max|min|reduce|inclusive_sum|exclusive_sum))\s*[(<]"
_NARROW_HEADERS = r"cuda_(fp16|bf16|fp8)\.h|mma\.h|float16\.cuh"
_OWN_PHILOX = r"\bnamespace\s+Philox\b|\busing\s+[\w:]+::Philox\b|\btemplate\s*<[^;{}()]*\bPhilox\s*\("

_CUDA_NAMES = r"[iuf]\d+|bf16|half2?|u?(char|short|int|long|longlong|float|double)[1-4]|dim3|Index|Acc|Vector|size_t"

_INCLUDE = r'(?m)^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)'
_TOOLKIT_FOLDERS = ("cuda/", "cub/", "thrust/", "nv/")
_NUMBER_WORDS = frozenset(("bool", "char", "short", "int", "long", "signed", "unsigned", "float", "double", "auto"))
_BEFORE_A_VALUE = frozenset(("return", "case", "if", "elif", "else", "do", "sizeof", "and", "or", "not"))


def implicit_declarations(
    code: str, options: Sequence[str] = (), include_dirs: Sequence[str] = (), *, generated: bool = False
) -> str:
    """Lines to put between the built-ins and the user's code, on either back end. A raw source is not `generated`."""
    text = "\n".join(texts_with_headers(code, options, include_dirs))
    table = _definitions(_GENERATED_TABLES if generated else _STANDARD_TABLES)
    words = set(re.findall(r"\w+", text))
    calls = set(re.findall(r"\b(\w+)\s*\(", text))
    headers, promoted = _matching(_CPU_HEADERS, calls), _matching(_PROMOTED, calls)
    prints = {"printf"} & calls if re.search(_NARROW_HEADERS, text) else set()
    wanted = _undefined((words & table.keys()) | headers.keys() | promoted.keys() | prints, text, table)

    lines = [f"#ifndef {name}\n{table[name]}\n#endif" for name in _with_those_they_need(wanted, table)]
    for header in sorted({headers[name] for name in wanted & headers.keys()}):
        lines.append(f'#ifdef CUBEPACK_CPU\n#include "cubepack/cpu/{header}.h"\n#endif')
    if overloads := [f"{promoted[name]}({name})" for name in sorted(wanted & promoted.keys())]:
        macros = with_headers_inlined('#include "cubepack/std/promotions.h"')
        lines += ["#ifndef CUBEPACK_CPU", macros, *overloads, "#endif"]
    if re.search(r"include\s*<cub/block/block_scan|include\s*<cub/cub", text):
        lines.append("#include <type_traits>")  # CUDA 12's raking scan uses it, and does not include it under NVRTC
    if "printf" in wanted:
        lines.append(with_headers_inlined('#include "cubepack/print.h"'))
    if "Philox" in words and _undefined({"Philox"}, text, {"Philox": "typedef"}) and not re.search(_OWN_PHILOX, text):
        lines.append(with_headers_inlined('#include "cubepack/philox.h"'))
    if collectives := collectives_in(text):
        lines.append(with_headers_inlined('#include "cubepack/collectives.h"'))
        lines += [f"using cubepack::collectives::{name};" for name in collectives]
    return "".join(f"\n{line}" for line in lines)


def collectives_in(text: str) -> list[str]:
    """The warp and block collectives that the text calls and does not define."""
    names = _undefined(set(re.findall(_COLLECTIVE, text)), text, {})
    words = _words(text) if names else []
    return sorted(names - {word for at, word in enumerate(words) if word in names and _has_body(words, at + 1)})


def _has_body(words: Sequence[str], start: int) -> bool:
    """Whether parameters and a function's body start here, whatever the type before its name looks like."""
    depth = 0
    for at in range(start, len(words) - 1):
        depth += (words[at] == "(") - (words[at] == ")")
        if not depth:
            return at > start and words[at + 1] in ("{", "noexcept")
    return False


def free_values(names: set[str], code: str, options: Sequence[str], include_dirs: Sequence[str]) -> set[str]:
    """Those of `names` that the code uses as values, and that can be declared ahead of it."""
    if not (names and code):
        return set()
    text = "\n".join(texts_with_headers(code, options, include_dirs))
    words = _words(text)
    values = {
        word for word, after in itertools.pairwise(words) if after not in ("(", "::") and not after.isidentifier()
    }
    free = {name for name in names & values if not re.fullmatch(TAKEN, name) and not re.fullmatch(_CUDA_NAMES, name)}
    macros = set(re.findall(r"(?m)^[ \t]*#[ \t]*define[ \t]+(\w+)", text))
    return free - macros - _scan(free, _at_file_scope(words), {})[1]


def _at_file_scope(words: Sequence[str]) -> list[str]:
    """Without parameters, template parameters and bodies, where a name of its own only hides ours."""
    kept: list[str] = []
    closers: list[str] = []
    opens_scope = False
    for before, word in itertools.pairwise(["", *words]):
        if closers and word == closers[-1]:
            closers.pop()
        elif word == "(" or (word == "<" and before == "template") or (word == "{" and (closers or not opens_scope)):
            closers.append({"(": ")", "<": ">", "{": "}"}[word])
        elif not closers:
            kept.append(word)
            opens_scope = word in ("enum", "namespace") or (opens_scope and word not in "{;")
    return [*kept, "@", "@"]


def _matching(patterns: dict[str, str], names: set[str]) -> dict[str, str]:
    return {name: key for key, pattern in patterns.items() for name in names if re.fullmatch(pattern, name)}


@functools.cache
def _definitions(headers: tuple[str, ...]) -> dict[str, str]:
    text = "".join((INCLUDE_DIR / "cubepack" / header).read_text() for header in headers)
    return {
        match[1] or match[2]: match[0] for match in re.finditer(r"(?m)^(?:#define (\w+).*|typedef .* (\w+);)", text)
    }


def _with_those_they_need(names: set[str], table: dict[str, str]) -> list[str]:
    found = names & table.keys()
    while more := {word for name in found for word in tokens(table[name]) if word in table} - found:
        found |= more
    return [name for name in table if name in found]


def texts_with_headers(code: str, options: Sequence[str], include_dirs: Sequence[str]) -> Iterator[str]:
    """The code, the macros among its options, and the user's own headers that it may include."""
    folders = [Path(folder) for folder in (*include_dirs, *option_folders(options))]
    pending, seen = [(option_directives(options) + code, Path())], set()
    while pending:
        text, beside = pending.pop()
        yield text
        for name in re.findall(_INCLUDE, text):
            for path in () if name.startswith(_TOOLKIT_FOLDERS) else (base / name for base in (beside, *folders)):
                if os.path.isfile(path) and os.access(path, os.R_OK) and (real := path.resolve()) not in seen:
                    seen.add(real)
                    pending.append((path.read_text(encoding="utf-8-sig", errors="replace"), path.parent))


def _undefined(names: set[str], text: str, table: dict[str, str]) -> set[str]:
    """Those of `names` that the text uses and does not define."""
    used, defined = _scan(names, _words(text) if names else [], table)
    return used - defined


def _words(text: str) -> list[str]:
    """An @ ends each directive, so that its last word is not read as the next line's first."""
    return ["@", "@", *tokens(re.sub(r"(?m)^[ \t]*#.*", r"\g<0>\n@", re.sub(r"\\\r?\n", "", text))), "@", "@"]


def _scan(names: set[str], words: Sequence[str], table: dict[str, str]) -> tuple[set[str], set[str]]:
    """Those of `names` that occur, and those that are defined."""
    used, defined = set(), set()
    in_enum = False
    for at, word in enumerate(words):
        in_enum = word == "enum" or (in_enum and word not in (";", "}", ")"))
        if word in names:
            used.add(word)
            around = words[at - 2 : at + 3]
            is_type = table.get(word, "").startswith("typedef")
            if _defines_type(around) if is_type else _defines_value(around, in_enum):
                defined.add(word)
    return used, defined


def _defines_type(around: Sequence[str]) -> bool:
    _, before, _, after, _ = around
    if after == ";":
        return before not in ("=", ":", "::", "const")
    return before in _NUMBER_WORDS or before in ("define", "using", "struct", "class", "union", "enum")


def _defines_value(around: Sequence[str], in_enum: bool) -> bool:
    """Asking whether it is a macro counts too: such a source brings its own."""
    earlier, before, _, after, later = around
    if before in ("::", "."):
        return after != "("
    if before.isidentifier():
        return before not in _BEFORE_A_VALUE and earlier != "define"
    return (
        (after == "=" and later != "=")
        or (before in ("*", "&") and earlier in _NUMBER_WORDS)
        or (before in ("{", ",") and (in_enum or after == ";"))
        or earlier == "defined"
    )
