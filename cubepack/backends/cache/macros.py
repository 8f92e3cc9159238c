"""The names that `#include SOME_MACRO(...)` may stand for.

Conditionals are not evaluated, so each macro may have any of its definitions, or none.
"""

import itertools
import re
from collections.abc import Iterator, Sequence

COMMENT = r'(?s)//[^\n]*|/\*.*?\*/|("(?:\\.|[^"\\\n])*"|<[\w./+-]+>)'  # or, in the group, what may look like one

_DEFINITION = re.compile(r"define(?:\s|/\*.*?\*/)+(\w+)(?:\(([^)\n]*)\))?((?:/\*(?s:.*?)\*/|.)*)")
_TOKEN = r'"(?:\\.|[^"\\\n])*"|\s*##\s*|#\s*|\w+|\s+|.'
_NAME = r'\s*(?:"([^"]+)"|<([^>]+)>)'
_SPENT = "\0"  # marks a macro's name within its own replacement, where it is not expanded again
_MOST_STEPS = 5000

Tokens = list[str]


class UnfollowableError(Exception):
    """The name may depend on a macro of the compiler's, or has too many readings."""


class Macros:
    def __init__(self) -> None:
        self._definitions: dict[str, dict[tuple[str | None, str], None]] = {}  # parameters and replacement, by name
        self._steps = 0

    def read(self, text: str) -> None:
        for match in _DEFINITION.finditer(text):
            self._definitions.setdefault(match[1], {})[match[2], match[3]] = None

    def header_names(self, expression: str) -> list[str]:
        tokens, self._steps = _tokens(expression), 0
        if tokens[0] not in self._definitions and "(" not in "".join(tokens[1:]).strip()[:1]:
            return []  # a hook that nobody has defined, or prose
        readings = ("".join(each).replace(_SPENT, "") for each in self._expansions(tokens))
        try:
            names = [match[1] or match[2] for each in readings if (match := re.match(_NAME, each))]
        except RecursionError:
            raise UnfollowableError from None
        if not names:
            raise UnfollowableError
        return list(dict.fromkeys(names))

    def _expansions(self, tokens: Tokens) -> Iterator[Tokens]:
        self._steps += 1
        unknown = (each for each in tokens if each not in self._definitions)
        if self._steps > _MOST_STEPS or any(
            re.fullmatch(r"__\w+|CU[A-Z]*_\w*(VERSION|ARCH)", each) for each in unknown
        ):
            raise UnfollowableError
        at = next((at for at, token in enumerate(tokens) if token in self._definitions), None)
        if at is None:
            yield tokens
            return
        head, name, rest = tokens[:at], tokens[at], tokens[at + 1 :]
        yield from ([*head, name, *tail] for tail in self._expansions(rest))
        for parameters, replacement in self._definitions[name]:
            body = [_SPENT + token if token == name else token for token in _tokens(replacement)]
            for replaced in [_pasted(body) + rest] if parameters is None else self._calls(parameters, body, rest):
                yield from (head + each for each in self._expansions(replaced))

    def _calls(self, parameters: str, body: Tokens, following: Tokens) -> Iterator[Tokens]:
        """The body with the arguments that `following` starts with, and then the rest of that."""
        names = [each.strip().removesuffix("...") or "__VA_ARGS__" for each in parameters.split(",")]
        arguments: list[Tokens] = [[]]
        depth = 0
        for at, token in enumerate(following):
            depth += (token == "(") - (token == ")")
            if depth == 1 and token == "," and len(arguments) < len(names):
                arguments.append([])
            elif depth > (token == "("):
                arguments[-1].append(token)
            elif not depth and token == ")":
                readings = (list(self._expansions(_tokens("".join(each)))) for each in arguments)
                for given in itertools.product(*readings):
                    yield _substituted(body, dict(zip(names, given, strict=False))) + following[at + 1 :]
                return
            elif not depth and not token.isspace():
                return


def _tokens(text: str) -> Tokens:
    code = re.sub(COMMENT, lambda match: match[1] or " ", text).strip()
    return [token.strip() or " " for token in re.findall(_TOKEN, code)]


def _substituted(body: Sequence[str], arguments: dict[str, Tokens]) -> Tokens:
    tokens: Tokens = []
    for token in body:
        if token in arguments and tokens[-1:] == ["#"]:
            tokens[-1] = f'"{"".join(arguments[token])}"'
        else:
            tokens += arguments.get(token, [token])
    return _pasted(tokens)


def _pasted(tokens: Sequence[str]) -> Tokens:
    joined: Tokens = []
    for token in tokens:
        if joined[-1:] == ["##"]:
            joined[-2:] = ["".join([*joined[-2:-1], token]).replace(_SPENT, "")]
        else:
            joined.append(token)
    return joined
