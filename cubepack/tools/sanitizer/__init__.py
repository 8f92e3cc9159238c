"""The sanitizer and the profile. Only a launch imports the rest, so that `import cubepack` stays quick."""

import functools
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from ..._native.launch.executable import InterceptedLaunch, Interception, intercept_everywhere
from ...lazy_imports import imported
from ...switches import is_on
from .results import Finding, Profile


def sanitize(*, ptx: bool = False, ignore: Callable[[Finding], object] | None = None) -> AbstractContextManager[None]:
    """Runs each launch of this thread or task on the CPU, and raises `SanitizerError` for its races and bad accesses.

    With `ptx` it runs what NVIDIA's compiler makes of the source. Findings for which `ignore` is true are dropped.

        with cubepack.sanitize():
            reduce(x, out)
    """
    if ignore is not None and not callable(ignore):
        raise TypeError(f"sanitize(): ignore must be a function of a finding, not {type(ignore).__name__}")
    return Interception(functools.partial(_sanitized, past=threading.local(), ptx=bool(ptx), ignore=ignore))


def profile_of(name: str, call: Callable[[], object]) -> Profile:
    """Counts the memory traffic of the launches that `call` makes."""
    totals = imported(f"{__name__}.counts").Totals()
    with Interception(functools.partial(_sanitized, past=threading.local(), totals=totals)):
        call()
    return Profile(name, totals.lines())


def _sanitized(launch: InterceptedLaunch, **settings: Any) -> None:
    imported(f"{__name__}.launch").SanitizedLaunch(launch, **settings).run()


if is_on("CUBEPACK_SANITIZE"):
    intercept_everywhere(functools.partial(_sanitized, past=threading.local()))
