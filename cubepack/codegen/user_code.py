"""What the text of a kernel's C++ says: which names it uses, and which it seems to define.

Text cannot settle what code means. So each answer here is of one of two kinds. A `may_read` answer errs only towards
yes, which costs speed. Any other is a guess. It goes into the source through guesses.py, for the compiler to overrule.
"""

import functools
import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

from .headers import INCLUDE_DIR
from .text import option_directives, option_folders, tokens

INCLUDE = r'(?m)^[ \t]*#[ \t]*include(?:_next)?\b[ \t]*(?:([<"])([^>"\n]+))?'

_MOST_HEADER_BYTES = 300_000  # a library such as CuTe has megabytes, which would take seconds to read
_TOOLKIT_FOLDERS = ("cuda/", "cub/", "thrust/", "nv/")
# With the standard ones, these headers have no function that asks where its thread is.
_POSITIONLESS_HEADERS = r"cuda_(fp16|bf16|fp8|runtime)\.h|cuda\.h|math_constants\.h|cu[pC].*|cuda/std/.*"
_GEOMETRY = r"(thread|block)Idx|gridDim|cooperative_groups|cub|info|((ABSOLUTE|UNIT|CUBE)_POS|CUBE_COUNT)(_[XYZ])?"
_GEOMETRY_IN_PTX = r"%(tid|n?ctaid|laneid|warpid|lanemask|cluster)"

_NUMBER_WORDS = frozenset(("bool", "char", "short", "int", "long", "signed", "unsigned", "float", "double", "auto"))
_BEFORE_A_USE = frozenset(("return", "case", "if", "elif", "else", "do", "sizeof", "and", "or", "not", "const"))
_END = "@"  # follows each directive, so that its last word is not read as the next line's first


class UserCode:
    """A preamble and a body, with the macros among their options and the user's own headers."""

    def __init__(self, preamble: str, body: str, options: Sequence[str], include_dirs: Sequence[str]) -> None:
        own = f"{option_directives(options)}{preamble}\n{body}"
        self.own_names = frozenset(_words(own))  # without those of the headers
        self.is_whole = True  # else part of it is in headers that were not read
        self.libraries: set[str] = set()  # the headers that it includes and that are not the user's
        self._body = frozenset(_words(body))
        self._texts = list(self._with_headers(own, [*map(Path, (*include_dirs, *option_folders(options)))]))
        self._words = [_END, _END, *(word for text in self._texts for word in _words(text)), _END, _END]
        self._places: dict[str, list[int]] = {}  # of each name among the words
        for at, word in enumerate(self._words):
            self._places.setdefault(word, []).append(at)
        self.names = self._places.keys()
        # It may use names that were not seen: in a header that was not read, or pasted together by a macro.
        self.hides_names = not self.is_whole or any("##" in text for text in self._texts)

    def _with_headers(self, code: str, folders: Sequence[Path]) -> Iterator[str]:
        pending, seen, room = deque([(code, Path())]), set(), _MOST_HEADER_BYTES
        while pending:
            text, beside = pending.popleft()
            yield text
            for opener, name in re.findall(INCLUDE, text):
                bases = () if name.startswith(_TOOLKIT_FOLDERS) else (beside, *folders)
                paths = [base / name for base in bases if os.path.isfile(base / name)]
                if not paths:
                    self.libraries.add(name)
                    # A header that a macro names, or a quoted one that was not found, may be the user's.
                    self.is_whole &= opener == "<" or _is_positionless(name)
                for path in paths:
                    if (real := os.path.realpath(path)) in seen:
                        continue
                    seen.add(real)
                    if (room := room - path.stat().st_size) < 0 or not os.access(path, os.R_OK):
                        self.is_whole = False
                        yield from (each for each, _ in pending)
                        return
                    pending.append((path.read_text(encoding="utf-8-sig", errors="replace"), path.parent))

    @property
    def may_read_index(self) -> bool:
        """Whether the body may name `i`: itself, through a macro, or in a file that it includes."""
        return (
            not self.is_whole
            or "i" in (self.names if "include" in self._body else self._body)
            or any("i" in macro for macro in self._macros())
        )

    @property
    def may_read_geometry(self) -> bool:
        """Whether it may tell which thread or block runs it, or how large the launch is."""
        return (
            self.hides_names
            or bool(self.matching(_GEOMETRY))
            or any(re.search(_GEOMETRY_IN_PTX, text) for text in self._texts)
            or not all(map(_is_positionless, self.libraries))
        )

    @property
    def may_have_comma_in_subscript(self) -> bool:
        """As in `x[r, c]`, and not in `auto [r, c]` or `x[min(r, c)]`."""
        commas = {",", "__VA_ARGS__"}
        commas |= {macro[0] for macro in self._macros() if commas & set(_outermost(macro))}
        words = self._words
        return not self.is_whole or any(
            not commas.isdisjoint(_outermost(words, at + 1))
            for at, word in enumerate(words)
            if word == "[" and words[at - 1] != "auto" and (words[at - 1].isidentifier() or words[at - 1] in ")]")
        )

    def matching(self, pattern: str) -> set[str]:
        return set(filter(re.compile(pattern).fullmatch, self.names))

    def calls(self, name: str) -> bool:
        return any(self._words[at + 1] in ("(", "<") for at in self._places.get(name, ()))

    def only_calls(self, name: str) -> bool:
        """Whether the name surely means a function from elsewhere. A macro could make one of the user's own."""
        plain = all(self._words[at + 1] in ("(", "<") for at in self._places.get(name, ()))
        return plain and not self.hides_names and not self.seems_to_define(name)

    def seems_to_define(self, name: str) -> bool:
        """In any scope. Asking whether it is a macro counts too: such a source brings its own."""
        return any(map(self._seems_defined_at, self._places.get(name, ())))

    def _seems_defined_at(self, at: int) -> bool:
        earlier, before, _, after, later = self._words[at - 2 : at + 3]
        if before in ("define", "defined") or earlier == "defined":
            return True
        if before in ("::", "."):
            return after != "("
        if after.isidentifier() or after in "*&":  # it is the type in a declaration
            return False
        if before.isidentifier():
            return before not in _BEFORE_A_USE and earlier != "define"
        return (
            (after == "=" and later != "=")
            or (before in "*&" and earlier in _NUMBER_WORDS)
            or (before in "}," and after == ";")
            or (after == "(" and _word_after_group(self._words, at + 1) in ("{", "noexcept"))
        )

    def _macros(self) -> Iterator[Sequence[str]]:
        """The words of each macro's definition, from its name on."""
        return (self._words[at + 1 : self._words.index(_END, at + 1)] for at in self._places.get("define", ()))


@functools.lru_cache(maxsize=128)
def _words(text: str) -> list[str]:
    return tokens(re.sub(r"(?m)^[ \t]*#.*", rf"\g<0>\n{_END}", re.sub(r"\\\r?\n", "", text)))


def _outermost(words: Sequence[str], start: int = 0) -> Iterator[str]:
    """The words from `start` that are in no inner brackets, up to and with the bracket that closes them all."""
    depth = 0
    for at in range(start, len(words)):
        if depth == 0:
            yield words[at]
        if (depth := depth + (words[at] in "([{") - (words[at] in ")]}")) < 0:
            return


def _word_after_group(words: Sequence[str], opening: int) -> str:
    outermost = _outermost(words, opening)
    next(outermost)
    return next(outermost, "")


def _is_positionless(header: str) -> bool:
    return bool(re.fullmatch(_POSITIONLESS_HEADERS, header)) or (
        not header.startswith("cub/") and os.path.isfile(INCLUDE_DIR / "cuda_toolkit" / header)
    )
