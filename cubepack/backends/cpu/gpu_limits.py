"""What a host compiler accepts and a GPU does not, read from the compiler's output."""

import re

_CONTEXT = r"(?:^.*: (?:In [^:]|  +(?:recursively )?required ).*\n|^(?:In file included| +) from .*\n)*"
_TRAILING_BOUND = r"__global__([^{};#]*?)(__launch_bounds__\s*\((?:[^()]|\([^()]*\))*\))(?=\s*\{)"
_VARIABLE_LENGTH = re.compile(rf"(?m){_CONTEXT}^(.+?:\d+):\d+: .*\[-Wvla[\w-]*\]$(?:\n .*|\n.*: note: .*)*\n?")
_MISSING_RETURN = re.compile(rf"(?m){_CONTEXT}^.*\[-Wreturn-type\]$(?:\n .*|\n.*: note: .*)*\n?")


def split_variable_length_arrays(log: str) -> tuple[list[str], str]:
    """The "file:line" of each, and the log without their warnings."""
    if "[-Wvla" not in log:
        return [], log
    return list(dict.fromkeys(_VARIABLE_LENGTH.findall(log))), _VARIABLE_LENGTH.sub("", log).strip()


def without_missing_returns(log: str) -> str:
    """For code in which no kernel reaches one. g++ warns even of a template that is never used."""
    return _MISSING_RETURN.sub("", log).strip() if "[-Wreturn-type]" in log else log


def with_bounds_first(source: str) -> str:
    """CUDA also takes `__launch_bounds__` after a kernel's parameters, where g++ allows no attribute."""
    return re.sub(_TRAILING_BOUND, r"__global__ \2\1", source) if "__launch_bounds__" in source else source
