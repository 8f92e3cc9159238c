"""What the user's text says of a variable that the compiler has made. It errs towards one that is written."""

import re
from typing import NamedTuple

from .text import KEYWORDS, tokens

_QUALIFIED = r"\b(?:__device__|__managed__|__constant__|static)\s[^;(){}]*?"
_DECLARING_MACRO = r"(#\s*define\s+(\w+)\(([^()]*)\)(.*\b(?:__device__|__managed__|static)\b.*))"
_SUBSCRIPT = r"\s*\[(?:[^][]|\[[^][]*\])*\]"
_FIXED_WORD = r"\W+|__\w+__|[iuf](8|16|32|64)|u?int\d+_t|size_t"
_MAY_WRITE_BEFORE = r"(\+\+|--|&|&\s*\w+\s*[=:{]|\breturn)[\s(]*$"
_MAY_WRITE_AFTER = r"[\s)]*(\+\+|--|\.|([-+*/%&|^]|<<|>>)?=(?!=))"


class Declaration(NamedTuple):
    name: str
    words: set[str]  # those of its type and its initial value that may mean another thing in another variant


def written_variable(symbol: str, code: str) -> Declaration | None:
    """None if the code, which has no comments, does not declare it, or only reads it."""
    for name in _names_in(symbol):
        start = r"(?m:^)[\w ]+ " if name == symbol else "(?!)"  # NVRTC needs no qualifier
        declarator = rf"({re.escape(name)})((?:{_SUBSCRIPT})*)\s*(?:;|([={{,])[^;]*;)"
        # A library brings many symbols, and a search that starts with the name rules one out far sooner.
        found = re.search(declarator, code) and re.search(rf"(?:{_QUALIFIED}|{start})(?<![\w.]){declarator}", code)
        if not found:
            continue
        before, has_value = code[found.start() : found.start(1)], found[3] in ("=", "{")
        if re.search(r"\b(__constant__|constexpr)\b|\bconst\b[^*]*$", before):
            return None
        # A pointer's initial value is an address in its own module.
        if has_value and ("*" in before or _is_only_read(name, found[2], code[: found.start()] + code[found.end() :])):
            return None
        words = {word for word in tokens(found[0]) if not re.fullmatch(_FIXED_WORD, word)}
        return Declaration(name, words - KEYWORDS - {name})
    return None


def with_declarations_expanded(code: str) -> str:
    """Each use of a function-like macro that may declare a variable becomes its text."""
    code = code.replace("\\\n", "")
    for definition, macro, parameters, body in re.findall(_DECLARING_MACRO, code):

        def expansion(use: re.Match[str], parameters: str = parameters, body: str = body) -> str:
            given = dict(zip(map(str.strip, parameters.split(",")), use[1].split(","), strict=False))
            return re.sub(r"\s*##\s*", "", re.sub(r"\w+", lambda word: given.get(word[0], word[0]), body))

        code = re.sub(rf"\b{macro}\s*\(((?:[^()]|\([^()]*\))*)\)", expansion, code.replace(definition, ""))
    return code


def _names_in(symbol: str) -> list[str]:
    """A mangled name spells each identifier after its length. The variable's own is the last."""
    if not symbol.startswith("_Z"):
        return [symbol.partition(".")[0]]
    pieces = re.finditer(r"(?=(\d+)([A-Za-z_]\w*))", symbol)
    return [each[2][: int(each[1])] for each in pieces if 0 < int(each[1]) <= len(each[2])][::-1]


def _is_only_read(name: str, extents: str, code: str) -> bool:
    rank = len(re.findall(_SUBSCRIPT, extents))
    for use in re.finditer(rf"\b{re.escape(name)}\b((?:{_SUBSCRIPT})*)", code):
        before, after = code[max(use.start() - 80, 0) : use.start()].rstrip(), code[use.end() : use.end() + 80].lstrip()
        is_argument = before.endswith(("(", ",")) and after.startswith((")", ","))
        decays = len(re.findall(_SUBSCRIPT, use[1])) < rank
        if is_argument or decays or re.search(_MAY_WRITE_BEFORE, before) or re.match(_MAY_WRITE_AFTER, after):
            return False
    return True
