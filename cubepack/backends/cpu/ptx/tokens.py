"""PTX text as tokens that know their lines, and the constants that they spell."""

import operator
import re
import struct
from collections.abc import Callable
from typing import NoReturn

from .syntax import PtxError, Real

MAX_BYTES = 32 << 20
MAX_DEPTH = 64  # of scopes and of brackets

_END = ""
# Comments and the debugger's sections are one token each. One that never ends takes the rest, so nothing is quadratic.
_TOKEN = re.compile(
    r"""\.section\b[^}]*\}?|//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:[^"\\\n]|\\[^\n])*"?|\d+\.\d*[eE][-+]\d+"""
    r"|[\w$%.]+(?:::[\w.]+)*|<<|>>|\S|\n",
    re.DOTALL | re.ASCII,
)
_INTEGER = re.compile(r"(0x[0-9a-f]{1,16}|0b[01]{1,64}|(0[0-7]{1,22})|[1-9]\d{0,19}|0)u?", re.IGNORECASE | re.ASCII)
_EXACT_REAL = re.compile(r"0(?:f([0-9a-f]{8})|d([0-9a-f]{16}))", re.IGNORECASE)
_DECIMAL_REAL = re.compile(r"\d{1,400}(?:\.\d{0,400})?(?:e[-+]?\d{1,4})?", re.IGNORECASE | re.ASCII)

# With their precedence. Values are 64 bits wide and signed.
_BINARY: dict[str, tuple[int, Callable[[int, int], int]]] = {
    "|": (1, operator.or_),
    "^": (2, operator.xor),
    "&": (3, operator.and_),
    "<<": (4, lambda a, b: a << (b & 63)),
    ">>": (4, lambda a, b: a >> (b & 63)),
    "+": (5, operator.add),
    "-": (5, operator.sub),
    "*": (6, operator.mul),
    "/": (6, lambda a, b: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)),
}
_UNARY: dict[str, Callable[[int], int]] = {"-": operator.neg, "+": operator.pos, "~": operator.inv}


def shown(text: str) -> str:
    """For a message."""
    return f"`{ascii(text[:60])[1:-1]}{'...' * (len(text) > 60)}`"


def _wrapped(value: int) -> int:
    return (value + (1 << 63)) % (1 << 64) - (1 << 63)


class Tokens:
    def __init__(self, text: str) -> None:
        if len(text) > MAX_BYTES:
            raise PtxError(text.count("\n", 0, MAX_BYTES) + 1, f"the PTX passes the limit of {MAX_BYTES >> 20} MiB")
        self._matches = _TOKEN.finditer(text)
        self._ahead = 1  # the line that the search has come to
        self.next, self.line = _END, 1
        self.take()

    def take(self) -> str:
        taken, self.next = self.next, _END
        for match in self._matches:
            token = match[0]
            if token == "\n":
                self._ahead += 1
            elif token.startswith(("//", "/*", ".section")):
                if not token.endswith({"//": "", "/*": "*/", ".s": "}"}[token[:2]]):
                    raise PtxError(self._ahead, "the PTX ends in a comment or a section that starts here")
                self._ahead += token.count("\n")
            else:
                self.next, self.line = token, self._ahead
                break
        return taken

    def skip(self, token: str) -> bool:
        """Takes it if it is next."""
        if self.next != token:
            return False
        self.take()
        return True

    def expect(self, token: str) -> None:
        if not self.skip(token):
            self.fail(f"`{token}`")

    def fail(self, expected: str) -> NoReturn:
        found = f"found {shown(self.next)}" if self.next else "the PTX ends"
        raise PtxError(self.line, f"expected {expected}, but {found}")

    def identifier(self) -> str:
        if not re.match(r"[A-Za-z_$%]", self.next):
            self.fail("a name")
        return self.take()

    def string(self) -> str:
        if len(self.next) < 2 or self.next[0] != '"' or self.next[-1] != '"':
            self.fail("a string")
        escaped = self.take()[1:-1].encode(errors="replace")
        plain = re.sub(rb"\\(?:([0-3][0-7]{2})|(.))", lambda at: at[2] or bytes([int(at[1], 8)]), escaped)
        return plain.decode(errors="replace")

    def count(self) -> int:
        """A number that stands alone, and is not negative."""
        if not (match := _INTEGER.fullmatch(self.next)):
            self.fail("a number")
        self.take()
        return int(match[1], 8 if match[2] else 0)

    def constant(self) -> int | Real:
        negated = self.skip("-")
        if match := _EXACT_REAL.fullmatch(self.next):
            real = Real(int(match[1] or match[2], 16), 32 if match[1] else 64)
        elif not _INTEGER.fullmatch(self.next) and not self.next.isdigit() and _DECIMAL_REAL.fullmatch(self.next):
            real = Real(int.from_bytes(struct.pack("<d", float(self.next)), "little"), 64)
        else:
            return self.continued(-self._term(0) if negated else self._term(0))
        self.take()
        return real._replace(bits=real.bits ^ negated << real.size - 1)

    def integer(self) -> int:
        return self.continued(self._term(0))

    def _term(self, depth: int) -> int:
        if depth > MAX_DEPTH:
            raise PtxError(self.line, f"a constant is nested deeper than the limit of {MAX_DEPTH}")
        if self.next in _UNARY:
            return _UNARY[self.take()](self._term(depth + 1))
        if self.skip("("):
            value = self.continued(self._term(depth + 1), 1, depth + 1)
            self.expect(")")
            return value
        return _wrapped(self.count())

    def continued(self, value: int, loosest: int = 1, depth: int = 0) -> int:
        """The rest of an expression that starts with this value."""
        while self.next in _BINARY and _BINARY[self.next][0] >= loosest:
            line, sign = self.line, self.take()
            precedence, function = _BINARY[sign]
            right = self.continued(self._term(depth), precedence + 1, depth + 1)
            if sign == "/" and not right:
                raise PtxError(line, "a constant is divided by zero")
            value = _wrapped(function(value, right))
        return value
