"""What a host compiler accepts and a GPU does not, read from the compiler's output."""

import platform
import re
from collections.abc import Sequence

from .elf import Symbol

_NOP_BYTES = 4 if platform.machine() == "aarch64" else 1
_CONTEXT = r"(?:^.*: (?:In [^:]|  +(?:recursively )?required ).*\n|^(?:In file included| +) from .*\n)*"
_TRAILING_BOUND = r"__global__([^{};#]*?)(__launch_bounds__\s*\((?:[^()]|\([^()]*\))*\))(?=\s*\{)"
_VARIABLE_LENGTH = re.compile(rf"(?m){_CONTEXT}^(.+?:\d+):\d+: .*\[-Wvla[\w-]*\]$(?:\n .*|\n.*: note: .*)*\n?")


def split_variable_length_arrays(log: str) -> tuple[list[str], str]:
    """The "file:line" of each, and the log without their warnings."""
    if "[-Wvla" not in log:
        return [], log
    return list(dict.fromkeys(_VARIABLE_LENGTH.findall(log))), _VARIABLE_LENGTH.sub("", log).strip()


def launch_bound(compiled: Sequence[Symbol], linked: Sequence[Symbol]) -> int | None:
    """Of the kernel that the linker kept. qualifiers.h spells it as that many no-ops before the function,
    which has a section to itself."""
    kept = {symbol.name for symbol in linked}
    bounds = (symbol.offset for symbol in compiled if symbol.padded and symbol.name in kept)
    return min((bound // _NOP_BYTES for bound in bounds), default=None)


def with_bounds_first(source: str) -> str:
    """CUDA also takes `__launch_bounds__` after a kernel's parameters, where g++ allows no attribute."""
    return re.sub(_TRAILING_BOUND, r"__global__ \2\1", source) if "__launch_bounds__" in source else source
