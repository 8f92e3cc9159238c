"""Bounds checks for the arrays of `shared=`.

A class in an array's place would break casts, `sizeof` and template deduction. So the arrays stay arrays, and
in a checked body `tile[i][j]` is rewritten as a call, on the same lines. The call tells by the type of `tile`
whether the name means our array there, or something that hides it.
"""

import re

from .guesses import guess
from .parts import Body, SharedMemory
from .shared_arrays import rows_of
from .text import TOKEN, Origin, line_directive

_BEFORE_EXPRESSION = frozenset(
    "return else do sizeof and or not xor bitand bitor compl and_eq or_eq xor_eq not_eq".split()  # noqa: SIM905
)
_OPENERS, _CLOSERS = ("(", "[", "{"), (")", "]", "}")


def with_shared_checks(body: Body, origin: Origin) -> str:
    if not (body.checked and body.shared):
        return body.code
    code, start = _Code(body.code), line_directive(origin)
    for array in body.shared:
        for at, word in enumerate(code.words):
            is_use = word == array.name and not code.is_member(at) and not code.is_declarator(at)
            if is_use and not (array._rows and code.is_cut_off(at)):  # a row count that varies is a local variable
                _check(code, at, array)
    unchecked = f'{start}\n#warning "the subscripts of its shared arrays cannot be checked"\n{start}\n{body.code}'
    return guess("the subscripts were read right", True, f"{start}\n{code.edited()}", unchecked)


def _check(code: "_Code", at: int, array: SharedMemory) -> None:
    subscripts = code.subscripts_after(at)[: len(array.shape)]
    if not subscripts:
        return
    addressed = code.is_addressed(at) and len(subscripts) == len(code.subscripts_after(at))
    code.edits[at] = (
        f" ::cubepack::shared_at<{str(addressed).lower()}, cubepack_type_{array.name}, decltype({array.name})>"
        f'({array.name}, "{array.name}", {rows_of(array)}, {{__FILE__, __LINE__}}'
    )
    for opening, closing in subscripts:
        code.edits[opening], code.edits[closing] = ", ::cubepack::Subscript{}[", "]"
    code.edits[subscripts[-1][1]] = "])"


class _Code:
    def __init__(self, text: str) -> None:
        self._text = text
        self._matches = [match for match in re.finditer(TOKEN, text) if not match[0].startswith(("//", "/*"))]
        self.words = [match[0] for match in self._matches]
        self.edits: dict[int, str] = {}
        self._closing: dict[int, int] = {}
        self._enclosing: list[int] = []  # by word, the bracket that it is in, or -1
        opened: list[int] = []
        for at, word in enumerate(self.words):
            self._enclosing.append(opened[-1] if opened else -1)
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
        """The places of the opening and the closing bracket of each subscript that follows a word."""
        found = []
        while self._word(at + 1) == "[" and self._word(closing := self._closing.get(at + 1, -1)) == "]":
            found.append((at + 1, closing))
            at = closing
        return found

    def is_member(self, at: int) -> bool:
        return self._word(at - 1) in (".", "::", "#") or self._joined(at - 2, "->")

    def is_declarator(self, at: int) -> bool:
        """As in `float name[4]`, `float a, name[4]` and `float* name[4]`."""
        if self._is_name(at - 1):
            return True
        start, before = self._statement_start(at), self._word(at - 1)
        if before not in (",", "*") or self._word(self._enclosing[at]) in ("(", "[") or not self._is_name(start):
            return False
        is_product = before == "*" and "=" in self.words[start:at]
        return not is_product and (self._is_name(start + 1) or self._word(start + 1) == "*")

    def is_cut_off(self, at: int) -> bool:
        """Whether it is in a local class, or in a lambda that does not capture whatever it names."""
        while (at := self._enclosing[at]) >= 0:
            for k in range(self._statement_start(at), at) if self.words[at] == "{" else ():
                is_lambda = self.words[k] == "[" and not (self._is_name(k - 1) or self._word(k - 1) in (")", "]"))
                captures_all = self._word(k + 1) in ("&", "=") and self._word(k + 2) in (",", "]")
                if self.words[k] in ("struct", "class") or (is_lambda and not captures_all):
                    return True
        return False

    def is_addressed(self, at: int) -> bool:
        if self._word(at - 1) != "&" or self._joined(at - 2, "&&"):
            return False
        before = self._word(at - 2)
        if before == ")":
            return self._word(at - 3) == "*"  # it follows a cast to a pointer
        return before in _BEFORE_EXPRESSION or not (before == "]" or before[-1:].isalnum() or self._is_name(at - 2))

    def _statement_start(self, at: int) -> int:
        while at and self._word(at - 1) not in (";", "{", "}"):
            at -= 1
        return at

    def _is_name(self, at: int) -> bool:
        return self._word(at).isidentifier() and self._word(at) not in _BEFORE_EXPRESSION and not self._in_directive(at)

    def _in_directive(self, at: int) -> bool:
        start = self._matches[at].start()
        return self._text[self._text.rfind("\n", 0, start) + 1 : start].lstrip().startswith("#")

    def _joined(self, at: int, operator: str) -> bool:
        return at >= 0 and self._text.startswith(operator, self._matches[at].start())

    def _word(self, at: int) -> str:
        return self.words[at] if 0 <= at < len(self.words) else ""
