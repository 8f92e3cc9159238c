"""Bounds checks for the arrays of `shared=`.

A class in an array's place would break casts, `sizeof` and template deduction. So the arrays stay arrays, and
in a checked body `tile[i][j]` is rewritten as a call, on the same lines.
"""

import re

from .parts import Body, SharedMemory
from .shared_arrays import rows_of
from .text import TOKEN

_BEFORE_EXPRESSION = frozenset(
    "return else do sizeof and or not xor bitand bitor compl and_eq or_eq xor_eq not_eq".split()  # noqa: SIM905
)
_OPENERS, _CLOSERS = ("(", "[", "{"), (")", "]", "}")


def with_shared_checks(body: Body) -> str:
    if not (body.checked and body.shared):
        return body.code
    code = _Code(body.code)
    for array in body.shared:
        uses = [at for at, word in enumerate(code.words) if word == array.name and not code.is_member(at)]
        # Where the name may mean something else, or its row count may be out of reach, it is left alone.
        if not any(code.is_declared(at) or (array._rows and code.is_captured(at)) for at in uses):
            for at in uses:
                _check(code, at, array)
    return code.edited()


def _check(code: "_Code", at: int, array: SharedMemory) -> None:
    subscripts = code.subscripts_after(at)[: len(array.shape)]
    if not subscripts:
        return
    addressed = code.is_addressed(at) and len(subscripts) == len(code.subscripts_after(at))
    code.edits[at] = (
        f' ::cubepack::shared_at<{str(addressed).lower()}>({array.name}, "{array.name}", {rows_of(array)}, '
        "{__FILE__, __LINE__}"
    )
    for opening, closing in subscripts:
        code.edits[opening], code.edits[closing] = ", (", ")"
    code.edits[subscripts[-1][1]] = "))"


class _Code:
    def __init__(self, text: str) -> None:
        self._text = text
        self._matches = [match for match in re.finditer(TOKEN, text) if not match[0].startswith(("//", "/*"))]
        self.words = [match[0] for match in self._matches]
        self.edits: dict[int, str] = {}
        self._closing: dict[int, int] = {}
        self._enclosing: list[str] = []
        opened: list[int] = []
        for at, word in enumerate(self.words):
            self._enclosing.append(self.words[opened[-1]] if opened else "")
            if word in _OPENERS:
                opened.append(at)
            elif word in _CLOSERS and opened:
                self._closing[opened.pop()] = at

    def edited(self) -> str:
        pieces, done = [], 0
        for at, replacement in sorted(self.edits.items()):
            pieces += [self._text[done : self._matches[at].start()], replacement]
            done = self._matches[at].end()
        return "".join([*pieces, self._text[done:]])

    def subscripts_after(self, at: int) -> list[tuple[int, int]]:
        """Each one's two brackets."""
        found = []
        while self._word(at + 1) == "[" and self._word(closing := self._closing.get(at + 1, -1)) == "]":
            found.append((at + 1, closing))
            at = closing
        return found

    def is_member(self, at: int) -> bool:
        return self._word(at - 1) in (".", "::", "#") or self._joined(at - 2, "->")

    def is_declared(self, at: int) -> bool:
        """As in `float name[4]`, `float a, name[4]`, `float* name` and `auto& name`."""
        before = self._word(at - 1)
        if before in ("*", "&", ">") and self._word(at + 1) != "[":
            return before == ">" or self._word(at - 2) in ("*", ">") or self._is_name(at - 2)
        return self._is_name(at - 1) or (before in (",", "*") and self._is_in_declaration(at))

    def is_captured(self, at: int) -> bool:
        return self._enclosing[at] == "[" and self._word(at + 1) in (",", "]")

    def is_addressed(self, at: int) -> bool:
        if self._word(at - 1) != "&" or self._joined(at - 2, "&&"):
            return False
        before = self._word(at - 2)
        if before == ")":
            return self._word(at - 3) == "*"  # a cast
        return before in _BEFORE_EXPRESSION or not (before == "]" or before[-1:].isalnum() or self._is_name(at - 2))

    def _is_in_declaration(self, at: int) -> bool:
        """Whether it is a declarator of a statement that starts with a type."""
        start, initialized = at, False
        while start and self._word(start - 1) not in (";", "{", "}"):
            start -= 1
            initialized |= self._word(start) == "="
        is_star = self._word(at - 1) == "*"
        if self._enclosing[at] in ("(", "[") or (is_star and initialized) or not self._is_name(start):
            return False
        return self._is_name(start + 1) or self._word(start + 1) == "*"

    def _is_name(self, at: int) -> bool:
        return self._word(at).isidentifier() and self._word(at) not in _BEFORE_EXPRESSION and not self._in_directive(at)

    def _in_directive(self, at: int) -> bool:
        start = self._matches[at].start()
        return self._text[self._text.rfind("\n", 0, start) + 1 : start].lstrip().startswith("#")

    def _joined(self, at: int, operator: str) -> bool:
        return at >= 0 and self._text.startswith(operator, self._matches[at].start())

    def _word(self, at: int) -> str:
        return self.words[at] if 0 <= at < len(self.words) else ""
