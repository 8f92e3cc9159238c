"""What a kernel takes from a multiprocessor, read from the assembler's report, and how many blocks then fit."""

import math
import re
from typing import NamedTuple

VERBOSE = "--ptxas-options=-v"  # asks for the report

_WARP, _MAX_THREADS = 32, 1024
_QUARTER_REGISTERS = 16384  # a warp's registers come from one of a multiprocessor's four parts


class Multiprocessor(NamedTuple):
    warps: int
    blocks: int
    shared_kib: int


# By compute capability. The figures are those of the toolkit's cuda_occupancy.h and libcu++'s arch_traits.
MULTIPROCESSORS = {
    70: Multiprocessor(64, 32, 96),
    75: Multiprocessor(32, 16, 64),
    80: Multiprocessor(64, 32, 164),
    **dict.fromkeys((86, 88), Multiprocessor(48, 16, 100)),
    87: Multiprocessor(48, 16, 164),
    **dict.fromkeys((89, 120, 121), Multiprocessor(48, 24, 100)),
    **dict.fromkeys((90, 100, 103), Multiprocessor(64, 32, 228)),
    **dict.fromkeys((101, 110), Multiprocessor(48, 24, 228)),
}


class Usage(NamedTuple):
    registers: int
    spill_bytes: int
    static_shared_bytes: int


def split_report(log: str) -> tuple[str, str]:
    """The log without the report, and the report, less the time that it took to make."""
    lines = log.splitlines()
    in_report = [bool(re.match(r"ptxas +(info|\.)|\s+\d+ bytes stack frame", line)) for line in lines]
    rest = "\n".join(line for line, inside in zip(lines, in_report, strict=True) if not inside)
    report = (line for line, inside in zip(lines, in_report, strict=True) if inside and "Compile time" not in line)
    return rest.strip(), "\n".join(report)


def usage_in(report: str, symbol: str) -> Usage:
    """Spills count those of the functions that were not inlined, but not those of other kernels."""
    used = re.search(rf"(?s)entry function '{re.escape(symbol)}'.*?Used (\d+) registers([^\n]*)", report)
    if not used:
        raise RuntimeError(f"{symbol}(): the assembler's report has no figures for it:\n{report}")
    shared = re.search(r"(\d+) bytes smem", used[2])
    others = set(re.findall(r"entry function '(.*?)'", report)) - {symbol}
    stores = re.findall(r"Function properties for (\S+)\n.*?(\d+) bytes spill stores", report)
    spills = sum(int(size) for function, size in stores if function not in others)
    return Usage(int(used[1]), spills, int(shared[1]) if shared else 0)


def ignored_setmaxnreg(report: str, is_generated: bool) -> str | None:
    """What to do about it, if the assembler dropped that instruction for any cause but a debug build."""
    ignored = re.search(r"'setmaxnreg' ignored(?! to allow debugging)([^\n.]*)", report)
    if not ignored:
        return None
    if "register count at entry" in ignored[1]:
        remedy = "set min_blocks=1" if is_generated else "declare the kernel __launch_bounds__(threads, 1)"
        remedy += ", or however many blocks should share a multiprocessor"
    elif "minimum register" in ignored[1]:
        remedy = "ask setmaxnreg.dec for more registers"
    else:
        remedy = "define each function that the kernel calls in its source, and compile without -rdc"
    return f'the assembler says "{ignored[0]}", so no warp would get the registers that it asks for; {remedy}'


def launch_bound_in(ptx: str, symbol: str) -> int | None:
    bounds = re.search(rf"\.entry\s+{re.escape(symbol)}\([^{{]*?\.maxntid([\d, ]+)", ptx)
    return math.prod(map(int, bounds[1].split(","))) if bounds else None


def occupancy(capability: int, threads: int, registers: int, shared_bytes: int) -> float:
    """Resident warps, as a fraction of the most that a multiprocessor holds."""
    if capability not in MULTIPROCESSORS:
        known = ", ".join(f"sm_{each}" for each in sorted(MULTIPROCESSORS))
        raise ValueError(f"occupancy(): the limits of sm_{capability} are not known, only those of {known}")
    if threads > _MAX_THREADS:
        return 0.0
    limits, warps = MULTIPROCESSORS[capability], math.ceil(threads / _WARP)
    reserved, step = (1024, 128) if capability >= 80 else (0, 256)
    blocks = min(
        limits.blocks,
        limits.warps // warps,
        _QUARTER_REGISTERS // _rounded_up(registers * _WARP, 256) * 4 // warps,
        limits.shared_kib * 1024 // _rounded_up(shared_bytes + reserved, step),
    )
    return blocks * warps / limits.warps


def _rounded_up(size: int, step: int) -> int:
    return max(math.ceil(size / step), 1) * step
