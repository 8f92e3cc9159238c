"""The two numbers that say whether machine code from another release may run, and the faults of earlier code."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from .base import Part, Written
from .cache.includes import code_with_headers

# What the host and the code agree on: parameter bytes, each walk's forms and geometry, and cpu/abi.h. A new number
# orphans every bundle, so add a form or grow a table at its end instead. tests/test_launch_abi.py holds us to it.
LAUNCH_ABI = 1

# Raise it in a release that mends device code, or whose code needs more of the host than the last one gave.
REVISION = 1


class _Subject(NamedTuple):
    code: str  # with the user's headers, and without comments
    about: str
    part: Part
    log: str
    options: tuple[str, ...]


class _Fault(NamedTuple):
    mended_in: int  # the first REVISION whose code is free of it
    cpu_only: bool
    affects: Callable[[_Subject], object]
    description: str


_FAULTS = (
    _Fault(
        1,
        False,
        lambda each: each.part[0] in ("variant", "table", "compute kernel") and _has_comma_index(each),
        "x[r, c] compiled, and meant x[c]",
    ),
    _Fault(
        1,
        False,
        lambda each: re.search(r'"holds": \[[^]]*"bool"', each.about),
        "a record's bool could be neither 0 nor 1",
    ),
    _Fault(
        1,
        True,
        lambda each: (
            each.part[:1] == ("alone",)
            and re.search(r"(\bstatic\s+__|\bnamespace\s*\{[^}]*__)(device|constant|managed)__[^(;=]*[;=]", each.code)
        ),
        "a module's kernels did not share its static variables on the CPU",
    ),
    _Fault(
        1,
        True,
        lambda each: (
            re.search(r"\bvolatile\b", each.code) and re.search(r'__shared__|"shared": \{"', each.code + each.about)
        ),
        "the lanes of a warp did not keep in step at volatile shared memory on the CPU",
    ),
    _Fault(
        1,
        True,
        lambda each: re.search(r"\b((ll?r(ound|int)|[jy]n)f?|__powf|__isShared)\s*\(", each.code),
        "llround, jn and their like differed from CUDA's on the CPU",
    ),
    _Fault(
        1,
        True,
        lambda each: re.search(r"\b(CUDA(RT)?_VERSION|__CUDACC_VER\w+)\b", each.code),
        "the toolkit's version macros were not defined on the CPU",
    ),
    _Fault(
        1,
        False,
        lambda each: _may_finish_a_wrapped_total(each),
        "a reduction's total wrapped around in its output's integer type before finish= saw it",
    ),
    _Fault(
        1,
        False,
        lambda each: (
            '"backend": "nvcc"' in each.about
            and re.search(r"(Xcompiler|compiler-options)[= \n]([^\n]*[ ,])?-([DUI]|include)", "\n".join(each.options))
        ),
        "the macros and headers given through -Xcompiler were dropped",
    ),
)


def fault_in(revision: int, on_cpu: bool, written: Written, part: Part, facts: Mapping[str, Any]) -> str | None:
    """What was wrong with code of this revision, if the user's code may meet it."""
    possible = [fault for fault in _FAULTS if revision < fault.mended_in and (on_cpu or not fault.cpu_only)]
    if not possible:
        return None
    code = code_with_headers(written.code, written.options, written.include_dirs)
    subject = _Subject(code, json.dumps(written.about), part, facts["log"], written.options)
    return next((fault.description for fault in possible if fault.affects(subject)), None)


def _has_comma_index(subject: _Subject) -> bool:
    """Seen in the stored log, since the compiler warned of the `r` in `x[r, c]`."""
    return "has no effect" in subject.log and bool(re.search(r"\[[^][]*,[^][]*\]", subject.log))


def _may_finish_a_wrapped_total(subject: _Subject) -> bool:
    about = json.loads(subject.about)
    if "finish" not in about.get("rules", ()) or "acc" in about["rules"]:
        return False
    output = re.search(r'"(?:In)?Out", \["(?:variable|element)", "(\w+)"\]\]', subject.about)
    is_small = not output or re.fullmatch(r"(i|u|u?int)(8|16|32)|bool_?", str(about["types"].get(output[1], output[1])))
    return bool(is_small and re.search(r"\b[ab]\s*[+*]", subject.code))
