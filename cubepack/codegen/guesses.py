"""Guesses about the user's C++, written into the source so that the compiler can overrule them.

A guess is an `#if 0` or an `#if 1` with a label. If the source does not compile, the guesses that the errors point to
are turned over and it is compiled again. That happens below the cache and the bundles, which keep the outcome under
the key of the first attempt. Neither the parameters nor the geometry of a launch may depend on a guess.
"""

import functools
import re
from collections.abc import Callable, Iterator, Sequence, Set
from typing import Concatenate, ParamSpec, TypeAlias, TypeVar

from ..errors import CompileError

COMMA_QUESTION = "// cubepack asks the compiler: is there a comma in a subscript?"

_GUESS = r"(?m)^#if ([01]) // cubepack guesses: (.*)$"
_MOST_ATTEMPTS = 8
# In C++20 mode, each compiler reports the comma of `x[r, c]`, and no other.
_COMMA_REPORT = r"(?m)^(\S.*?:) (?:warning|error)[^:\n]*: .*comma (?:operator|expression) in (?:an )?array subscript"
_COMMA_ADVICE = "C++ reads x[r, c] as x[c]; write x(r, c) for a tensor, or tile[r][c] for an array"

_Built = TypeVar("_Built")
_Rest = ParamSpec("_Rest")
_Compile: TypeAlias = Callable[Concatenate[str, Sequence[str], _Rest], _Built]  # takes a source and its options first


def guess(label: str, holds: bool, lines: str, otherwise: str = "") -> str:
    """The label is a pattern for the names that `lines` declare. One with a space in it is doubted after any error."""
    return (
        f"#if {int(holds)} // cubepack guesses: {label}\n{lines}\n"
        + f"#else\n{otherwise}\n" * bool(otherwise)
        + "#endif"
    )


def settling_guesses(compile: _Compile[_Rest, _Built]) -> _Compile[_Rest, _Built]:
    """Decorates a function that runs a compiler, and raises its log as a CompileError."""

    @functools.wraps(compile)
    def settling(source: str, options: Sequence[str], /, *args: _Rest.args, **kwargs: _Rest.kwargs) -> _Built:
        source, built = _first_that_compiles(source, lambda text: compile(text, options, *args, **kwargs))
        if COMMA_QUESTION in source:
            try:
                compile(
                    f'{source}\nstatic_assert(false, "so that the log is raised");', _as_cpp20(options), *args, **kwargs
                )
            except CompileError as error:
                if places := re.findall(_COMMA_REPORT, str(error)):
                    raise CompileError("\n".join(f"{place} error: {_COMMA_ADVICE}" for place in places)) from None
        return built

    return settling


def _first_that_compiles(source: str, compile: Callable[[str], _Built]) -> tuple[str, _Built]:
    """If none does, the mistake is the user's, and the error comes from an attempt that took nothing away."""
    attempts, errors = [(source, True)], []
    for text, is_intact in attempts:
        try:
            return text, compile(text)
        except CompileError as error:
            errors += [error] * is_intact
            for labels, adds in _suspects(text, str(error)):
                other = _turned_over(text, labels)
                if len(attempts) < _MOST_ATTEMPTS and all(other != each for each, _ in attempts):
                    attempts.append((other, is_intact and adds))
    raise min(errors, key=lambda error: str(error).count("error"))


def _suspects(source: str, log: str) -> Iterator[tuple[Set[str], bool]]:
    """Each set of guesses to turn over, and whether that only adds declarations."""
    guesses = re.findall(_GUESS, source)

    def named_in(text: str, state: str) -> set[str]:
        words = set(re.findall(r"\w+", text))
        return {label for holds, label in guesses if holds == state and any(map(re.compile(label).fullmatch, words))}

    yield named_in(" ".join(re.findall(r"\berror\b.*", log)), "0"), True
    yield named_in(log, "1"), False  # a macro's name may be only in the line that the compiler quotes
    yield from (({label}, False) for _, label in guesses if " " in label)


def _turned_over(source: str, labels: Set[str]) -> str:
    return re.sub(_GUESS, lambda at: at[0].replace(at[1], str(int(at[1]) ^ (at[2] in labels)), 1), source)


def _as_cpp20(options: Sequence[str]) -> list[str]:
    """The same options, but for C++20 and with warnings on."""
    overridden = r"\s*(--?std([= ].*)?|c\+\+\d\d|-w|--?disable-warnings)\s*"
    return [*(option for option in options if not re.fullmatch(overridden, option)), "-std=c++20"]
