"""Where a kernel's shared variables lie. As on an H100, their addresses start at 1024 and fit 18 bits."""

from collections.abc import Iterable
from typing import NamedTuple

from ...limits import H100_SHARED_BYTES
from ...names import source_name
from .syntax import Variable

_START, _END = 1024, 1 << 18  # include/cubepack/ptx/threads.h has the same
_WIDEST_GAP = 32 << 10
_ALL_BANKS = 128  # a gap is a multiple of this, so that it leaves each variable in its banks
_DYNAMIC_ALIGNMENT = 16


class SharedLayout(NamedTuple):
    addresses: dict[Variable, int]
    static_bytes: int  # before the dynamic part, were there no gaps
    uses_extern: bool

    @staticmethod
    def name_of(variable: Variable) -> str:
        """For the sanitizer. The arrays of `shared=` announce themselves, so their storage has none."""
        if variable.name.endswith("cubepack_shared"):
            return ""
        return "the extern __shared__ array" if variable.is_extern else source_name(variable.name).rpartition("::")[2]


def lay_out_shared(used: Iterable[Variable], with_gaps: bool) -> SharedLayout:
    """With gaps, a pointer that runs off one variable does not land in the next."""
    variables = sorted(dict.fromkeys(used), key=lambda variable: variable.line)
    fixed, externs = ([each for each in variables if each.is_extern is wanted] for wanted in (False, True))

    def placed(gap: int) -> tuple[dict[Variable, int], int]:
        addresses, end = {}, _START
        for variable in fixed:
            addresses[variable] = end + -end % variable.alignment
            end = addresses[variable] + variable.size + gap
        if externs:
            end += -end % max(_DYNAMIC_ALIGNMENT, *(each.alignment for each in externs))
        return addresses | dict.fromkeys(externs, end), end - _START

    addresses, static_bytes = placed(0)
    if with_gaps and fixed:
        room = _END - _START - (H100_SHARED_BYTES if externs else static_bytes)
        step = max(_ALL_BANKS, *(each.alignment for each in variables))
        addresses, _ = placed(max(min(room // len(fixed), _WIDEST_GAP), 0) // step * step)
    return SharedLayout(addresses, static_bytes, bool(externs))
