"""The sanitizer and the profile. Only a launch imports the rest, so that `import cubepack` stays quick."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from ..._native.launch.executable import Interception, intercept_everywhere
from ...lazy_imports import imported
from ...switches import is_on
from .results import Profile


def sanitize() -> AbstractContextManager[None]:
    """Runs each launch of this thread or task on the CPU, and raises `SanitizerError` for its races and bad accesses.

    with cubepack.sanitize():
        reduce(x, out)
    """
    return Interception(_sanitized)


def profile_of(name: str, call: Callable[[], object]) -> Profile:
    """Of the launches that `call` makes."""
    launch, counts = imported(f"{__name__}.launch"), imported(f"{__name__}.counts")
    totals = counts.Totals()
    with Interception(lambda *described: launch.run(*described, totals=totals)):
        call()
    return Profile(name, totals.lines())


def _sanitized(*described: Any) -> None:
    imported(f"{__name__}.launch").run(*described)


if is_on("CUBEPACK_SANITIZE"):
    intercept_everywhere(_sanitized)
